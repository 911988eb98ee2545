"""As `blocked`, after 8 s of listing the samples."""

import time

import torch
from common import report
from torch.utils.data import DataLoader, Dataset


class Samples(Dataset):
    def __init__(self):
        time.sleep(8)

    def __len__(self):
        return 4000

    def __getitem__(self, index):
        time.sleep(0.005)
        return torch.full((64,), float(index))


if __name__ == "__main__":
    loader = DataLoader(Samples(), batch_size=16, shuffle=True)
    began = time.perf_counter()
    for _batch in loader:
        time.sleep(0.010)
    report(began)
