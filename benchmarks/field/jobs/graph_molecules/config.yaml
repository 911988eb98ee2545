data: ../data
target: 0  # The dipole moment.
validation_size: 1280
epochs: 100
batch_size: 128
learning_rate: 0.001
workers: 0
seed: 0
step_seconds: 0.012
