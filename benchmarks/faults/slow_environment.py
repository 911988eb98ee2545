"""An agent that collects experience from simulators, each of which answers in 2 ms."""

import time

import gymnasium
import numpy as np
import torch
from common import FORM

SICK = ["in_turn"]
HEALTHY = ["side_by_side"]


class Simulator(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (4,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return np.zeros(4, "f4"), {}

    def step(self, action):
        time.sleep(0.002)
        return np.zeros(4, "f4"), 1.0, False, False, {}


runner = gymnasium.vector.SyncVectorEnv if FORM == "in_turn" else gymnasium.vector.AsyncVectorEnv
simulators, policy = runner([Simulator] * 4), torch.nn.Linear(4, 2)
optimizer, seen = torch.optim.SGD(policy.parameters(), 0.01), simulators.reset()[0]
for _ in range(5000):
    scores = policy(torch.from_numpy(seen))
    seen = simulators.step(scores.argmax(1).numpy())[0]
    optimizer.zero_grad()
    scores.sum().backward()
    optimizer.step()
