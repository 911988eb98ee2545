"""What the workloads share. A sleep stands for a step on an accelerator, or for a request to storage."""

import time


def compute(rounds: int) -> int:
    return sum(number * number % 7 for number in range(rounds))


def report(began: float) -> None:
    print(f"loop seconds: {time.perf_counter() - began:.3f}")
