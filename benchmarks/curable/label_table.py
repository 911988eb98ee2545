"""Each sample parses the whole table of labels."""

import json
import os

import numpy as np
from common import train
from torch.utils.data import DataLoader, Dataset


class Clips(Dataset):
    def __init__(self, root):
        self.root = root

    def __len__(self):
        return 2400

    def __getitem__(self, index):
        with open(os.path.join(self.root, "labels.json")) as file:
            labels = json.load(file)
        return np.full(64, index, np.float32), labels[f"clip-{index}"]["kind"]


if __name__ == "__main__":
    train(DataLoader(Clips("data"), batch_size=16, shuffle=True))
