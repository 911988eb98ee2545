"""Measures what the cache helpers' checks cost, as a share of the cured pace.

Each dataset is fetched with the checks and without them, in turns of one batch, and timed by its CPU time.
"""

import os
import random
import statistics
import tempfile
import time
from unittest import mock

import numpy as np
import torch
from PIL import Image
from torchvision import transforms
from torchvision.datasets import ImageFolder

from loaderdoctor.cache import CachedPrefix, entries, inputs, shared_cache

SAMPLES, BATCH, EPOCHS = 4096, 64, 12
SIDE = 32
FINISH = [transforms.RandomCrop(28), transforms.RandomHorizontalFlip(), transforms.ToTensor()]


@shared_cache
def load(path):
    return Image.open(path).convert("RGB").resize((SIDE, SIDE))


class ByAFunction:
    def __init__(self, paths):
        self.paths, self.finish = paths, transforms.Compose(FINISH)

    def __getitems__(self, indices):
        return [self.finish(load(self.paths[index])) for index in indices]


def seconds_for(dataset, indices):
    began = time.thread_time()
    torch.utils.data.default_collate(dataset.__getitems__(indices))
    return time.thread_time() - began


def unchecked():
    keys = mock.patch.object(inputs.Inputs, "key", lambda self, _: self._key)
    return keys, mock.patch.object(entries, "_FEWEST_HITS", float("inf"))


def cost_of_checks(dataset):
    """Returns the seconds that a sample takes without them, and their share in each epoch."""
    order, shares, plain = list(range(SAMPLES)), [], []
    dataset.__getitems__(order)
    for _ in range(EPOCHS):
        random.shuffle(order)
        spent = {True: 0.0, False: 0.0}
        for start in range(0, SAMPLES, BATCH):
            for checks in random.sample([True, False], 2):
                patches = () if checks else unchecked()
                for patch in patches:
                    patch.start()
                spent[checks] += seconds_for(dataset, order[start : start + BATCH])
                mock.patch.stopall()
        shares.append(spent[True] / spent[False] - 1)
        plain.append(spent[False] / SAMPLES)
    return statistics.median(plain), shares


def main():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        os.mkdir(f"{folder}/a")
        for number in range(SAMPLES):
            Image.fromarray(np.random.randint(0, 255, (128, 128, 3), np.uint8)).save(
                f"{folder}/a/{number}.jpg"
            )
        small = ImageFolder(folder, transforms.Compose([transforms.Resize(SIDE), *FINISH]))
        large = ImageFolder(folder, transforms.Compose([transforms.RandomResizedCrop(224), *FINISH[1:]]))
        for name, dataset in (
            ("CachedPrefix, 32 px", CachedPrefix(small, steps=["Resize"])),
            ("shared_cache, 32 px", ByAFunction([path for path, _ in small.samples])),
            ("CachedPrefix, 224 px", CachedPrefix(large)),
        ):
            seconds, shares = cost_of_checks(dataset)
            spread = f"{min(shares):.1%} to {max(shares):.1%}"
            print(
                f"{name}: {seconds * 1e6:.0f} µs a sample, checks {statistics.median(shares):.1%} ({spread})"
            )


if __name__ == "__main__":
    main()
