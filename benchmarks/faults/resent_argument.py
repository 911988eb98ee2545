"""A large table that travels with each task."""

import functools
import time
from concurrent.futures import ProcessPoolExecutor

from common import FORM

SICK = ["argument", "method"]
HEALTHY = ["inherited"]


TABLE = [str(number) for number in range(200_000)]


def look_up(row, table=TABLE):
    return table[row]


class Store:
    def __init__(self):
        self.table = TABLE

    def look_up(self, row):
        return self.table[row]


task = {"argument": functools.partial(look_up, table=TABLE), "method": Store().look_up, "inherited": look_up}[
    FORM
]
with ProcessPoolExecutor(2) as pool:
    for step in range(10**5):
        upcoming = pool.submit(task, step)
        time.sleep(0.05 if FORM == "inherited" else 0.002)
        upcoming.result()
