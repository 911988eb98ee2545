data: ../data
epochs: 100  # An epoch is one rollout, its updates and an evaluation.
seed: 0

train_envs: 8
eval_envs: 4
eval_episodes: 4
simulator:
  episode_steps: 32
  engine_seconds: 0.003

ppo:
  n_steps: 64
  batch_size: 64
  n_epochs: 4
  learning_rate: 0.0003

train_step_seconds: 0.009
eval_step_seconds: 0.003
