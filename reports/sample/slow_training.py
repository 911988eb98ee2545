"""A small classifier whose recordings come from slow storage. `loaderdoctor demo` sweeps it."""

import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

CLASSES = 4


class Recordings(Dataset):  # type: ignore[misc]
    def __len__(self) -> int:
        return 960

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        time.sleep(0.003)  # stands in for a read from a network drive
        label = index % CLASSES
        return torch.sin(torch.arange(128) * (label + 1) / 10 + index), label


def main() -> None:
    loader = DataLoader(Recordings(), batch_size=16, shuffle=True)
    model = nn.Sequential(nn.Linear(128, 32), nn.ReLU(), nn.Linear(32, CLASSES))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(3):
        began = time.perf_counter()
        for recordings, labels in loader:
            loss = nn.functional.cross_entropy(model(recordings), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            time.sleep(0.010)  # stands in for a larger model on a GPU
        print(f"epoch {epoch}: loss {loss.item():.3f} in {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main()
