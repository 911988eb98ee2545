"""What the scripts beside this file share: storage that takes a while for each sample."""

import time

import torch

SAMPLES = 640


def read(index):
    time.sleep(0.004)
    return torch.full((4,), index / SAMPLES)


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return SAMPLES

    def __getitem__(self, index):
        return {"x": read(index)}


class Model(torch.nn.Linear):
    def __init__(self):
        super().__init__(4, 1)

    def forward(self, x):
        time.sleep(0.005)
        return {"loss": super().forward(x).square().mean()}
