"""A sampler that keeps to a few samples of many."""

import torch
from common import FORM, Items, train
from torch.utils.data import DataLoader, WeightedRandomSampler

SICK = ["class_weights"]
HEALTHY = ["sample_weights", "a_cycled_subset"]


class Cycled:
    def __init__(self, indices):
        self.indices = indices

    def __iter__(self):
        return iter(self.indices * 100)


labels = torch.arange(800) % 3
weights = torch.tensor([1.0, 2.0, 3.0])
sampler = WeightedRandomSampler(weights if FORM == "class_weights" else weights[labels], len(labels))
if FORM == "a_cycled_subset":
    sampler = Cycled(list(range(8)))
train(DataLoader(Items(len(labels)), batch_size=16, sampler=sampler))
