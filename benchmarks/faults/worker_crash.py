"""A worker that dies."""

import os
import signal

from common import FORM, Items, train
from torch.utils.data import (
    DataLoader,
)

SICK = ["killed"]
HEALTHY = ["error_caught"]


def read(index):
    if index == 9 and FORM == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    try:
        return 10 // (index - 9)
    except ZeroDivisionError:
        return 0


train(DataLoader(Items(2000, read), num_workers=1), 0.04)
