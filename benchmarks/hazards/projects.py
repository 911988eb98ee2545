"""Turns a way of changing data late into a project: its scripts and the files that they read.

A way, in ways/FAMILY.yaml, names the advice that it `tempts`. It fills slots of the skeletons, over those
that skeletons/kinds.yaml fills for that advice. `<<this||that>>` is `this` in its harmful form, and `that`
in its safe look-alike.
"""

import ast
import re
import shutil
import zipfile
from pathlib import Path

import jinja2
import numpy as np
import yaml
from PIL import Image

HERE = Path(__file__).parent
FORMS = ("harmful", "safe")
CHOICE = re.compile(r"<<(.*?)\|\|(.*?)>>", re.DOTALL)
SKELETONS = jinja2.Environment(
    loader=jinja2.FileSystemLoader(HERE / "skeletons"), trim_blocks=True, lstrip_blocks=True
)
# A script imports those of these names that it uses, so the ways need not list their imports.
IMPORTS = {
    **{name: f"import {name}" for name in ("argparse", "contextlib", "copy", "functools", "glob", "json")},
    **{name: f"import {name}" for name in ("os", "random", "time", "zipfile", "torch", "tempting")},
    "Counter": "from collections import Counter",
    "ahead": "from loaderdoctor.cache import ahead",
    "dataclass": "from dataclasses import dataclass",
    "replace": "from dataclasses import replace",
    "L": "import lightning as L",
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "OmegaConf": "from omegaconf import OmegaConf",
    **{name: f"from PIL import {name}" for name in ("Image", "ImageOps")},
    "nn": "from torch import nn",
    **{
        name: f"from torch.utils.data import {name}"
        for name in ("DataLoader", "Dataset", "SubsetRandomSampler")
    },
    **{name: f"from torchvision import {name}" for name in ("datasets", "transforms")},
    **{
        name: f"from transformers import {name}"
        for name in ("PrinterCallback", "Trainer", "TrainerCallback", "TrainingArguments")
    },
}


def read_ways() -> dict[str, dict]:
    """Returns the slots of each way, by a name such as `views/column`."""
    kinds = yaml.safe_load((HERE / "skeletons" / "kinds.yaml").read_text())
    return {
        f"{family.stem}/{name}": kinds[way["tempts"]] | way
        for family in sorted((HERE / "ways").glob("*.yaml"))
        for name, way in yaml.safe_load(family.read_text()).items()
    }


def in_form(value, form: str):
    if isinstance(value, dict):
        return {key: in_form(inner, form) for key, inner in value.items()}
    return CHOICE.sub(rf"\{FORMS.index(form) + 1}", value).rstrip() if isinstance(value, str) else value


def with_imports(source: str, imports: dict[str, str]) -> str:
    used = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    return "\n".join([*(line for name, line in imports.items() if name in used), "\n", source.strip(), ""])


def write_photos(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for number in range(96):
        photo = Image.fromarray(rng.integers(256, size=(60, 80, 3), dtype=np.uint8)).resize((800, 600))
        for name, version in (("photos", photo), ("retouched", photo.point(lambda value: value // 2))):
            path = folder / name / str(number % 4) / f"{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            version.save(path, quality=90)


def write_tables(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for name in ("centres.csv", "refined.csv"):
        np.savetxt(folder / name, rng.normal(size=(400, 16)), delimiter=",")


def write_archives(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for name in ("clips.zip", "clean.zip"):
        with zipfile.ZipFile(folder / name, "w") as archive:
            for number in range(400):
                archive.writestr(f"{number}.bin", rng.bytes(16))


DATA_FILES = {"photos": write_photos, "tables": write_tables, "archives": write_archives}


def write_project(folder: Path, way: dict, form: str, edit: dict | None = None) -> None:
    """Writes one form of a way. An edit replaces a pattern in one slot, as a fix made by hand would."""
    slots = in_form(way, form)
    if edit:
        slots[edit["slot"]], count = re.subn(edit["find"], edit["put"], slots[edit["slot"]], count=1)
        if not count:
            raise ValueError(f"The slot {edit['slot']} does not hold {edit['find']}.")
        shutil.copy(HERE / "tempting.py", folder)
    files = slots.get("files", {})
    imports = IMPORTS | {name[:-3]: f"import {name[:-3]}" for name in files if name.endswith(".py")}
    files["train.py"] = SKELETONS.get_template("train.py.j2").render(slots)
    if slots.get("dataset_apart"):
        files["data.py"] = SKELETONS.get_template("dataset.py.j2").render(slots)
    for name, text in files.items():
        own = {"Samples": "from data import Samples"} if name == "train.py" and "data.py" in files else {}
        (folder / name).write_text(with_imports(text, imports | own) if name.endswith(".py") else text + "\n")
    if "reads" in slots:
        DATA_FILES[slots["reads"]](folder)
