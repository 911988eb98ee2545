"""A thread that fills a queue, and dies without a word to the loop."""

import queue
import threading
import time

from common import FORM, Items, train
from torch.utils.data import DataLoader

SICK = ["dead_producer"]
HEALTHY = ["slow_producer"]
OPTIONS = ["--hang-timeout", "3"]


def produce(found):
    for number in range(40):
        time.sleep(0.1)
        found.put(1 / (number - 5 if FORM == "dead_producer" else 1))


found = queue.Queue()
threading.Thread(target=produce, args=(found,)).start()
train(DataLoader(Items(50 * len([found.get() for _ in range(40)]))), 0.04)
