"""A picture and its mask are cropped one after the other."""

import torch
from common import FORM, train
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

SICK = ["twice"]
HEALTHY = ["one_seed", "two_views"]


class Scenes(Dataset):
    def __init__(self):
        self.transform = transforms.Compose([transforms.RandomCrop(24), transforms.ToTensor()])

    def __len__(self):
        return 4000

    def __getitem__(self, index):
        picture = Image.new("RGB", (32, 32))
        other = picture if FORM == "two_views" else Image.new("L", (32, 32))
        state = torch.get_rng_state()
        picture = self.transform(picture)
        if FORM == "one_seed":
            torch.set_rng_state(state)
        return picture, self.transform(other)


train(DataLoader(Scenes(), batch_size=4))
