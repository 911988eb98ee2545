"""A new iterator for each step."""

import time

from common import FORM, Items, train
from torch.utils.data import DataLoader

SICK = ["workers", "inline", "same_batch"]
HEALTHY = ["peek"]


count = 3_000_000 if FORM == "inline" else 4000
loader = DataLoader(
    Items(count), batch_size=8, shuffle=FORM != "same_batch", num_workers=int(FORM in ("workers", "peek"))
)
if FORM == "peek":
    print(next(iter(loader)))
    train(loader)
for _ in range(0 if FORM == "peek" else 10**6):
    batch = next(iter(loader))
    time.sleep(0.005)
