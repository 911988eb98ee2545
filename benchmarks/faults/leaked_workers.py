"""Each epoch starts workers, and something still refers to the old ones."""

import itertools
import time

import torch
from common import FORM, Items
from torch.utils.data import DataLoader

SICK = ["kept_loaders", "long_epochs", "kept_iterators", "in_evaluation"]
HEALTHY = ["dropped", "keeps_the_last", "side_by_side"]


def read(index):
    time.sleep(0.015)
    return index


def build(samples):
    return DataLoader(Items(samples, read), num_workers=1, persistent_workers=FORM != "kept_iterators")


model, history = torch.nn.Linear(1, 1), []
fixed = [build(60) for _ in range(4)] if FORM in ("side_by_side", "in_evaluation") else None
for epoch in range(12):
    loader = fixed[epoch % 4 * (FORM == "side_by_side")] if fixed else build(10**4 if "long" in FORM else 60)
    batches = iter(loader)
    for numbers in itertools.islice(batches, 15 if FORM == "kept_iterators" else None):
        model(numbers.float()).sum().backward()
        time.sleep(0.05)
    if FORM == "in_evaluation":
        history.append(build(5))
        with torch.no_grad():
            for numbers in history[-1]:
                model(numbers.float())
    elif FORM == "keeps_the_last":
        history = [loader]
    elif FORM != "dropped":
        history.append(batches)
