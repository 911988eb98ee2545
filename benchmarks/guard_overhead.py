"""What the write guard adds to a dataset that opens one small file per sample. Target: under 5%.

One guarded process alternates between the guard's `open` and Python's own, so that both see the same
machine. The script has already written files, which is the slower case for the guard.
"""

import os
import sys
import tempfile
from pathlib import Path

from loaderdoctor.config import Config
from loaderdoctor.probe.protocol import DIAGNOSE, Plan
from loaderdoctor.run.command import parse_command
from loaderdoctor.run.runner import ScriptRunner

FILES = 256
SCRIPT = f"""
import _io, builtins, io, os, pathlib, statistics, time
import numpy as np, torch
from torch.utils.data import default_collate

guarded = open
assert guarded is not _io.open
os.makedirs("runs/1")
open("runs/1/log", "w").close()
os.rmdir("old_run")

def from_bytes(path):
    with open(path, "rb") as stream:
        return torch.frombuffer(bytearray(stream.read()), dtype=torch.uint8)

READERS = {{
    "open and read 1 KB": (from_bytes, str),
    "the same, by pathlib.Path": (from_bytes, pathlib.Path),
    "numpy.load of 1 KB": (lambda path: torch.from_numpy(np.load(path)), str),
}}

def epoch(reader, paths, opener):
    builtins.open = io.open = opener
    began = time.thread_time()
    for first in range(0, len(paths), 32):
        default_collate([reader(path) for path in paths[first : first + 32]])
    return time.thread_time() - began

for name, (reader, kind) in READERS.items():
    paths = [kind(os.path.abspath(f"data/{{number}}.npy")) for number in range({FILES})]
    rounds = [[epoch(reader, paths, o) for o in (_io.open, guarded, guarded, _io.open)] for _ in range(150)]
    added = statistics.median((b + c) / (a + d) - 1 for a, b, c, d in rounds)
    plain = statistics.median(row[0] for row in rounds) / len(paths)
    print(f"{{name}}: {{plain * 1e6:.1f}} us a sample, and the guard adds {{added:.1%}}")
"""


def main() -> None:
    import numpy as np

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.mkdir("data")
        os.mkdir("old_run")
        for number in range(FILES):
            np.save(f"data/{number}.npy", np.zeros(1024, dtype=np.uint8))
        Path("read.py").write_text(SCRIPT)
        runner = ScriptRunner(parse_command(["read.py"], None), Config())
        recording = runner.run(Plan(DIAGNOSE, {}), 600, lambda phase: None)
    print(recording.stdout, recording.stderr, sep="", end="")
    sys.exit(recording.exit_status)


if __name__ == "__main__":
    main()
