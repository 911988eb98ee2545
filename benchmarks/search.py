"""The search against a grid, and its promise against real runs.

Usage: search.py [--quick] [WORKLOAD ...]. --quick runs only the search.
The grid is of forked workers: threads need loaderdoctor at training time, and spawn only starts more slowly.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from PIL import Image

from loaderdoctor.record.settings import changes_from, combine, describe

FOLDER = Path(__file__).parent.absolute() / "workloads"
EPOCHS = {
    **dict.fromkeys(("blocked", "cpu_bound", "mixed", "jpeg"), 1),
    "in_memory": 5,
    "stream": 1,
    "spawn_heavy": 4,
    "slow_setup": 1,
    "healthy": 1,
}
LOADERDOCTOR = [sys.executable, "-m", "loaderdoctor"]
COLUMNS = [
    "Workload",
    "Search",
    "Starts",
    "Set-up",
    "Advised",
    "The grid's fastest",
    "Slower by",
    "Promised",
    "Real",
    "Off by",
    "Threads",
]


def write_pictures(folder: Path) -> None:
    folder.mkdir()
    for number in range(64):
        coarse = np.random.default_rng(number).integers(0, 256, (60, 80, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize((640, 480), Image.Resampling.BICUBIC).save(
            folder / f"{number}.jpg", quality=90
        )


def sweep(name: str, command: list[str], out: Path, *options: str) -> tuple[dict, float]:
    words = [
        "sweep",
        "--json",
        "--no-cures",
        "--out",
        str(out),
        "--epochs",
        str(EPOCHS[name]),
        *options,
        *command,
    ]
    began = time.monotonic()
    done = subprocess.run([*LOADERDOCTOR, *words], stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return json.loads(done.stdout), time.monotonic() - began


def real_run(result: dict, changes: dict, command: list[str], scratch: Path) -> float:
    advice = {"settings": changes, "speedup": 1, "interval": [1, 1]} if changes else None
    (scratch / "advice.json").write_text(json.dumps({**result, "recommendation": advice}))
    words = [*LOADERDOCTOR, "run", "--with", str(scratch / "advice.json"), *command]
    output = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    return float(re.findall(r"loop seconds: ([\d.]+)", output)[0])


def measure(name: str, scratch: Path, quick: bool) -> list[str]:
    command = [str(FOLDER / f"{name}.py"), str(scratch / "pictures")]
    result, seconds = sweep(name, command, scratch / name)
    advice = result["recommendation"]
    own = next(loader["settings"] for loader in result["loaders"] if loader["tuned"])
    changes = advice["settings"] if advice else {}
    advised = describe(combine(own, changes)) if advice else "nothing"
    setups = result["script_starts"] * result["baseline"]["setup_seconds"]
    times = [name, f"{seconds:.0f} s", str(result["script_starts"]), f"{setups:.0f} s", advised]
    if quick or result["verdict"] != "input-bound":
        return [*times, *[""] * 6]
    axes = ["--exhaustive", "--executor", "inline,process", "--start-method", "fork"]
    grid, _ = sweep(name, command, scratch / f"{name}-grid", *axes)
    usable = [trial for trial in grid["trials"] if trial["status"] == "ok"]
    fastest = combine(own, min(usable, key=lambda trial: trial["seconds_per_batch"])["settings"])
    # Both are run again, to their ends: the fastest of a dozen noisy rows looks better than it is.
    best = changes_from(own, fastest)
    runs = [real_run(result, one, command, scratch) for one in (changes, best, {}, best, changes)]
    ours, theirs = geometric_mean(runs[::4]), geometric_mean(runs[1::2])
    promised, real = advice["speedup"] if advice else 1, runs[2] / ours
    threads = re.search(r"ran ([\d.]+x) faster still", " ".join(advice["verify"] if advice else []))
    return [
        *(*times, describe(fastest), f"{ours / theirs - 1:+.0%}"),
        *(f"{promised:.2f}x", f"{real:.2f}x", f"{promised / real - 1:+.0%}", threads[1] if threads else ""),
    ]


def main() -> None:
    names = [word for word in sys.argv[1:] if word != "--quick"] or list(EPOCHS)
    if unknown := [name for name in names if name not in EPOCHS]:
        sys.exit(f"There is no workload {unknown[0]}. Choose from: {' '.join(EPOCHS)}")
    print(f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}")
    with tempfile.TemporaryDirectory() as scratch:
        write_pictures(Path(scratch, "pictures"))
        for name in names:
            print(f"| {' | '.join(measure(name, Path(scratch), '--quick' in sys.argv))} |", flush=True)


if __name__ == "__main__":
    main()
