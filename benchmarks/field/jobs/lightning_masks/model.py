import lightning as L
import stand_in
import torch
from torch.nn.functional import cross_entropy
from torchvision.models.segmentation import lraspp_mobilenet_v3_large


class Segmenter(L.LightningModule):
    def __init__(
        self, classes: int, learning_rate: float, step_seconds: float, validation_step_seconds: float
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        if stand_in.ON_GPU:
            self.network = lraspp_mobilenet_v3_large(num_classes=classes, weights_backbone=None)
        else:
            self.network = stand_in.TinyClassifier(classes)

    def loss(self, images: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        if stand_in.ON_GPU:
            return cross_entropy(self.network(images)["out"], masks)
        return cross_entropy(self.network(images[:, 0, 0]), masks[:, 0, 0])

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        images, masks = batch
        loss = self.loss(images, masks)
        stand_in.step(self.hparams.step_seconds, training=True, drawn=(images, masks))
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        images, masks = batch
        self.log("val_loss", self.loss(images, masks), prog_bar=True)
        stand_in.step(self.hparams.validation_step_seconds, training=False, fixed=(images, masks))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), self.hparams.learning_rate)
