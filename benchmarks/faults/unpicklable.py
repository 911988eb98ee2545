"""A lambda in the dataset."""

from common import FORM, Items, train
from torch.utils.data import DataLoader

SICK = ["spawn"]
HEALTHY = ["fork"]


if __name__ == "__main__":
    train(DataLoader(Items(2000, lambda index: index), num_workers=1, multiprocessing_context=FORM))
