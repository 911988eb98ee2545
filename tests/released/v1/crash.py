"""A dataset with one sample that cannot be read."""

from torch.utils.data import DataLoader, Dataset


class Readings(Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        if index == 9:
            raise ValueError("sample 9 is cut off")
        return index


if __name__ == "__main__":
    for _ in DataLoader(Readings(), batch_size=4, num_workers=1):
        pass
