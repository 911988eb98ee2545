"""Each sample comes with a depth map, which the loop may not need."""

import time

import torch
from common import FORM, Items
from torch.utils.data import DataLoader

SICK = ["a_key", "a_position"]
HEALTHY = ["handed_on"]


def read(index):
    sample = {"colour": torch.rand(8), "depth": torch.rand(20_000).sort().values}
    return tuple(sample.values()) if FORM == "a_position" else sample


def by_key(loader):
    for batch in loader:
        batch["colour"].sum()
        time.sleep(0.005)


def by_position(loader):
    for colour, _depth in loader:
        colour.sum()
        time.sleep(0.005)


def as_a_whole(loader):
    for batch in loader:
        torch.add(*batch["colour"][:2], alpha=len(batch))
        time.sleep(0.005)


loops = {"a_key": by_key, "a_position": by_position, "handed_on": as_a_whole}
loops[FORM](DataLoader(Items(10**5, read), batch_size=16))
