"""Two workers that compute. Started with OMP_PROC_BIND=true, as on some clusters, they share one CPU."""

import time

import torch
from torch.utils.data import DataLoader, Dataset


class RandomWalks(Dataset):
    def __len__(self):
        return 20_000

    def __getitem__(self, index):
        position = index
        for _ in range(40_000):
            position = (position * 48_271 + 1) % 1_000_003
        return torch.full((32,), float(position))


if __name__ == "__main__":
    loader = DataLoader(RandomWalks(), batch_size=8, num_workers=2)
    for _walks in loader:
        time.sleep(0.004)  # stands in for a step on a GPU
