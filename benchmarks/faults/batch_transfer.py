"""Batches that are costly to move between processes."""

import torch
from common import FORM, Items, train
from torch.utils.data import DataLoader

SICK = ["many_tensors", "objects"]
HEALTHY = ["stacked"]


RECORD = [{"token": str(number)} for number in range(400)]


def read(index):
    return [dict(entry) for entry in RECORD] if FORM == "objects" else torch.ones(8)


collate = torch.stack if FORM == "stacked" else list
train(
    DataLoader(Items(10**6, read), batch_size=100, collate_fn=collate, num_workers=2),
    0.04 if FORM == "stacked" else 0.003,
)
