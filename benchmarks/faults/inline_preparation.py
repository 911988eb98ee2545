"""Inputs that the loop builds itself, and loops whose slow code is the model's."""

import random
import time

import torch
from common import FORM, Items, compute
from torch.utils.data import DataLoader

SICK = ["no_loader", "after_loader", "replay"]
HEALTHY = ["environment", "slow_metric"]

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
memory = [[0.0] * 4 for _ in range(64)]


def encode(rows):
    compute(200_000)
    return torch.tensor(rows)


def draw():
    return encode(random.sample(memory, 8))


def simulate(action):
    compute(200_000)
    return torch.full((8, 4), action)


def learn(inputs):
    loss = model(inputs).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    time.sleep(0.004)
    return loss.item()


if FORM == "after_loader":
    for numbers in DataLoader(Items(80_000), batch_size=8):
        learn(encode([[float(number % 2)] * 4 for number in numbers]))
state = torch.zeros(8, 4)
for step in range(0 if FORM == "after_loader" else 10_000):
    if FORM == "environment":
        state = simulate(min(1.0, learn(state)))
    elif FORM == "slow_metric":
        learn(state)
        compute(200_000)
    else:
        if FORM == "replay":
            memory.append([step % 2.0] * 4)
        learn(draw())
