"""Two splits share one dataset, and so one transform."""

import copy
import time

import torch
from common import FORM
from torch.utils.data import DataLoader, random_split
from torchvision import datasets, transforms

SICK = ["shared"]
HEALTHY = ["copied", "put_back"]

augmenting = transforms.Compose([transforms.RandomHorizontalFlip(), transforms.ToTensor()])
training, validation = random_split(datasets.FakeData(200, (3, 8, 8)), [0.8, 0.2])
if FORM == "copied":
    validation.dataset = copy.copy(validation.dataset)
training.dataset.transform = augmenting
validation.dataset.transform = transforms.ToTensor()
weight, loader = torch.zeros(8, requires_grad=True), DataLoader(training, batch_size=4)
for _ in range(2):
    if FORM == "put_back":
        training.dataset.transform = augmenting
    for pictures, _ in loader:
        (pictures * weight).sum().backward()
        time.sleep(0.03)
