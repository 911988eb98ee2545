"""What the scripts beside this file share. Each takes one argument: which of its forms to run."""

import multiprocessing
import sys
import time

import torch

FORM = sys.argv[1]
if multiprocessing.get_start_method(allow_none=True) is None and sys.version_info >= (3, 14):
    multiprocessing.set_start_method("fork")  # no longer the default


def train(loader, step=0.03, epochs=3, each_epoch=None):
    for epoch in range(epochs):
        if each_epoch:
            each_epoch(epoch)
        for _ in loader:
            time.sleep(step)


def compute(rounds):
    return sum(number * number for number in range(rounds))


class Items(torch.utils.data.Dataset):
    def __init__(self, count, read=None):
        self.count = count
        self.read = read

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.read(index) if self.read else index
