"""For each cure: ways in which people write its fault, and text that the patch must hold."""

import time
from typing import NamedTuple


class Fixture(NamedTuple):
    script: str
    holds: tuple[str, ...]
    options: dict = {}  # noqa: RUF012


def dataset(
    fetch, set_up="pass", before="", after="", length=24, loader="batch_size=4, shuffle=True", methods=""
):
    def indented(text, depth):
        return "\n".join(" " * depth + line if line else "" for line in text.strip("\n").split("\n"))

    methods = methods and f"{indented(methods, 4)}\n\n"
    return (
        f"{before.strip()}\n\n\nclass Rows(Dataset):\n    def __init__(self):\n{indented(set_up, 8)}\n\n"
        f"    def __len__(self):\n        return {length}\n\n"
        f"{methods}    def __getitem__(self, index):\n{indented(fetch, 8)}\n\n\n"
        f"rows = Rows()\nloader = DataLoader(rows, {loader})\n{after}"
    )


ARRAY = 'np.savez("table.npz", values=np.random.rand(24, 20))'
JSON = 'with open("labels.json", "w") as file:\n    json.dump({str(n): [n, n / 3] for n in range(40)}, file)'
ZIP = """
import zipfile

with zipfile.ZipFile("all.zip", "w") as made:
    for number in range(24):
        made.writestr(f"{number}.txt", str(number * 7))
"""
PHOTOS = """
from PIL import Image
from torchvision import datasets, transforms

os.makedirs("photos/a", exist_ok=True)
for number in range(24):
    Image.fromarray(np.random.randint(0, 255, (60, 80, 3), np.uint8)).save(f"photos/a/{number}.jpg")
"""
PATHS = 'self.paths = [f"photos/a/{number}.jpg" for number in range(24)]'
MIXED = """
self.df = pd.DataFrame({"a": np.arange(24), "b": np.random.rand(24).astype("float32"), "y": 1})
self.columns = ["a", "b"]
"""
STEPS = "transforms.Compose([transforms.Resize(40), transforms.RandomCrop(32), transforms.ToTensor()])"
SHRINKS = """
def shrunk(self, image):
    small = np.array(image.resize((self.side, self.side)))
    bright = np.zeros(small.shape[:2])
    if small.ndim == 2:
        bright[small > 99] = self.levels[0]
    return small + bright[..., None] + self.levels[1]
"""
VOLUMES = """
import nibabel
from monai import data, transforms as T

for number in range(6):
    nibabel.save(nibabel.Nifti1Image(np.random.rand(9, 8, 7), np.eye(4)), f"{number}.nii.gz")
reading = [T.LoadImaged("scan", ensure_channel_first=True), T.Resized("scan", (6, 6, 6))]
varied = [T.RandSpatialCropSamplesd("scan", (4, 4, 4), 2), T.RandFlipd("scan", 0.5)]
steps = T.Compose(reading + varied).set_random_state(0)
loader = data.DataLoader(data.Dataset([{"scan": f"{n}.nii.gz"} for n in range(6)], steps), batch_size=2)
"""
TEXTS = """
from tokenizers import Tokenizer, models, pre_tokenizers

tokenizer = Tokenizer(models.WordLevel({str(number): number for number in range(99)}))
tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
texts = [" ".join(map(str, np.random.randint(99, size=3000 + number))) for number in range(12)]


def tokens_of(text):
    return torch.tensor(tokenizer.encode(text).ids[-9:])


def masked(batch):
    tokens = torch.stack([tokens_of(text) for text in batch])
    return tokens.masked_fill(torch.rand(tokens.shape) < 0.3, 0)


loader = DataLoader(texts, batch_size=4, shuffle=True, collate_fn=masked)
"""
COLLATOR = """class Collator:
    def __init__(self):
        self.tokenizer, self.most = tokenizer, 9

    def __call__(self, batch):
        return torch.stack([torch.tensor(self.tokenizer.encode(text).ids[: self.most]) for text in batch])


"""

BOXES = """
self.boxes = pd.DataFrame({"photo": [f"p{n % 20}" for n in range(70)], "x": np.arange(70.0)}, index=[3] * 70)
self.boxes["number"] = np.arange(70) % 22
"""

