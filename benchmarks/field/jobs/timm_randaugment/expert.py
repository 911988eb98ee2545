"""Decodes each photo once, before the workers fork, and keeps validation as uint8 batches.

Workers write into shared slots, and the loop normalises into one reused buffer. Each epoch's first batches
are made during the validation before it. The cache takes 0.75 MB a photo, which suits a set of Imagenette's
size (10 GB) and not all of ImageNet.

What is left is Pillow's bicubic resize and RandAugment's warps. torch's uint8 resize is five times as fast,
but changes 0.3% of the values, and OpenCV's warps use another cubic kernel.
"""

from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import data
import numpy as np
import stand_in
import torch
import train
from PIL import Image
from timm.data import ImageDataset
from timm.data.loader import PrefetchLoader, fast_collate
from torch.utils.data import DataLoader, Dataset, get_worker_info

Batch = tuple[torch.Tensor, torch.Tensor]
SLOTS = 3  # A worker is at most two batches ahead of the one that the loop reads.


class Decoded(Dataset):
    def __init__(self, files: ImageDataset) -> None:
        self.transform, files.transform = files.transform, None
        self.transform.transforms.pop()  # The pictures become tensors in their slot.
        with ThreadPoolExecutor() as threads:
            self.samples = list(threads.map(files.__getitem__, range(len(files))))

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        picture, label = self.samples[index]
        return self.transform(picture), label


class Training:
    def __init__(self, prefetcher: PrefetchLoader) -> None:
        self.prefetcher, stock = prefetcher, prefetcher.loader
        shape = (stock.batch_size, *data.INPUT_SIZE)
        self.slots = torch.empty(max(stock.num_workers, 1) * SLOTS, *shape, dtype=torch.uint8).share_memory_()
        self.images = torch.empty(shape, device=stand_in.DEVICE)
        self.loader = DataLoader(
            Decoded(stock.dataset),
            batch_sampler=stock.batch_sampler,
            num_workers=stock.num_workers,
            persistent_workers=stock.persistent_workers,
            worker_init_fn=stock.worker_init_fn,
            collate_fn=self.write_to_slot,
        )
        self.written = 0
        self.started: Iterator | None = None

    def write_to_slot(self, samples: list[tuple[Image.Image, int]]) -> tuple[int, list[int]]:
        worker = get_worker_info()
        slot = (worker.id if worker else 0) * SLOTS + self.written % SLOTS
        self.written += 1
        for planes, (picture, _) in zip(self.slots[slot].flatten(2).numpy(), samples, strict=True):
            for plane, band in zip(planes, "RGB", strict=True):
                plane[:] = np.frombuffer(picture.tobytes("raw", band), np.uint8)
        return slot, [label for _, label in samples]

    def normalise(self, pixels: torch.Tensor) -> torch.Tensor:
        images = self.images[: len(pixels)].copy_(pixels.to(stand_in.DEVICE))
        return images.sub_(self.prefetcher.mean).div_(self.prefetcher.std)

    def start_epoch(self) -> None:
        self.started = iter(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        batches, self.started = self.started or iter(self.loader), None
        for slot, labels in batches:
            images = self.prefetcher.random_erasing(self.normalise(self.slots[slot]))
            yield images, torch.tensor(labels, device=stand_in.DEVICE)


class Validation:
    def __init__(self, loader: DataLoader, training: Training) -> None:
        self.loader, self.training = loader, training
        self.batches = list(
            DataLoader(
                loader.dataset, loader.batch_size, collate_fn=fast_collate, generator=torch.Generator()
            )
        )
        self.has_run = False

    def __iter__(self) -> Iterator[Batch]:
        # A DataLoader draws a seed whenever it starts its workers, and the next shuffle depends on that.
        if not (self.has_run and self.loader.persistent_workers):
            torch.empty((), dtype=torch.int64).random_()
        self.has_run = True
        self.training.start_epoch()
        for pixels, labels in self.batches:
            yield self.training.normalise(pixels), labels.to(stand_in.DEVICE)


def make_loaders(args: Namespace) -> tuple[Training, Validation]:
    train_loader, val_loader = data.make_loaders(args)
    training = Training(train_loader)
    return training, Validation(val_loader.loader, training)


if __name__ == "__main__":
    train.make_loaders = make_loaders
    train.main()
