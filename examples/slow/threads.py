"""A step that filters its input on the CPU, with a thread for each CPU, while the workers need them too."""

import torch
from torch.utils.data import DataLoader, Dataset


class Scans(Dataset):
    def __len__(self):
        return 20_000

    def __getitem__(self, index):
        seed = sum(number % 11 for number in range(index % 7, 60_000))
        return torch.full((300, 300), seed % 5 / 5)


def smooth(scan):
    for _ in range(10):
        scan = torch.sigmoid(scan * 2 - 1)
    return scan


if __name__ == "__main__":
    loader = DataLoader(Scans(), batch_size=8, num_workers=2)
    for scans in loader:
        features = [smooth(scan).mean() for scan in scans]
