"""A shuffle that never gets a new epoch number."""

import random

from common import FORM, Items, train
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

SICK = ["no_set_epoch", "with_workers", "stale_stream"]
HEALTHY = ["set_epoch", "no_shuffle"]


class Shuffled(IterableDataset):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        order = list(range(400))
        random.Random(self.epoch).shuffle(order)
        return iter(order)


if FORM == "stale_stream":
    stream = Shuffled()
    train(
        DataLoader(stream, batch_size=8, num_workers=1, persistent_workers=True), each_epoch=stream.set_epoch
    )
else:
    sampler = DistributedSampler(Items(400), num_replicas=1, rank=0, shuffle=FORM != "no_shuffle")
    loader = DataLoader(Items(400), batch_size=8, sampler=sampler, num_workers=2 * (FORM == "with_workers"))
    train(loader, each_epoch=sampler.set_epoch if FORM == "set_epoch" else None)
