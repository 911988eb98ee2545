"""A stream that waits on storage, and is shared out among workers."""

import time

import torch
from common import report
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Samples(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        for index in range(info.id if info else 0, 3840, info.num_workers if info else 1):
            time.sleep(0.005)
            yield torch.full((64,), float(index))


if __name__ == "__main__":
    loader = DataLoader(Samples(), batch_size=16)
    began = time.perf_counter()
    for _batch in loader:
        time.sleep(0.010)
    report(began)
