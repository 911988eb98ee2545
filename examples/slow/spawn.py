"""Training under mp.spawn, which makes the loader's workers start by spawn too, with a copy of the data."""

import time

import numpy as np
import torch.multiprocessing as mp
from torch.utils.data import DataLoader, Dataset


class Spectrograms(Dataset):
    def __init__(self):
        self.frames = np.ones((3_000, 128, 128), dtype=np.float32)
        self.speakers = np.arange(3_000) % 40

    def __len__(self):
        return len(self.frames)

    def __getitem__(self, index):
        time.sleep(0.001)  # stands in for reading the transcript
        return self.frames[index, 0] + index, self.speakers[index]


def train(rank):
    loader = DataLoader(Spectrograms(), batch_size=16, shuffle=True, num_workers=2)
    for _ in range(3):
        for _frames, _speakers in loader:
            time.sleep(0.012)  # stands in for a step on a GPU


if __name__ == "__main__":
    mp.spawn(train, nprocs=1)
