"""The loop keeps a tensor of each batch."""

import resource
import time

from common import FORM, Items
from torch.utils.data import DataLoader

SICK = ["kept", "crashes"]
HEALTHY = ["cloned"]


limit = 100 if FORM == "crashes" else 1024
resource.setrlimit(resource.RLIMIT_NOFILE, (limit, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
labels = []
for batch in DataLoader(Items(10**5), batch_size=4, num_workers=1):
    labels.append(batch.clone() if FORM == "cloned" else batch)
    time.sleep(0 if FORM == "crashes" else 0.04)
