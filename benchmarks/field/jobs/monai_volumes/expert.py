"""Keeps each scan as it is before the first random transform, with the voxels that a patch can centre on.

Patches are plain tensors with no metadata, a thread takes batches from the workers, and validation is kept.
It holds at most 16 bytes for each voxel. MONAI's `CacheDataset` has the same bits but is slower: it searches
the label for those voxels at each fetch, and copies metadata at each operation.
"""

from collections.abc import Iterator
from pathlib import Path

import hydra
import torch
import train
from data import KEYS, build_transform, list_scans
from monai import transforms
from monai.data import Dataset, ThreadDataLoader, set_track_meta
from omegaconf import DictConfig


class KeptBatches(list):
    """Draws a seed whenever a loader would, since the next epoch's shuffle depends on that draw."""

    def __init__(self, batches: list[dict], is_persistent: bool) -> None:
        super().__init__(batches)
        self.is_persistent, self.has_started = is_persistent, False

    def __iter__(self) -> Iterator[dict]:
        if not (self.is_persistent and self.has_started):
            torch.empty((), dtype=torch.int64).random_()
        self.has_started = True
        return super().__iter__()


def load_scans(config: DictConfig, split: str) -> list[dict[str, torch.Tensor]]:
    scans = map(build_transform(config, training=False), list_scans(Path(config.data, split)))
    return [{key: scan[key].as_tensor().contiguous() for key in KEYS} for scan in scans]


class PatchCutter(transforms.RandCropByPosNegLabeld):
    """Draws the centres as MONAI does, and cuts the patches as views."""

    def __call__(self, scan: dict[str, torch.Tensor], lazy: bool | None = None) -> list[dict]:
        self.randomize(scan["label"], scan["label_fg_indices"], scan["label_bg_indices"])
        size = self.cropper.spatial_size
        boxes = [transforms.Crop.compute_slices(centre, size) for centre in self.cropper.centers]
        return [{key: scan[key][(slice(None), *box)] for key in KEYS} for box in boxes]


def build_loaders(config: DictConfig) -> tuple[ThreadDataLoader, KeptBatches]:
    scans, validation = load_scans(config, "train"), load_scans(config, "validation")
    set_track_meta(False)
    scans = list(map(transforms.FgBgToIndicesd("label", image_key="image"), scans))
    steps = build_transform(config, training=True).transforms
    _, *augmentations = (step for step in steps if isinstance(step, transforms.Randomizable))
    cutter = PatchCutter(KEYS, "label", tuple(config.patch_size), num_samples=config.patches_per_volume)
    train_set = Dataset(scans, transforms.Compose([cutter, *augmentations]))
    batches = [{key: scan[key][None] for key in KEYS} for scan in validation]
    return (
        ThreadDataLoader(train_set, batch_size=config.batch_size, shuffle=True, **config.loader),
        KeptBatches(batches, config.loader.persistent_workers),
    )


@hydra.main(config_path=".", config_name="config", version_base=None)
def main(config: DictConfig) -> None:
    train.build_loaders = build_loaders
    train.main(config)


if __name__ == "__main__":
    main()
