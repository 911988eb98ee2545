"""Photographs are decoded and shrunk in each epoch, and then cropped at random."""

from common import train
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

if __name__ == "__main__":
    steps = transforms.Compose([transforms.Resize(80), transforms.RandomCrop(64), transforms.ToTensor()])
    train(DataLoader(ImageFolder("data/photos", steps), batch_size=8, shuffle=True, num_workers=2), epochs=10)
