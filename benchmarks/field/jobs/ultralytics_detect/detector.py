"""The library's trainer, made to load data on a CPU host as it does beside a GPU."""

from copy import copy

import stand_in
import torch
from ultralytics.models.yolo.detect import DetectionTrainer, DetectionValidator
from ultralytics.nn.tasks import DetectionModel


def boxes(batch: dict) -> tuple[torch.Tensor, ...]:
    return batch["cls"], batch["bboxes"], batch["batch_idx"]


class TinyDetector(DetectionModel):
    """A model that costs next to nothing, and finds nothing."""

    def __init__(self, classes: int) -> None:
        super().__init__({"nc": classes, "backbone": [[-1, 1, "nn.Identity", []]], "head": []}, verbose=False)
        self.classifier = stand_in.TinyClassifier(classes)
        self.criterion = None

    def predict(self, images: torch.Tensor, *args: object, **kwargs: object) -> torch.Tensor:
        return torch.zeros(len(images), 4 + self.yaml["nc"], 1)

    def loss(self, batch: dict, preds: torch.Tensor | None = None) -> tuple[torch.Tensor, dict]:
        loss = self.classifier(batch["img"]).square().mean()
        return loss, {"loss": loss.detach()}


class Validator(DetectionValidator):
    step_seconds: float

    def preprocess(self, batch: dict) -> dict:
        if stand_in.ON_GPU:
            batch = super().preprocess(batch)
        stand_in.step(self.step_seconds, training=False, drawn=boxes(batch), fixed=(batch["img"],))
        return batch


class Trainer(DetectionTrainer):
    step_seconds: float

    def __init__(self, overrides: dict, _callbacks: dict | None = None) -> None:
        workers = overrides["workers"]
        super().__init__(overrides=overrides, _callbacks=_callbacks)
        self.args.workers = workers  # On a CPU host, the library has just set it to 0.

    def get_model(self, *args: object, **kwargs: object) -> DetectionModel:
        return super().get_model(*args, **kwargs) if stand_in.ON_GPU else TinyDetector(self.data["nc"])

    def get_validator(self) -> Validator:
        return Validator(self.test_loader, self.save_dir, copy(self.args), self.callbacks)

    def preprocess_batch(self, batch: dict) -> dict:
        # Turning the pixels into floats is the GPU's work, so it is part of the wait.
        if stand_in.ON_GPU:
            batch = super().preprocess_batch(batch)
        stand_in.step(self.step_seconds, training=True, drawn=(batch["img"], *boxes(batch)))
        return batch
