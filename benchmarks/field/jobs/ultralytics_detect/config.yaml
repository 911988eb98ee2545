model: yolo11n.yaml
step_seconds: 0.02
validation_step_seconds: 0.013  # Validation batches are twice as large.

train:
  data: ../data/data.yaml
  epochs: 100
  batch: 16
  imgsz: 640
  workers: 8
  cache: false
  seed: 0
  pretrained: false
  close_mosaic: 0  # By default the last ten epochs have no mosaic, which is all of a short run.
  plots: false
  exist_ok: true
