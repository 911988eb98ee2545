"""Threads that run pure Python."""

import time
from concurrent.futures import ThreadPoolExecutor

from common import FORM, compute

SICK = ["computing"]
HEALTHY = ["waiting"]


def simulate(step):
    return compute(400_000) if FORM == "computing" else time.sleep(0.02)


with ThreadPoolExecutor(4) as pool:
    for _ in range(10**5):
        results = pool.map(simulate, range(4))
        time.sleep(0.002 if FORM == "computing" else 0.05)
        list(results)
