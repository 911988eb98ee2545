"""Two computing workers on one CPU."""

import os

from common import FORM, Items, compute, train
from torch.utils.data import DataLoader

SICK = ["at_start", "in_workers"]
HEALTHY = ["nothing_queues"]


def pin(worker=None):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


if FORM != "in_workers":
    pin()
rounds = 200 if FORM == "nothing_queues" else 200_000
data = Items(4000, lambda index: compute(rounds))
train(
    DataLoader(data, batch_size=4, num_workers=2, worker_init_fn=pin),
    0.04 if FORM == "nothing_queues" else 0.003,
)
