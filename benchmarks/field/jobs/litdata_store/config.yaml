defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

epochs: 60
learning_rate: 0.01
seed: 0

data:
  url: s3://photos
  classes: 100
  image_size: 160
  # The chunks stand for a data set that is larger than the local disk and memory. This is all that fits.
  max_cache_size: 4MB
  storage_options:
    endpoint_url: https://127.0.0.1:18612
    region_name: us-east-1
    aws_access_key_id: made-up
    aws_secret_access_key: made-up

loader:
  batch_size: 16
  num_workers: 0
  persistent_workers: false

step_seconds:
  train: 0.015
  val: 0.005

hydra:
  output_subdir: null
  run:
    dir: .
