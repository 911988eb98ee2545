"""Each sample is computed in Python."""

import time

import torch
from common import compute, report
from torch.utils.data import DataLoader, Dataset


class Samples(Dataset):
    def __len__(self):
        return 4000

    def __getitem__(self, index):
        return torch.full((64,), float(index + compute(80_000)))


if __name__ == "__main__":
    loader = DataLoader(Samples(), batch_size=8, shuffle=True)
    began = time.perf_counter()
    for _batch in loader:
        time.sleep(0.005)
    report(began)
