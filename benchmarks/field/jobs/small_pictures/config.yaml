data: ../data
seed: 0
epochs: 60
batch_size: 250
workers: 2
learning_rate: 0.1
step_seconds: 0.004
validation_step_seconds: 0.0013
