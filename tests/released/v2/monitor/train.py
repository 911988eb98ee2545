import time

import torch
from torch.utils.data import DataLoader, Dataset


class Rows(Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(0.01)
        return torch.ones(4)


model = torch.nn.Linear(4, 1)
for epoch in range(4):
    for rows, more in zip(DataLoader(Rows(120), 4, num_workers=1), DataLoader(Rows(30), 1)):
        model(torch.cat([rows, more])).sum().backward()
    with torch.no_grad():
        for rows in DataLoader(Rows(20), 10):
            model(rows)
    torch.save(model.state_dict(), "model.pt")
