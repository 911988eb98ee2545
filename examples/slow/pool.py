"""A Q-learning loop that has a process pool draw its next replay batch, though a draw takes microseconds."""

from concurrent.futures import ProcessPoolExecutor

import torch
from torch import nn

torch.manual_seed(0)
STATES, RETURNS = torch.randn(50_000, 16), torch.randn(50_000, 4)


def replay_batch():
    picked = torch.randint(len(STATES), (128,))
    return STATES[picked], RETURNS[picked]


if __name__ == "__main__":
    torch.set_num_threads(1)
    network = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 4))
    optimizer = torch.optim.SGD(network.parameters(), lr=0.01)
    with ProcessPoolExecutor(max_workers=8) as pool:
        pending = pool.submit(replay_batch)
        for _ in range(20_000):
            states, returns = pending.result()
            pending = pool.submit(replay_batch)
            optimizer.zero_grad()
            nn.functional.huber_loss(network(states), returns).backward()
            optimizer.step()
