"""Decodes each picture once, before the workers fork, and keeps the finished validation batches.

Workers crop, flip and normalise straight into shared buffers, so that only numbers pass through the queues.
A decoded picture takes 0.75 MB, so 50,000 take 38 GB. Sending uint8 batches and normalising them in the loop
has the same bits. It was slower with no GPU to do that work.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import data
import numpy as np
import torch
import train
from datasets import Dataset
from torch.utils.data import DataLoader
from transformers import Trainer

MEAN, STD = (torch.tensor(values).view(3, 1, 1) for values in (data.normalize.mean, data.normalize.std))
# Each worker has two batches under way, and the Trainer holds one in use and one ahead.
BUFFERS = 6


class DecodedPictures:
    """Collates the numbers of pictures. The pixels go into shared buffers that are used in turn."""

    def __init__(self, dataset: Dataset, batch_size: int, workers: int) -> None:
        rows = dataset.with_format(None)
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            self.pictures = list(threads.map(lambda row: rows[row]["image"].convert("RGB"), range(len(rows))))
        self.labels = torch.tensor(list(rows["label"]))
        self.buffers = torch.zeros(max(workers, 1), BUFFERS, batch_size, 3, data.SIZE, data.SIZE)
        self.buffers.share_memory_()
        self.batches_made = 0

    def __call__(self, numbers: list[int]) -> dict[str, int | list[int]]:
        crop, flip = data.train_transform.transforms[:2]
        worker = torch.utils.data.get_worker_info()
        owner, turn = worker.id if worker else 0, self.batches_made % BUFFERS
        self.batches_made += 1
        for pixels, number in zip(self.buffers[owner, turn], numbers, strict=False):
            picture = flip(crop(self.pictures[number]))
            for plane, band in zip(pixels.numpy(), picture.split(), strict=True):
                plane[:] = np.asarray(band)
            pixels.div_(255).sub_(MEAN).div_(STD)
        return {"owner": owner, "turn": turn, "numbers": numbers}

    def batch_at(self, owner: int, turn: int, numbers: list[int]) -> dict[str, torch.Tensor]:
        return {"pixel_values": self.buffers[owner, turn, : len(numbers)], "labels": self.labels[numbers]}


class KeepingTrainer(Trainer):
    def __init__(self, **options: object) -> None:
        super().__init__(**options)
        size, rows = self.args.eval_batch_size, list(self.eval_dataset)
        self.validation = [data.collate(rows[start : start + size]) for start in range(0, len(rows), size)]
        self.pictures = DecodedPictures(
            self.train_dataset, self.args.train_batch_size, self.args.dataloader_num_workers
        )
        self.train_dataset, self.data_collator = range(len(self.train_dataset)), self.pictures

    def get_batch_samples(self, places: Iterator[dict], *args: object) -> tuple:
        return super().get_batch_samples((self.pictures.batch_at(**place) for place in places), *args)

    def get_eval_dataloader(self, eval_dataset: Dataset | None = None) -> DataLoader:
        return DataLoader(self.validation, batch_size=None)


if __name__ == "__main__":
    train.Trainer = KeepingTrainer
    train.main()
