"""Decodes each photo once, before the workers fork, and keeps validation as it is delivered.

Workers write uint8 into shared slots, and the loop normalises into one buffer, since fresh memory costs nine
times the arithmetic. Each epoch's first batches are made during the validation before it. The cache takes
0.75 MB a photo, which suits a set of Imagenette's size (10 GB) and not all of ImageNet.

What is left is mostly Pillow's resize. torch's uint8 resize is three times as fast, but changes 0.1% of the
values. Cropping without a copy needs an RGBX view, which resizes more slowly than the copy does.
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
from torch.utils.data import DataLoader, get_worker_info

Batch = tuple[torch.Tensor, torch.Tensor]
SLOTS = 3  # A worker is at most two batches ahead of the one that the loop reads.


class Training:
    def __init__(self, loader: DataLoader) -> None:
        self.loader, self.dataset = loader, loader.dataset
        paths = [path for path, _ in self.dataset.samples]
        with ThreadPoolExecutor() as threads:
            self.dataset.loader = dict(zip(paths, threads.map(self.dataset.loader, paths), strict=True)).get
        del self.dataset.transform.transforms[-2:]
        loader.collate_fn = self.write_to_slot

        shape = (loader.batch_size, 3, *self.dataset.transform.transforms[0].size)
        self.slots = torch.empty(
            max(loader.num_workers, 1) * SLOTS, *shape, dtype=torch.uint8
        ).share_memory_()
        self.images = torch.empty(shape, device=stand_in.DEVICE)
        # CUDA would multiply by the reciprocal of a plain number, which rounds differently.
        self.white, self.mean, self.std = (
            torch.tensor(values, device=stand_in.DEVICE).view(-1, 1, 1)
            for values in (255.0, data.MEAN, data.STD)
        )
        self.written = 0
        self.started: Iterator | None = None

    def write_to_slot(self, samples: list[tuple[Image.Image, int]]) -> tuple[int, list[int]]:
        worker = get_worker_info()
        slot = (worker.id if worker else 0) * SLOTS + self.written % SLOTS
        self.written += 1
        for planes, (picture, _) in zip(self.slots[slot].flatten(2).numpy(), samples, strict=False):
            for plane, band in zip(planes, "RGB", strict=True):
                plane[:] = np.frombuffer(picture.tobytes("raw", band), np.uint8)
        return slot, [label for _, label in samples]

    def start_epoch(self) -> None:
        self.started = iter(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        batches, self.started = self.started or iter(self.loader), None
        for slot, labels in batches:
            images = self.images.copy_(self.slots[slot].to(stand_in.DEVICE))
            yield images.div_(self.white).sub_(self.mean).div_(self.std)[: len(labels)], torch.tensor(labels)


class Validation:
    def __init__(self, loader: DataLoader, training: Training) -> None:
        self.loader, self.dataset, self.training = loader, loader.dataset, training
        self.batches = list(
            DataLoader(
                self.dataset, loader.batch_size, pin_memory=stand_in.ON_GPU, generator=torch.Generator()
            )
        )
        self.has_run = False

    def __iter__(self) -> Iterator[Batch]:
        # A DataLoader draws a seed whenever it starts its workers, and the next shuffle depends on that.
        if not (self.has_run and self.loader.persistent_workers):
            torch.empty((), dtype=torch.int64).random_()
        self.has_run = True
        self.training.start_epoch()
        return iter(self.batches)


def make_loaders(args: Namespace) -> tuple[Training, Validation]:
    train_loader, val_loader = data.make_loaders(args)
    training = Training(train_loader)
    return training, Validation(val_loader, training)


if __name__ == "__main__":
    train.make_loaders = make_loaders
    train.main()
