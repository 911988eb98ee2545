"""Real training steps on tiny tensors. Usage: tiny_steps.py loader|"no loader" FILE_FOR_THE_FIGURE"""

import itertools
import sys
import time
from pathlib import Path

import torch

STEPS, BLOCK = 40_000, 5_000  # a block is longer than the probe takes between its writes

torch.set_num_threads(1)
weights = torch.zeros(4, requires_grad=True)
optimizer = torch.optim.SGD([weights], lr=0.0)
if sys.argv[1] == "loader":
    batches = torch.utils.data.DataLoader(range(4 * STEPS), batch_size=4)
else:
    batches = itertools.repeat(torch.ones(4), STEPS)
marks = []
for number, batch in enumerate(batches):
    (weights * batch).sum().backward()
    optimizer.step()
    if not number % BLOCK:
        marks.append(time.perf_counter())
Path(sys.argv[2]).write_text(str(min(end - start for start, end in itertools.pairwise(marks)) / BLOCK * 1e6))