FIXTURES = {
    "index-table": {
        "by a text, which some samples lack": Fixture(
            dataset(
                'rows = self.boxes[self.boxes["photo"] == f"p{index}"]\nreturn rows["x"].sum(), len(rows)',
                BOXES,
            ),
            ("def rows_by_photo(self):", 'self.boxes.iloc[self.rows_by_photo.get(f"p{index}", [])]'),
        ),
        "by a number, with columns": Fixture(
            dataset('return self.boxes.loc[self.boxes.number == index, ["x"]].to_numpy().sum()', BOXES),
            ('self.rows_by_number.get(index, [])].loc[:, ["x"]]',),
        ),
    },
    "hoist": {
        "an array": Fixture(
            dataset(
                'return torch.tensor(np.load(self.path)["values"][index])', 'self.path = "table.npz"', ARRAY
            ),
            (
                "def load_values(path, inode, changed):",
                "load_values(self.path, os.stat(self.path).st_ino, os.stat(self.path).st_ctime)[index]",
            ),
        ),
        "a table in a with": Fixture(
            dataset(
                'with open(os.path.join(self.root, "labels.json")) as file:\n    labels = json.load(file)\n'
                "return labels[str(index)][1]",
                'self.root = "."',
                JSON,
            ),
            ("    with open(path) as file:", "    return labels"),
        ),
        "a listing in a helper": Fixture(
            dataset(
                "return len(name_of(self.folder, index))",
                'self.folder = "many"',
                'os.makedirs("many", exist_ok=True)\n'
                'for n in range(24):\n    open(f"many/{n}", "w").close()\n\n\n'
                "def name_of(folder, number):\n    names = sorted(os.listdir(folder))\n    return "
                "names[number]",
            ),
            ("names = load_names(folder, os.stat(folder).st_ino, os.stat(folder).st_ctime)",),
        ),
        "a filter": Fixture(
            dataset(
                'b, a = signal.butter(8, self.cut, "low")\nreturn signal.lfilter(b, a, np.random.rand(50))',
                "self.cut = 0.2",
                "from scipy import signal",
            ),
            ("b, a = make_",),
        ),
        "statistics of what the dataset holds": Fixture(
            dataset("return self.x[index] - self.x.mean(axis=0)", "self.x = np.random.rand(30, 8)"),
            ("@functools.cached_property",),
        ),
        "a row that is changed in place": Fixture(
            dataset('row = np.load("table.npz")["values"][index]\nrow += 1\nreturn row', before=ARRAY),
            ("[index].copy()",),
        ),
    },
    "keep-open": {
        "a with": Fixture(
            dataset(
                "with zipfile.ZipFile(self.path) as archive:  # slow\n"
                '    text = archive.read(f"{index}.txt")\n'
                "return int(text)",
                'self.path = "all.zip"',
                ZIP,
            ),
            (
                "archive = open_archive(self.path, os.getpid(), os.stat(self.path).st_ino, "
                "os.stat(self.path).st_ctime)  # slow",
            ),
        ),
        "a close": Fixture(
            dataset(
                'z = zipfile.ZipFile("all.zip")\ntext = z.read(f"{index}.txt")\nz.close()\nreturn int(text)',
                before=ZIP,
            ),
            ("def open_file(",),
        ),
    },
    "row-arrays": {
        "a row of mixed numbers": Fixture(
            dataset('row = self.df.iloc[index]\nreturn row[self.columns].values, row["y"], row.a', MIXED),
            ("self.columns_array[index].copy()", "self.y_array[index]"),
        ),
        "cells beside text": Fixture(
            dataset(
                'name = self.df.iloc[index, 3]\nx = self.df.iloc[index, :2].values.astype("float32")\n'
                'return name, x, self.df.loc[index, "y"], self.df["b"][index], self.df["a"].iloc[index]',
                MIXED + 'self.df["name"] = [f"n{n}" for n in range(24)]',
            ),
            ("self.df.iloc[:, 3].to_numpy()", "self.b_array[index]"),
        ),
    },
    "pack-list": {
        "texts": Fixture(
            dataset("return self.paths[index * 9]", 'self.paths = [f"bild-ä-{n}" for n in range(20_000)]'),
            ("np.array([text.encode() for text in self.paths])", "self.paths[index * 9].decode()"),
            {"findings": ["copy-on-read"], "copied": "Rows.paths"},
        ),
        "records": Fixture(
            dataset(
                "return self.items[index]", 'self.items = [{"n": n, "box": [n, 0.5]} for n in range(2000)]'
            ),
            ("self.items = PackedList(self.items)",),
            {"findings": ["copy-on-read"], "copied": "Rows.items"},
        ),
    },
    "whole-batches": {
        "tensors": Fixture(
            dataset(
                "return self.x[index], self.y[index]",
                "self.x, self.y = torch.rand(25, 3), torch.arange(25)",
                length=25,
                loader="batch_size=4, shuffle=True, drop_last=True",
            ),
            ("batch_size=None, sampler=BatchSampler(RandomSampler(rows), 4, drop_last=True)",),
            {"findings": ["per-sample-overhead"]},
        ),
    },
    "batch-transforms": {
        "a library's dataset": Fixture(
            f'{PHOTOS}photos = datasets.ImageFolder("photos", {STEPS})\n'
            "loader = DataLoader(photos, batch_size=4, shuffle=True)\n",
            ("DataLoader(Batched(photos), batch_size=4",),
        ),
    },
    "cache-prefix": {
        "a library's dataset behind a Subset": Fixture(
            f'{PHOTOS}photos = datasets.ImageFolder("photos", {STEPS})\n'
            "loader = DataLoader(torch.utils.data.Subset(photos, range(3, 23)), batch_size=4, "
            "shuffle=True)\n",
            ('CachedPrefix(torch.utils.data.Subset(photos, range(3, 23)), steps=["Resize"])',),
        ),
        "a transform's result in a dict": Fixture(
            dataset(
                'image = Image.open(self.paths[index]).convert("RGB")\n'
                'return {"x": self.tf(image), "n": index}',
                f"{PATHS}\nself.tf = {STEPS}",
                PHOTOS,
            ),
            ('steps=["Resize"], attribute="tf", field="x"',),
        ),
        "MONAI's steps, of which a later one makes several samples": Fixture(
            VOLUMES, ('steps=["LoadImaged", "Resized"], field=None',)
        ),
        "a collate function that tokenises each text": Fixture(
            TEXTS, ("@shared_cache\ndef ", "tokenizer.encode(text)"), {"clock": time.thread_time_ns}
        ),
        "a collator that holds its tokenizer, and uses it in a comprehension": Fixture(
            TEXTS.replace("collate_fn=masked", "collate_fn=Collator()").replace(
                "loader = ", COLLATOR + "loader = "
            ),
            ("@shared_cache\ndef ", "(self.tokenizer, text, self.most) for text in batch"),
            {"clock": time.thread_time_ns},
        ),
        "plain statements": Fixture(
            dataset(
                'image = Image.open(self.paths[index]).convert("RGB")\n'
                "image = image.resize((self.side, self.side))  # small\n"
                "x = np.array(image, np.float32)\nif random.random() < 0.5:\n    x = x[:, ::-1].copy()\n"
                "x += np.random.rand()\nreturn x",
                f"{PATHS}\nself.side = 32",
                PHOTOS,
            ),
            ("@shared_cache\ndef load_", "(path, side):", "(self.paths[index], self.side)"),
        ),
        "a picture that a method reads, in two datasets that differ in what the method uses": Fixture(
            dataset(
                "picture = Image.open(self.paths[index])\nx = self.shrunk(picture)\n"
                "return x + random.random()",
                f"{PATHS}\nself.side, self.levels = 32, [1, next(LEVELS)]",
                f"{PHOTOS}\nLEVELS = iter([2, 3])",
                "loader = DataLoader(rows + Rows(), batch_size=4, shuffle=True)\n",
                methods=SHRINKS,
            ),
            ("    @shared_cache\n    def load_x(self, path):", "x = self.load_x(self.paths[index])"),
        ),
    },
}
