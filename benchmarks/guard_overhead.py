"""What the write guard adds to a dataset that opens one small file per sample. Target: under 5%.

One guarded process alternates between the guard's `open` and Python's own, so that both see the same
machine. Python's own reads an allowed folder, which no overlay covers. The script has already written
files, which is the slower case for the guard.
"""

import os
import sys
import tempfile
from pathlib import Path

from loaderdoctor.config.options import Config
from loaderdoctor.probe.protocol.plan import DIAGNOSE, Plan
from loaderdoctor.system.command import parse_command
from loaderdoctor.system.runner import ScriptRunner

FILES = 256
SCRIPT = f"""
import _io, builtins, io, os, pathlib, statistics, time
import numpy as np, torch
from torch.utils.data import default_collate

TOPS = "disk", "data"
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
    "torch.from_file of 1 KB": (lambda path: torch.from_file(path, size=1024, dtype=torch.uint8), str),
}}

def epoch(reader, paths, opener):
    builtins.open = io.open = opener
    began = time.thread_time()
    for first in range(0, len(paths), 32):
        default_collate([reader(path) for path in paths[first : first + 32]])
    return time.thread_time() - began

for name, (reader, kind) in READERS.items():
    disk, data = ([kind(f"{{os.getcwd()}}/{{top}}/{{n}}.npy") for n in range({FILES})] for top in TOPS)
    turns = [(disk, _io.open), (data, guarded), (data, guarded), (disk, _io.open)]
    rounds = [[epoch(reader, *turn) for turn in turns] for _ in range(150)]
    added = statistics.median((b + c) / (a + d) - 1 for a, b, c, d in rounds)
    plain = statistics.median(row[0] for row in rounds) / {FILES}
    print(f"{{name}}: {{plain * 1e6:.1f}} us a sample, and the guard adds {{added:.1%}}")
"""


def main() -> None:
    import numpy as np

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.mkdir("old_run")
        for top in ("disk", "data"):
            os.mkdir(top)
            for number in range(FILES):
                np.save(f"{top}/{number}.npy", np.zeros(1024, dtype=np.uint8))
        Path("read.py").write_text(SCRIPT)
        for overlay in (True, False):
            config = Config(overlay=overlay, allow_write=["disk"])
            runner = ScriptRunner(parse_command(["read.py"], None), config)
            recording = runner.run(Plan(DIAGNOSE, {}), 600, lambda phase: None)
            print("With an overlay" if runner.guard.overlays else "Without an overlay")
            print(recording.stdout, recording.stderr, sep="")
            if recording.exit_status:
                sys.exit(recording.exit_status)


if __name__ == "__main__":
    main()
