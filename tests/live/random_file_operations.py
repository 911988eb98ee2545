"""Prints the outcome of random file operations, to compare a guarded run with a plain one."""

import os
import random
import shutil
from pathlib import Path

SEED = 0
PATHS = [
    "best.pt",
    "last.pt",
    "new",
    "runs",
    "runs/1",
    "runs/1/log",
    "runs/new",
    "latest",
    "latest/log",
    "new/log",
    "new/1",
    "new/1/log",
]
OPERATIONS = {
    "write": lambda a, b: Path(a).write_text(b),
    "append": lambda a, b: print(b, file=open(a, "a"), flush=True),  # noqa: SIM115
    "create": lambda a, b: Path(a).touch(exist_ok=False),
    "read": lambda a, b: Path(a).read_text(),
    "kind": lambda a, b: (os.path.isfile(a), os.path.isdir(a), os.path.islink(a), os.access(a, os.R_OK)),
    "list": lambda a, b: sorted((entry.name, entry.is_dir()) for entry in os.scandir(a)),
    "mkdir": lambda a, b: os.mkdir(a),
    "remove": lambda a, b: os.remove(a),
    "rmdir": lambda a, b: os.rmdir(a),
    "rmtree": lambda a, b: shutil.rmtree(a),
    "rename": os.rename,
    "copy": shutil.copyfile,
    "link": lambda a, b: os.symlink(b, a),
}

rng = random.Random(SEED)
for _ in range(400):
    name, first, second = rng.choice(list(OPERATIONS)), rng.choice(PATHS), rng.choice(PATHS)
    try:
        outcome = OPERATIONS[name](first, second)
    except OSError as error:
        outcome = "missing" if isinstance(error, FileNotFoundError) and name == "read" else "refused"
    print(name, first, second, repr(outcome))
