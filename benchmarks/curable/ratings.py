"""Large batches are stacked from single rows of two tensors."""

import torch
from common import train
from torch.utils.data import DataLoader, TensorDataset

if __name__ == "__main__":
    torch.manual_seed(1)
    ratings = TensorDataset(torch.randint(5000, (400_000, 2)), torch.rand(400_000))
    train(DataLoader(ratings, batch_size=4000, shuffle=True), epochs=3)
