"""A pool for tasks that take microseconds."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import FORM

SICK = ["submit", "apply"]
HEALTHY = ["long_tasks"]


def draw(step):
    time.sleep(0.02 if FORM == "long_tasks" else 0)
    return np.ones(1000)


with multiprocessing.Pool(2) if FORM == "apply" else ProcessPoolExecutor(2) as pool:
    for step in range(10**6):
        if FORM == "apply":
            pool.apply(draw, (step,))
            continue
        upcoming = pool.submit(draw, step)
        time.sleep(0.05 if FORM == "long_tasks" else 0)
        upcoming.result()
