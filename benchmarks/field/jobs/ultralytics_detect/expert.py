"""Builds on the library's RAM cache, which takes 0.7 MB a picture, and keeps validation as it is delivered.

Workers flip each picture and split its channels with OpenCV, straight into shared slots, which saves NumPy's
strided copy, the stacking and the fresh shared memory of each batch. malloc is told to keep freed memory, so
that a mosaic's canvas takes no page faults. What is left is OpenCV's warp and its colour conversions.
"""

import ctypes
import random
from collections.abc import Iterator

import train

# isort: split
import cv2
import detector
import numpy as np
import torch
from torch.utils.data import DataLoader, get_worker_info

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def leave_unformatted(image: np.ndarray) -> np.ndarray:
    random.random()  # The library draws here whether to keep BGR, which by default it never does.
    return image


class Slots:
    """Shared memory for each batch that a worker can be ahead, and for the one that the loop reads."""

    def __init__(self, loader: DataLoader) -> None:
        self.collate_labels = loader.collate_fn
        self.per_worker, side = loader.prefetch_factor + 1, loader.dataset.imgsz
        shape = (loader.num_workers * self.per_worker, loader.batch_size, 3, side, side)
        self.pixels = torch.empty(shape, dtype=torch.uint8).share_memory_()
        self.written = 0

    def write(self, samples: list[dict]) -> dict:
        slot = get_worker_info().id * self.per_worker + self.written % self.per_worker
        self.written += 1
        for planes, sample in zip(self.pixels[slot].numpy(), samples, strict=False):
            image = sample.pop("img")
            if image.strides[1] < 0:
                image = cv2.flip(image[:, ::-1], 1)
            cv2.split(image, list(planes[::-1]))
        batch = self.collate_labels(samples)
        # Small arrays travel faster than tensors, which each get shared memory of their own.
        return {"slot": slot, "size": len(samples), "boxes": [box.numpy() for box in detector.boxes(batch)]}

    def read(self, message: dict) -> dict:
        batch = dict(
            zip(("cls", "bboxes", "batch_idx"), map(torch.from_numpy, message["boxes"]), strict=True)
        )
        return batch | {"img": self.pixels[message["slot"], : message["size"]]}


class Validation:
    def __init__(self, loader: DataLoader) -> None:
        self.dataset, self.batches = loader.dataset, list(loader)
        loader.close()

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[dict]:
        return map(dict, self.batches)


class FastTrainer(detector.Trainer):
    def get_dataloader(
        self, dataset_path: str, batch_size: int = 16, rank: int = 0, mode: str = "train"
    ) -> DataLoader | Validation:
        loader = super().get_dataloader(dataset_path, batch_size, rank, mode)
        if mode == "val":
            return Validation(loader)
        self.slots = Slots(loader)
        loader.collate_fn = self.slots.write
        loader.dataset.transforms.transforms[-1]._format_img = leave_unformatted
        return loader

    def preprocess_batch(self, batch: dict) -> dict:
        return super().preprocess_batch(self.slots.read(batch))


if __name__ == "__main__":
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
    libc.mallopt(M_TRIM_THRESHOLD, 2**30)
    train.Trainer = FastTrainer
    train.main()
