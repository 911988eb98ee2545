"""Each sample waits on storage, and is then computed on."""

import time

import torch
from common import compute, report
from torch.utils.data import DataLoader, Dataset


class Samples(Dataset):
    def __len__(self):
        return 2800

    def __getitem__(self, index):
        time.sleep(0.005)
        return torch.full((64,), float(index + compute(30_000)))


if __name__ == "__main__":
    loader = DataLoader(Samples(), batch_size=8, shuffle=True)
    began = time.perf_counter()
    for _batch in loader:
        time.sleep(0.010)
    report(began)
