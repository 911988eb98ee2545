"""What the cures gain in plain runs, beside the best that settings alone reach.

Usage: cures.py [SCRIPT ...]
"""

import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
from search import write_pictures

from loaderdoctor.record.units import size

FOLDER = Path(__file__).parent.absolute() / "curable"
COLUMNS = [
    "Script",
    "Cure",
    "Sweep",
    "Set-ups",
    "Settings alone",
    "Promised",
    "Real",
    "A worker's memory",
    "Data",
]
_DIFFERS = {"identical": "**differs**", "same-samples": "another order or other draws, as it said"}


def write_data(data: Path) -> None:
    (data / "photos").mkdir(parents=True)
    for kind in "abcd":
        write_pictures(data / "photos" / kind)
    (data / "labels.json").write_text(json.dumps({f"clip-{n}": {"kind": n % 9} for n in range(8000)}))
    with tarfile.open(data / "readings.tar", "w") as tar:
        for number in range(600):
            member = tarfile.TarInfo(f"{number}.bin")
            member.size = 256
            tar.addfile(member, io.BytesIO(np.full(64, number, np.float32).tobytes()))


def plain_run(script: str, project: Path) -> dict[str, float]:
    output = subprocess.check_output([sys.executable, script], cwd=project, text=True)
    return {name: float(value) for name, value in re.findall(r"(.+): ([\d.]+)", output)}


def measure(name: str, project: Path) -> list[str]:
    script, began = f"{name}.py", time.monotonic()
    words = [sys.executable, "-m", "loaderdoctor", "sweep", "--json", "--out", f"../{name}", script]
    result = json.loads(subprocess.check_output(words, cwd=project, stderr=subprocess.DEVNULL))
    advice = result["recommendation"]
    times = [
        f"{time.monotonic() - began:.0f} s",
        f"{result['script_starts'] * result['baseline']['setup_seconds']:.0f} s",
    ]
    if not (advice and advice["cures"]):
        print(name, [cure["left_out_because"] for cure in result["cures"]], file=sys.stderr)
        return [name, "none", *times, *[""] * 5]
    before = plain_run(script, project)
    subprocess.run(["git", "apply", f"../{name}/fix.patch"], cwd=project, check=True)
    after = plain_run(script, project)
    gains = advice["settings_speedup"], advice["speedup"], before["loop seconds"] / after["loop seconds"]
    memory = " to ".join(size(run["private bytes"]) for run in (before, after))
    return [
        *(name, ", ".join(advice["cures"]), *times, *(f"{gain:.2f}x" for gain in gains)),
        memory if advice["memory_saved"] else "",
        "the same" if before["checksum"] == after["checksum"] else _DIFFERS[advice["data"]],
    ]


def main() -> None:
    known = sorted(file.stem for file in FOLDER.glob("*.py") if file.stem != "common")
    if unknown := [name for name in sys.argv[1:] if name not in known]:
        sys.exit(f"There is no script {unknown[0]}. Choose from: {' '.join(known)}")
    print(f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}")
    with tempfile.TemporaryDirectory() as scratch:
        project = shutil.copytree(FOLDER, Path(scratch, "project"))
        write_data(project / "data")
        for name in sys.argv[1:] or known:
            print(f"| {' | '.join(measure(name, project))} |", flush=True)


if __name__ == "__main__":
    main()
