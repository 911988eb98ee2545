"""A million annotations are kept as dicts, which each forked worker slowly copies."""

import numpy as np
from common import train
from torch.utils.data import DataLoader, Dataset


class Boxes(Dataset):
    def __init__(self):
        self.boxes = [{"image": f"{n:09}.jpg", "left": n / 7, "kind": n % 80} for n in range(1_000_000)]

    def __len__(self):
        return len(self.boxes) // 10

    def __getitem__(self, index):
        box = self.boxes[index * 10]
        return np.float32(box["left"] + len(box["image"])), box["kind"]


if __name__ == "__main__":
    train(DataLoader(Boxes(), batch_size=128, shuffle=True, num_workers=2), step=0.008)
