"""Streams of labelled pictures from litdata chunks in a bucket."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import litdata
import torch
from omegaconf import DictConfig
from torchvision.transforms import v2

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


class Photos(litdata.StreamingDataset):
    def __init__(self, url: str, image_transform: Callable, **options: Any) -> None:
        super().__init__(url, **options)
        self.image_transform = image_transform

    def __getitem__(self, index: Any) -> tuple[torch.Tensor, int]:
        sample = super().__getitem__(index)
        return self.image_transform(sample["image"]), sample["label"]


def make_transform(size: int, training: bool) -> v2.Compose:
    if training:
        framing = [v2.RandomResizedCrop(size), v2.RandomHorizontalFlip()]
    else:
        framing = [v2.Resize(size * 8 // 7), v2.CenterCrop(size)]
    return v2.Compose([*framing, v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)])


def make_loader(config: DictConfig, split: str, cache: Path) -> litdata.StreamingDataLoader:
    dataset = Photos(
        f"{config.data.url}/{split}",
        make_transform(config.data.image_size, training=split == "train"),
        shuffle=split == "train",
        seed=config.seed,
        cache_dir=str(cache / split),
        max_cache_size=config.data.max_cache_size,
        storage_options=dict(config.data.storage_options),
    )
    return litdata.StreamingDataLoader(
        dataset,
        batch_size=config.loader.batch_size,
        num_workers=config.loader.num_workers,
        persistent_workers=config.loader.persistent_workers and config.loader.num_workers > 0,
    )
