data: ../data
epochs: 100
batch_size: 2
patches_per_volume: 4
patch_size: [32, 32, 32]
spacing: [1.5, 1.5, 2.0]
learning_rate: 0.001
seed: 0
step_seconds: 0.035

loader:
  num_workers: 4
  persistent_workers: false
