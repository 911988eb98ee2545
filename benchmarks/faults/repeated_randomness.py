"""A generator that the workers copy."""

import numpy as np
import torch
from common import FORM, Items, train
from torch.utils.data import DataLoader, get_worker_info

SICK = ["attribute", "in_transform", "each_epoch", "same_seed"]
HEALTHY = ["never_drawn", "per_sample", "per_worker"]


class Jitter:
    def __init__(self):
        self.source = torch.Generator().manual_seed(0)

    def __call__(self, index):
        return torch.rand(1, generator=self.source)


class Noisy(Items):
    def __init__(self):
        super().__init__(240 if FORM == "each_epoch" else 8000)
        self.rng, self.steps = np.random.default_rng(0), [Jitter()]

    def __getitem__(self, index):
        if FORM == "per_sample":
            self.rng = np.random.default_rng(index)
        if FORM == "in_transform":
            return self.steps[0](index)
        return (
            index if FORM == "never_drawn" else np.random.rand() if FORM == "same_seed" else self.rng.random()
        )


def set_up(worker):
    if FORM == "same_seed":
        np.random.seed(0)
    elif FORM == "per_worker":
        get_worker_info().dataset.rng = np.random.default_rng(get_worker_info().seed)


train(
    DataLoader(Noisy(), batch_size=4, num_workers=1 if FORM == "each_epoch" else 2, worker_init_fn=set_up),
    0.04,
)
