"""Each sample opens a tar file, which then lists its members."""

import tarfile

import numpy as np
from common import train
from torch.utils.data import DataLoader, Dataset


class Readings(Dataset):
    archive = "data/readings.tar"

    def __len__(self):
        return 300

    def __getitem__(self, index):
        with tarfile.open(self.archive) as tar:
            content = tar.extractfile(f"{index}.bin").read()
        return np.frombuffer(content, np.float32).copy(), index % 2


if __name__ == "__main__":
    train(DataLoader(Readings(), batch_size=4, shuffle=True, num_workers=2), epochs=2)
