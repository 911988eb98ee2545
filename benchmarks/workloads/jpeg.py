"""Real JPEG files are decoded and resized. The folder of pictures is the argument."""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from common import report
from PIL import Image
from torch.utils.data import DataLoader, Dataset


class Samples(Dataset):
    def __init__(self, folder):
        self.files = sorted(Path(folder).glob("*.jpg"))

    def __len__(self):
        return 4800

    def __getitem__(self, index):
        with Image.open(self.files[index % len(self.files)]) as picture:
            small = picture.convert("RGB").resize((96, 96))
        return torch.from_numpy(np.array(small)).permute(2, 0, 1)


if __name__ == "__main__":
    loader = DataLoader(Samples(sys.argv[1]), batch_size=16, shuffle=True)
    began = time.perf_counter()
    for _batch in loader:
        time.sleep(0.010)
    report(began)
