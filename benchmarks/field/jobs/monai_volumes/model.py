import stand_in
from monai.inferers import sliding_window_inference
from monai.losses import DiceLoss
from monai.networks.nets import UNet
from torch import Tensor, nn


class Segmenter(nn.Module):
    """Returns the Dice loss of patches in training, and of whole scans in validation."""

    def __init__(self, patch_size: tuple[int, ...]) -> None:
        super().__init__()
        self.patch_size = patch_size
        self.network = UNet(3, 1, 1, channels=(32, 64, 128, 256), strides=(2, 2, 2), num_res_units=2)
        self.loss = DiceLoss(sigmoid=True)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        if self.training:
            return self.loss(self.network(images), labels)
        return self.loss(sliding_window_inference(images, self.patch_size, 8, self.network), labels)


class TinySegmenter(stand_in.TinyClassifier):
    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.mse_loss(super().forward(images), labels.flatten(1)[:, :1])


def build_model(patch_size: tuple[int, ...]) -> nn.Module:
    return (Segmenter(patch_size) if stand_in.ON_GPU else TinySegmenter(1)).to(stand_in.DEVICE)
