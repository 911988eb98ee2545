"""Two workers are spawned for each short epoch, and each is sent 128 MB."""

import time

import numpy as np
import torch
from common import report
from torch.utils.data import DataLoader, Dataset


class Samples(Dataset):
    def __init__(self):
        self.table = np.ones((2_000_000, 16), dtype=np.float32)

    def __len__(self):
        return 2048

    def __getitem__(self, index):
        time.sleep(0.0005)
        return torch.from_numpy(self.table[index] + index)


if __name__ == "__main__":
    loader = DataLoader(Samples(), batch_size=32, num_workers=2, multiprocessing_context="spawn")
    began = time.perf_counter()
    for _ in range(4):
        for _batch in loader:
            time.sleep(0.005)
    report(began)
