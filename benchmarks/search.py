"""The search against the whole grid, and its promise against real runs.

Usage: search.py [--quick] [WORKLOAD ...]. --quick runs only the search.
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
    "Grid",
    "Ratio",
    "Set-ups",
    "Advised",
    "The grid's fastest",
    "Slower by",
    "Promised",
    "Real",
    "Off by",
]


def write_pictures(folder: Path) -> None:
    folder.mkdir()
    for number in range(64):
        coarse = np.random.default_rng(number).integers(0, 256, (60, 80, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize((640, 480), Image.Resampling.BICUBIC).save(
            folder / f"{number}.jpg", quality=90
        )


def sweep(name: str, command: list[str], out: Path, *options: str) -> tuple[dict, float]:
    words = ["sweep", "--json", "--out", str(out), "--epochs", str(EPOCHS[name]), *options, *command]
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
    if quick or result["verdict"] != "input-bound":
        return [name, f"{seconds:.0f} s", "", "", str(result["script_starts"]), advised, *[""] * 5]
    grid, grid_seconds = sweep(name, command, scratch / f"{name}-grid", "--exhaustive")
    usable = [trial for trial in grid["trials"] if trial["status"] == "ok"]
    fastest = combine(own, min(usable, key=lambda trial: trial["seconds_per_batch"])["settings"])
    # Both are run again, to their ends: the fastest of thirty noisy rows looks better than it is.
    best = changes_from(own, fastest)
    times = [real_run(result, one, command, scratch) for one in (changes, best, {}, best, changes)]
    ours, theirs = geometric_mean(times[::4]), geometric_mean(times[1::2])
    promised, real = advice["speedup"] if advice else 1, times[2] / ours
    return [
        *(name, f"{seconds:.0f} s", f"{grid_seconds:.0f} s", f"{grid_seconds / seconds:.1f}"),
        *(str(result["script_starts"]), advised, describe(fastest), f"{ours / theirs - 1:+.0%}"),
        *(f"{promised:.2f}x", f"{real:.2f}x", f"{promised / real - 1:+.0%}"),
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
