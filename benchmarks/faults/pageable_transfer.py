"""Large batches, copied to the GPU from ordinary memory."""

import torch
from common import FORM, Items
from torch.utils.data import DataLoader

SICK = ["pageable"]
HEALTHY = ["pinned"]
NEEDS = "gpu"


pinned = FORM == "pinned"
data = Items(10**5, lambda index: torch.zeros(20_000_000, dtype=torch.uint8))
for batch in DataLoader(data, num_workers=8, pin_memory=pinned):
    batch.to("cuda", non_blocking=pinned)
    torch.cuda._sleep(40_000_000)
