"""Two ranks, one of which reads slowly."""

import os
import tempfile
import time

import torch
import torch.distributed as dist
from common import FORM, Items
from torch.utils.data import DataLoader, DistributedSampler

SICK = ["one_slow"]
HEALTHY = ["even"]


def work(rank, meeting):
    dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=2)

    def read(index):
        time.sleep(0.02 if rank and FORM == "one_slow" else 0)
        return index

    data = Items(8000, read)
    for _ in DataLoader(data, batch_size=4, sampler=DistributedSampler(data)):
        time.sleep(0.04)
        dist.barrier()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(work, (f"file://{folder}/meeting",), nprocs=2)
