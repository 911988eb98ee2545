"""Two ranks that read three shards, or four."""

import os
import tempfile
import time

import torch
import torch.distributed as dist
from common import FORM
from torch.utils.data import DataLoader, IterableDataset

SICK = ["three_shards"]
HEALTHY = ["four_shards"]
OPTIONS = ["--hang-timeout", "3"]


class Shards(IterableDataset):
    def __iter__(self):
        for shard in range(dist.get_rank(), 3 if FORM == "three_shards" else 4, 2):
            yield from torch.arange(10.0 * shard, 10.0 * shard + 10).reshape(10, 1)


def work(rank, meeting):
    dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    for batch in DataLoader(Shards()):
        model(batch).sum().backward()
        time.sleep(0.04)
    dist.barrier()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(work, (f"file://{folder}/meeting",), nprocs=2)
