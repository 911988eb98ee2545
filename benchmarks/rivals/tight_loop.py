"""A loop that does next to nothing, so that all added time is a tool's.

Usage: tight_loop.py TOOL BATCHES [tensors]. With `tensors`, each batch is collated into one.
"""

import contextlib
import itertools
import json
import resource
import sys
import time

import torch
from torch.utils.data import DataLoader

BLOCK = 20_000  # longer than the tools take between their writes

tool, batches = sys.argv[1], int(sys.argv[2])
loader = DataLoader(range(batches * 4), batch_size=4, collate_fn=None if "tensors" in sys.argv else len)
whole, each_step = contextlib.nullcontext(), contextlib.nullcontext
if tool == "profiler":
    whole = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
elif tool == "traceml":
    import traceml_ai

    traceml_ai.init(mode="auto")
    model = torch.nn.Identity()

    def each_step():
        return traceml_ai.trace_step(model)


before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
with whole:
    marks = [time.perf_counter()]
    for number, _batch in enumerate(loader, 1):
        with each_step():
            if number % BLOCK == 0:
                marks.append(time.perf_counter())
if tool == "profiler":
    whole.key_averages()
measured = {
    "microseconds": min(end - start for start, end in itertools.pairwise(marks)) / BLOCK * 1e6,
    "afterwards": time.perf_counter() - marks[-1],
    "megabytes": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3,
}
print(json.dumps(measured))
