"""No cure that is thought safe changes a byte of a generated pipeline, even without the rehearsal."""

import os
import random

from tests.live.cures.bench import Bench
from tests.live.cures.fixtures import dataset
from tests.live.cures.test_cures import every_safe_cure_keeps_the_data

BEFORE = """
import zipfile

np.savez("table.npz", values=np.random.rand(40, 60), weights=np.random.rand(60))
with zipfile.ZipFile("all.zip", "w") as made:
    for number in range(40):
        made.writestr(str(number), np.full(60, number / 7).tobytes())
os.makedirs("rows", exist_ok=True)
for number in range(40):
    np.save(f"rows/{number}.npy", np.random.rand(60))
LEVEL = {"now": 0}


def smooth(x):
    return np.convolve(x, np.ones(3) / 3, "same")


def halve(x):
    x /= 2
    return x


def by_level(x):
    return np.sort(x) + LEVEL["now"] // 2


def seldom(x, index):
    return x + random.random() if index == 37 else np.sort(x)
"""
SET_UP = """
self.path, self.epoch, self.rng = "table.npz", 0, np.random.default_rng(1)
self.rows = np.random.rand(40, 60)
self.frame = pd.DataFrame({"scale": np.random.rand(40), "count": np.arange(40)})
"""
METHODS = """
def read(self, index):
    return np.load(f"rows/{index}.npy")

def stored(self, index):
    return self.rows[index]

def weighed(self, x, index):
    return np.sort(x) * self.rows[index].sum()

def by_epoch(self, x):
    return np.sort(x) + self.epoch

def now_and_then(self, x, index):
    return x + self.rng.random() if index == 34 else np.cumsum(x)

@staticmethod
def squared(x):
    return x * x
"""
SOURCES = [
    "x = self.read(index)",
    "x = self.stored(index)",
    'x = np.load(self.path)["values"][index]',
    'table = np.load(self.path)["values"]\nx = table[index]',
    'with np.load(self.path) as arrays:\n    table = arrays["values"]\nx = table[index]',
    'x = np.load(f"rows/{index}.npy")',
    'with zipfile.ZipFile("all.zip") as archive:\n    x = np.frombuffer(archive.read(str(index))).copy()',
    "x = self.rows[index]",
    "x = (self.rows - self.rows.mean(axis=0))[index]",
    'x = np.load(self.path)["weights"][:60]',
]
STAGES = [
    "x = self.weighed(x, index)",
    "x = self.by_epoch(x)",
    "x = self.now_and_then(x, index)",
    "x = self.squared(x)",
    "x = smooth(x)",
    "x = np.sort(x)",
    "x = halve(x)",
    "x += 1",
    "x[:10] = -x[:10]",
    "x = x[::-1]",
    "x = x + np.random.rand()",
    "x = x + self.rng.random()",
    "if random.random() < 0.03:\n    x *= 3",
    "if index == 38:\n    x = x + torch.rand(1).item()",
    "if index == 39:\n    np.negative(x, out=x)",
    "x = seldom(x, index)",
    "if index == 36:\n    halve(x)",
    "z = np.cos(x)\nif index == 35:\n    halve(x)\nx = x + z",
    "x = by_level(x)",
    "x = smooth(x) * (self.epoch + 1)",
    'x = x * self.frame.iloc[index]["scale"]',
    'weights = np.sort(np.load(self.path)["weights"])\nx = x * weights[:60]',
    "for _ in range(2):\n    x = smooth(x)",
    "y = x\ny -= 2",
    "x = torch.from_numpy(x.copy()).mul_(2).numpy()",
]
BETWEEN = [
    "rows.epoch = epoch",
    'LEVEL["now"] += 1',
    'time.sleep(0.02)\n    np.savez("table.npz", values=np.random.rand(40, 60), weights=np.random.rand(60))',
    'time.sleep(0.02)\n    np.save("rows/5.npy", np.random.rand(60))',
    'rows.frame["scale"] *= 2',
    "rows.rows[3] = epoch",
]


def generated(seed):
    draw = random.Random(seed)
    fetch = [draw.choice(SOURCES), *draw.choices(STAGES, k=draw.randint(1, 4)), "return x.copy(), index"]
    between = "\n    ".join(["pass", *draw.sample(BETWEEN, draw.randint(0, 2))])
    after = f"\n\ndef between(epoch):\n    {between}\n"
    return dataset("\n".join(fetch), SET_UP, BEFORE, after, length=40, loader="batch_size=8", methods=METHODS)


def cures_tried(seed):
    """Of each kind the best two, which is as many as a sweep would try."""
    return len(every_safe_cure_keeps_the_data(Bench(generated(seed)), most=2))


def test_no_cure_changes_a_byte():
    """PIPELINES=300 tries more."""
    seeds = range(int(os.environ.get("PIPELINES", 8)))
    tried = sum(map(cures_tried, seeds))
    print(f"{tried} cures of {len(seeds)} pipelines")
    assert tried >= len(seeds) / 2
