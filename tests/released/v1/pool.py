"""A loop that sends a process pool tasks of a microsecond. It ends by saying who ran them."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

STEPS = int(sys.argv[1]) if sys.argv[1:] else 200_000


def square(number):
    return number * number


if __name__ == "__main__":
    total = 0
    with ProcessPoolExecutor(max_workers=2) as pool:
        for number in range(STEPS):
            total += pool.submit(square, number).result()
            sum(range(5000))
        print("total:", total)
        print("has workers:", bool(multiprocessing.active_children()))
