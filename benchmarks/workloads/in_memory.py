"""Tensors in memory, behind four workers that only add hand-over."""

import time

import torch
from common import report
from torch.utils.data import DataLoader, TensorDataset

if __name__ == "__main__":
    data = TensorDataset(torch.arange(16_000.0).outer(torch.ones(32)), torch.arange(16_000))
    loader = DataLoader(data, batch_size=16, shuffle=True, num_workers=4)
    began = time.perf_counter()
    for _ in range(5):
        for _batch in loader:
            time.sleep(0.001)
    report(began)
