"""A loop with a step of a fixed length, so that all added time is a tool's.

Usage: steady_steps.py TOOL STEPS SECONDS_A_STEP
"""

import contextlib
import json
import sys
import time

import psutil
import torch
from torch.utils.data import DataLoader, TensorDataset

tool, steps, step = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
model, each_step = torch.nn.Linear(16, 1), contextlib.nullcontext
loader = DataLoader(TensorDataset(torch.rand(steps * 4 // 10, 16)), batch_size=4)
torch.set_num_threads(1)
if tool == "traceml":
    import traceml_ai

    traceml_ai.init(mode="auto")

    def each_step():
        return traceml_ai.trace_step(model)


memory = []
model(torch.rand(16)).backward()
print("running", flush=True)
began = time.perf_counter()
for _epoch in range(10):
    for (batch,) in loader:
        with each_step():
            due = time.perf_counter() + step
            model(batch).sum().backward()
            while time.perf_counter() < due:  # a sleep would end late by more than a tool costs
                pass
    memory.append(psutil.Process().memory_info().rss / 1e6)
print(
    json.dumps(
        {"microseconds": (time.perf_counter() - began) / steps * 1e6, "megabytes": memory[-1] - memory[0]}
    )
)
