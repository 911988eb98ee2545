"""Interrupts sweeps at seeded random moments, and counts what they leave behind. Target: nothing.

Each sweep resumes the one before, so the interruptions reach every phase: diagnosis, search, data
check and confirmation. Run it with nothing else using /dev/shm.
"""

import argparse
import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from loaderdoctor.errors import UsageError
from loaderdoctor.record.store import load_result

SCRIPT = """
import os, shutil, time, torch
from torch.utils.data import DataLoader, Dataset

class Slow(Dataset):
    def __len__(self): return 400
    def __getitem__(self, index):
        time.sleep(0.004)
        return torch.full((1000,), index)

if __name__ == "__main__":
    torch.multiprocessing.set_sharing_strategy("file_system")
    shutil.rmtree("runs")
    os.mkdir("runs")
    try:
        for batch in DataLoader(Slow(), batch_size=8):
            torch.save(batch, "next.pt")
            os.replace("next.pt", "best.pt")
            time.sleep(0.01)
    finally:
        torch.save(0, "last.pt")
"""


def files(folder: Path) -> dict[Path, object]:
    return {
        path: (path.is_file() and path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")
    }


def processes_under(top: Path) -> list[int]:
    """By TMPDIR, which all inherit: a rehearsal and its clean-up work in a copy of the project."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if any(
                Path(place).is_relative_to(top)
                for place in (process.environ().get("TMPDIR", ""), process.cwd())
            ):
                found.append(process.pid)
    return found


def interrupt_one(top: Path, rng: random.Random, longest: float) -> list[str]:
    project, out = top / "project", top / "out"
    before, shared = files(project), set(os.listdir("/dev/shm"))
    temporary = set((top / "tmp").iterdir())
    resume = ["--resume"] if (out / "result.json").exists() else []
    command = [
        sys.executable,
        "-m",
        "loaderdoctor",
        "sweep",
        "--window",
        "0.3",
        "--out",
        str(out),
        *resume,
        "train.py",
    ]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    sweep = subprocess.Popen(command, cwd=project, env={**os.environ, "TMPDIR": str(top / "tmp")}, **quiet)
    number = rng.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    with contextlib.suppress(subprocess.TimeoutExpired):
        sweep.wait(rng.uniform(0, longest))
    sweep.send_signal(number)
    outcomes = ["ended by itself" if sweep.wait() == 0 else number.name]
    deadline = time.monotonic() + 10
    while processes_under(top) and time.monotonic() < deadline:
        time.sleep(0.05)
    faults = {
        "process left": processes_under(top),
        "file changed": files(project) != before,
        "shared memory left": set(os.listdir("/dev/shm")) - shared,
        "trial folder left": set((top / "tmp").glob("ld*")) - temporary,
    }
    try:
        if (out / "result.json").exists() and load_result(out).finished:
            shutil.rmtree(out)
    except UsageError:
        faults["result unreadable"] = True
    if any(faults.values()):
        print(number.name, {name: found for name, found in faults.items() if found}, file=sys.stderr)
    return outcomes + [f"FAULT: {name}" for name, found in faults.items() if found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--longest", type=float, default=14, help="seconds before the interruption, at most")
    options = parser.parse_args()
    rng, tally = random.Random(options.seed), Counter()
    with tempfile.TemporaryDirectory() as name:
        top = Path(name).resolve()
        for folder in ("project/runs", "tmp"):
            (top / folder).mkdir(parents=True)
        for file, text in {"train.py": SCRIPT, "best.pt": "best", "runs/log": "log"}.items():
            (top / "project" / file).write_text(text)
        while sum(tally[name] for name in ("SIGINT", "SIGTERM", "SIGKILL")) < options.sweeps:
            tally.update(interrupt_one(top, rng, options.longest))
    faults = sum(count for name, count in tally.items() if name.startswith("FAULT"))
    print(*(f"{name}: {count}" for name, count in sorted(tally.items())), f"faults: {faults}", sep="\n")
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
