"""Each sample is shrunk anew in each epoch. It ends by printing the sum of all that it read."""

import os
import time

import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import VisionDataset


class Photos(VisionDataset):
    def __len__(self):
        return 96

    def __getitem__(self, index):
        return self.transform(PHOTOS[index % 3]), index


PHOTOS = [Image.effect_mandelbrot((1400, 1400), (-2, -1.5, 1, 1.5), 3 + number) for number in range(3)]
torch.manual_seed(0)
steps = transforms.Compose([transforms.Resize(24), transforms.RandomCrop(16), transforms.ToTensor()])
loader = DataLoader(Photos(transform=steps), batch_size=4, shuffle=True, num_workers=2)
total = 0.0
for epoch in range(int(os.environ.get("EPOCHS", 40))):
    for photos, _ in loader:
        total += photos.double().sum().item()
        time.sleep(0.001)
print(total)
