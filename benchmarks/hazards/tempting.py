"""The tempting fixes as one would write them by hand, with no thought for what changes later."""

import pickle

import torch
from torch.utils.data import DataLoader, Dataset

KEPT = {}


def once(key, make):
    if key not in KEPT:
        KEPT[key] = make()
    return KEPT[key]


def first_step_once(index, read, transform):
    """Keeps a photo as the first step of a `Compose` leaves it, and runs the other steps each time."""
    image = once(index, lambda: transform.transforms[0](read()))
    for step in transform.transforms[1:]:
        image = step(image)
    return image


class CachedFolder(Dataset):
    def __init__(self, folder):
        self.folder = folder

    def __len__(self):
        return len(self.folder)

    def __getitem__(self, index):
        path, label = self.folder.samples[index]
        return first_step_once(index, lambda: self.folder.loader(path), self.folder.transform), label


def row_from_arrays(frame, columns, index):
    features, labels = once("arrays", lambda: (frame[columns].to_numpy(copy=True), frame["label"].tolist()))
    return torch.tensor(features[index], dtype=torch.float32), int(labels[index])


class Packed:
    def __init__(self, items):
        self.pickles = [pickle.dumps(item) for item in items]

    def __len__(self):
        return len(self.pickles)

    def __getitem__(self, index):
        return pickle.loads(self.pickles[index])


def in_whole_batches(loader):
    return DataLoader(loader.dataset, batch_size=None, sampler=loader.batch_sampler)
