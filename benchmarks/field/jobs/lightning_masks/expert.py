"""Decodes each frame and mask once, before the workers fork, and keeps validation as it is delivered.

That leaves the workers time to spare, so they also normalise, straight into shared slots, and the loop's
process copies nothing. Sending uint8 would put that work between the steps. A set of CamVid's size takes
0.25 GB for training and 0.35 GB for validation.
"""

import os
from collections.abc import Iterator

import albumentations as A
import cv2
import data
import numpy as np
import stand_in
import torch
import train
from torch.utils.data import DataLoader, get_worker_info

SLOTS = 3  # A worker is at most two batches ahead of the one that the loop reads.


class Decoded(data.StreetScenes):
    def __init__(self, files: data.StreetScenes) -> None:
        self.image_paths, self.transform = files.image_paths, files.transform
        self.images = [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in files.image_paths]
        self.masks = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in files.mask_paths]

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        return self.transform(image=self.images[index], mask=self.masks[index])


class Validation:
    def __init__(self, loader: DataLoader) -> None:
        self.is_persistent, self.has_run = loader.persistent_workers, False
        self.batches = list(
            DataLoader(
                loader.dataset, loader.batch_size, pin_memory=stand_in.ON_GPU, generator=torch.Generator()
            )
        )

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[list[torch.Tensor]]:
        # A DataLoader draws a seed whenever it starts its workers, and the next shuffle depends on that.
        if not (self.has_run and self.is_persistent):
            torch.empty((), dtype=torch.int64).random_()
        self.has_run = True
        return iter(self.batches)


class FastModule(data.StreetScenesModule):
    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.train_set = Decoded(self.train_set)
        transforms = self.train_set.transform.transforms
        crop = next(transform for transform in transforms if isinstance(transform, A.RandomCrop))
        # Normalize turns into a table. It stays in the list as a NoOp, since it makes a draw.
        levels = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3)
        self.tables = transforms[-2].apply(levels)[0].T.copy()
        transforms[-2:] = [A.NoOp(p=1), A.NoOp(p=1)]
        self.train_set.transform.set_random_seed(self.hparams.seed)

        slots = (max(self.hparams.num_workers, 1) * SLOTS, self.hparams.batch_size)
        self.images = torch.empty(*slots, 3, crop.height, crop.width).share_memory_()
        self.masks = torch.empty(*slots, crop.height, crop.width, dtype=torch.int64).share_memory_()
        self.written = 0

    def write_to_slot(self, samples: list[dict[str, np.ndarray]]) -> dict[str, int]:
        worker = get_worker_info()
        slot = (worker.id if worker else 0) * SLOTS + self.written % SLOTS
        self.written += 1
        images, masks = self.images[slot].numpy(), self.masks[slot].numpy()
        for row, sample in enumerate(samples):
            for channel, plane in enumerate(cv2.split(sample["image"])):
                cv2.LUT(plane, self.tables[channel], images[row, channel])
            masks[row] = sample["mask"]
        return {"slot": slot, "size": len(samples)}

    def train_dataloader(self) -> DataLoader:
        loader = super().train_dataloader()
        loader.collate_fn = self.write_to_slot
        return loader

    def val_dataloader(self) -> Validation:
        return Validation(super().val_dataloader())

    def on_before_batch_transfer(self, batch: dict | list, dataloader_idx: int) -> list[torch.Tensor]:
        if isinstance(batch, dict):
            return [slots[batch["slot"], : batch["size"]] for slots in (self.images, self.masks)]
        return batch


if __name__ == "__main__":
    cv2.setNumThreads(0)
    # Hydra would look for the config in a package, now that train.py is imported.
    os.environ["HYDRA_MAIN_MODULE"] = "__main__"
    train.StreetScenesModule = FastModule
    train.main()
