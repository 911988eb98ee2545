"""Each sample is a row of a pandas table."""

import numpy as np
import pandas as pd
from common import train
from torch.utils.data import DataLoader, Dataset


class Sales(Dataset):
    def __init__(self, frame):
        self.frame = frame
        self.inputs = [name for name in frame.columns if name != "sold"]

    def __len__(self):
        return len(self.frame)

    def __getitem__(self, index):
        row = self.frame.iloc[index]
        return row[self.inputs].values.astype(np.float32), int(row["sold"])


if __name__ == "__main__":
    values = np.random.default_rng(0).random((30_000, 12))
    frame = pd.DataFrame(values).add_prefix("price_").assign(sold=np.arange(30_000) % 2)
    train(DataLoader(Sales(frame), batch_size=200, shuffle=True))
