"""Ray tasks that each pick a few episodes, and are each sent all of them."""

import os
import random
import tempfile
import time

# This keeps Ray on loopback: with no cluster file in HOME, it asks cloud metadata services where it runs.
os.environ["HOME"] = tempfile.mkdtemp()
os.environ["RAY_USAGE_STATS_ENABLED"] = os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
with open(os.path.expanduser("~/ray_bootstrap_config.yaml"), "w") as cluster_file:
    cluster_file.write("provider: {type: local}\n")

import numpy as np
import ray


@ray.remote
def pick(episodes, numbers):
    return np.stack([episodes[number] for number in numbers])


if __name__ == "__main__":
    ray.init(address="local", num_cpus=2, include_dashboard=False, log_to_driver=False)
    episodes, chance = [np.full(24, number, np.float32) for number in range(6_000)], random.Random(0)
    for _ in range(2_000):
        shares = [chance.sample(range(len(episodes)), 128) for _ in range(3)]
        batch = np.concatenate(ray.get([pick.remote(episodes, numbers) for numbers in shares]))
        time.sleep(0.006)  # stands in for a step on a GPU
