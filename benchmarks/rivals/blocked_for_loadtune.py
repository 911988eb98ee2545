"""`workloads/blocked.py`, in the form that loadtune takes."""

import time

import torch
from blocked import Samples
from loadtune.workload import Workload


def step(model, optimizer, batch, device):
    time.sleep(0.010)
    return torch.zeros(())


def get_workload():
    return Workload(
        name="blocked",
        make_dataset=Samples,
        make_model=lambda: torch.nn.Linear(1, 1),
        train_step=step,
        make_optimizer=lambda model: torch.optim.SGD(model.parameters(), lr=0),
        default_batch_size=16,
    )
