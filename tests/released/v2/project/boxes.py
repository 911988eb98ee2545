"""Its workers slowly copy a large list. It ends by printing the sum of all that it read."""

import os
import time

import torch
from torch.utils.data import DataLoader, Dataset


class Boxes(Dataset):
    def __init__(self, count):
        self.boxes = [{"name": f"box-{number}", "corners": [number, 0.5]} for number in range(count)]

    def __len__(self):
        return len(self.boxes)

    def __getitem__(self, index):
        box = self.boxes[index]
        return len(box["name"]) + box["corners"][0]


torch.manual_seed(0)
loader = DataLoader(Boxes(int(os.environ.get("BOXES", 600_000))), batch_size=512, shuffle=True, num_workers=2)
total = 0
for epoch in range(int(os.environ.get("EPOCHS", 40))):
    for sums in loader:
        total += sums.sum().item()
        time.sleep(0.01)
print(total)
