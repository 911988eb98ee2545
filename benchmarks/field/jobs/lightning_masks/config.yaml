seed: 0

data:
  root: ../data
  batch_size: 8
  num_workers: 0
  persistent_workers: false

model:
  classes: 12
  learning_rate: 0.001
  step_seconds: 0.015
  validation_step_seconds: 0.005

trainer:
  max_epochs: 50
  devices: 1
  log_every_n_steps: 10
