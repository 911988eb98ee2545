"""Each sample's spectrum is worked out anew in each epoch. It ends by printing the sum of all that it read."""

import os
import time

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class Spectra(Dataset):
    def __len__(self):
        return 96

    def __getitem__(self, index):
        spectrum = np.abs(np.fft.rfft(np.sin(np.arange(200_000) * (index + 1) / 999)))[:64].copy()
        return torch.from_numpy(spectrum) + torch.rand(1)


torch.manual_seed(0)
loader = DataLoader(Spectra(), batch_size=4, shuffle=True, num_workers=2)
total = 0.0
for epoch in range(int(os.environ.get("EPOCHS", 40))):
    for spectra in loader:
        total += spectra.sum().item()
        time.sleep(0.001)
print(total)
