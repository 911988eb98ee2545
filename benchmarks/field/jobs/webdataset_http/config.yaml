# The shards stand for a data set that is larger than the local disk and memory, so they are not cached.
train_shards: http://127.0.0.1:18611/train-{0000..0023}.tar
val_shards: http://127.0.0.1:18611/val-{0000..0003}.tar
classes: 100
image_size: 160
shuffle_buffer: 32

epochs: 90
batch_size: 16
workers: 4
persistent_workers: false
learning_rate: 0.01
seed: 0

train_step_seconds: 0.015
val_step_seconds: 0.005
