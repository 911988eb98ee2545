"""torch.profiler, TraceML and loadtune on the same loops. Usage: other_tools.py ENVIRONMENT"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from probe_cost import TIGHT_LOOP, figures
from search import FOLDER, real_run, sweep

BATCHES = "40000"
# TraceML starts torchrun, which listens on every interface. Each tool gets a network of its own.
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def run(command: list[object], scratch: str) -> str:
    environment = {**os.environ, "PYTHONPATH": str(FOLDER)}
    words = [*LOOPBACK_ONLY, *map(str, command)]
    return subprocess.run(
        words, cwd=scratch, env=environment, capture_output=True, text=True, check=True
    ).stdout


def profilers(programs: Path, scratch: str) -> None:
    plain = min(
        figures(run([programs / "python", TIGHT_LOOP, "plain", BATCHES], scratch))["microseconds"]
        for _ in range(3)
    )
    commands: dict[str, list[object]] = {
        "torch.profiler": [programs / "python", TIGHT_LOOP, "profiler", BATCHES],
        "TraceML": [programs / "traceml", "run", TIGHT_LOOP, "--args", "traceml", BATCHES],
    }
    for name, command in commands.items():
        seen = figures(run(command, scratch))
        print(
            f"| {name} | {seen['microseconds'] - plain:.0f} µs a batch. Over {int(BATCHES):,} batches, "
            f"{seen['megabytes']:.0f} MB more, and {seen['afterwards']:.0f} s of processing in the script. |"
        )


def loadtune(programs: Path, scratch: str) -> None:
    workload = TIGHT_LOOP.with_name("blocked_for_loadtune.py")
    began = time.monotonic()
    output = run([programs / "loadtune", "tune", "--no-plots", workload], scratch)
    seconds = time.monotonic() - began
    workers = int(re.findall(r"(?i)best.*?workers=(\d+)", output)[-1])
    command = [str(FOLDER / "blocked.py")]
    result, our_seconds = sweep("blocked", command, Path(scratch, "ours"))
    theirs, ours = (
        real_run(result, changes, command, Path(scratch))
        for changes in ({"num_workers": workers}, result["recommendation"]["settings"])
    )
    print(
        f"| loadtune | {seconds:.0f} s on `blocked`, against {our_seconds:.0f} s. "
        f"Its {workers} workers take {theirs:.1f} s in a real run, against {ours:.1f} s. |"
    )


if __name__ == "__main__":
    print("| Tool | Measured |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for part in (loadtune, profilers):
            part(Path(sys.argv[1]).absolute() / "bin", folder)
