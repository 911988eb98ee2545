from pathlib import Path

from monai import transforms
from monai.data import DataLoader, Dataset
from omegaconf import DictConfig

KEYS = ("image", "label")


def list_scans(folder: Path) -> list[dict[str, str]]:
    images = sorted((folder / "images").glob("*.nii.gz"))
    return [{"image": str(path), "label": str(folder / "labels" / path.name)} for path in images]


def build_transform(config: DictConfig, training: bool) -> transforms.Compose:
    steps = [
        transforms.LoadImaged(KEYS),
        transforms.EnsureChannelFirstd(KEYS),
        transforms.ScaleIntensityRanged("image", a_min=-100, a_max=250, b_min=0.0, b_max=1.0, clip=True),
        transforms.CropForegroundd(KEYS, source_key="image"),
        transforms.Orientationd(KEYS, axcodes="RAS"),
        transforms.Spacingd(KEYS, pixdim=tuple(config.spacing), mode=("bilinear", "nearest")),
    ]
    if training:
        steps += [
            transforms.RandCropByPosNegLabeld(
                KEYS,
                label_key="label",
                image_key="image",
                spatial_size=tuple(config.patch_size),
                num_samples=config.patches_per_volume,
            ),
            transforms.RandFlipd(KEYS, prob=0.5, spatial_axis=0),
            transforms.RandRotate90d(KEYS, prob=0.25),
            transforms.RandShiftIntensityd("image", offsets=0.1, prob=0.5),
        ]
    return transforms.Compose(steps)


def build_loaders(config: DictConfig) -> tuple[DataLoader, DataLoader]:
    folder = Path(config.data)
    train_set = Dataset(list_scans(folder / "train"), build_transform(config, training=True))
    validation_set = Dataset(list_scans(folder / "validation"), build_transform(config, training=False))
    train_loader = DataLoader(train_set, batch_size=config.batch_size, shuffle=True, **config.loader)
    validation_loader = DataLoader(validation_set, batch_size=1, **config.loader)
    return train_loader, validation_loader
