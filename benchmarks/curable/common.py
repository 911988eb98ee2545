"""The loop that these scripts share. Its sleep stands for a step on an accelerator."""

import time
import zlib

import psutil
import torch


def train(loader, epochs=1, step=0.005):
    torch.manual_seed(0)
    seen, private, began = 0, 0, time.perf_counter()
    for _ in range(epochs):
        for number, (inputs, _labels) in enumerate(loader):
            seen += zlib.crc32(inputs.numpy().tobytes())
            time.sleep(step)
            if number == len(loader) - 20 and loader.num_workers:
                private = max(child.memory_full_info().uss for child in psutil.Process().children())
    print(f"loop seconds: {time.perf_counter() - began:.3f}\nchecksum: {seen}\nprivate bytes: {private}")
