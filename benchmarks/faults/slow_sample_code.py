"""One costly line or transform."""

import os
import tempfile

import h5py
import numpy as np
import pandas as pd
import torch
from common import FORM, Items, train
from PIL import Image
from torch.utils.data import DataLoader, Subset
from torchvision import transforms
from torchvision.transforms import v2

SICK = ["rows", "rows_in_workers", "reopened", "transform", "transform_v2", "list_of_callables", "chunks"]
HEALTHY = ["does_not_wait"]


FRAME = pd.DataFrame(np.ones((20_000, 30)))


def row(index):
    values = FRAME.iloc[index % 20_000][[1, 2, 3]]
    return values.to_numpy(copy=True)


def reopen(index):
    table = np.load(os.path.join(FOLDER, "table.npy"))
    return table[index % 100].copy()


def chunked():
    with h5py.File(os.path.join(FOLDER, "table.h5"), "w") as file:
        file.create_dataset(
            "rows", data=np.random.default_rng(0).random((4000, 300)), chunks=(1000, 300), compression="gzip"
        )
    rows = h5py.File(os.path.join(FOLDER, "table.h5"), rdcc_nbytes=0)["rows"]
    return lambda index: rows[index % 4000]


def smooth(image):
    return np.sort(np.asarray(image).astype(float), axis=None)[:9]


class Pictures(Items):
    def __init__(self, steps):
        super().__init__(10**5)
        self.steps, self.picture = steps, Image.effect_noise((600, 600), 50).convert("RGB")

    def __getitem__(self, index):
        value = self.picture
        for step in self.steps:
            value = step(value)
        return value


def pictures(library):
    steps = [library.RandomHorizontalFlip(), library.ColorJitter(hue=0.3), library.CenterCrop(32)]
    return Pictures([library.Compose([*steps, library.PILToTensor()])])


with tempfile.TemporaryDirectory() as FOLDER:
    np.save(os.path.join(FOLDER, "table.npy"), np.ones((100, 10_000)))
    data = {
        "reopened": lambda: Items(10**5, reopen),
        "transform": lambda: pictures(transforms),
        "transform_v2": lambda: Subset(pictures(v2), range(10**4)),
        "list_of_callables": lambda: Pictures([np.asarray, smooth, torch.from_numpy]),
        "chunks": lambda: Items(10**5, chunked()),
    }.get(FORM, lambda: Items(10**5, row))()
    waits = FORM != "does_not_wait"
    size = 64 if FORM.startswith("rows") else 4
    train(
        DataLoader(data, batch_size=size, num_workers=int(FORM in ("rows_in_workers", "does_not_wait"))),
        0.002 if waits else 0.04,
    )
