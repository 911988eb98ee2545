"""A stream with fewer shards than workers."""

import time

from common import FORM, train
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

SICK = ["one_shard"]
HEALTHY = ["four_shards"]


class Shards(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        for shard in range(info.id, 1 if FORM == "one_shard" else 4, info.num_workers):
            for record in range(10**4):
                time.sleep(0.01)
                yield shard, record


train(DataLoader(Shards(), batch_size=8, num_workers=4), 0.04)
