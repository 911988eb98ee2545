"""torch.profiler, TraceML and loadtune on the same loops. Usage: other_tools.py ENVIRONMENT"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from probe_cost import ROUNDS, TIGHT_LOOP, figures, probed
from search import FOLDER, real_run, sweep

from loaderdoctor.probe.protocol.plan import TIME, Plan

BATCHES = 60_000
# TraceML starts torchrun, which listens on every interface. Each tool gets a network of its own.
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def run(command: list[object], scratch: str) -> str:
    environment = {**os.environ, "PYTHONPATH": str(FOLDER)}
    words = [*LOOPBACK_ONLY, *map(str, command)]
    return subprocess.run(
        words, cwd=scratch, env=environment, capture_output=True, text=True, check=True
    ).stdout


def one_round(programs: Path, scratch: str, *options: str) -> dict[str, dict[str, float]]:
    python, arguments = [programs / "python", TIGHT_LOOP], [BATCHES, *options]
    outputs = {
        "plain": run([*python, "plain", *arguments], scratch),
        "loaderdoctor, in a trial": probed(Plan(TIME, {}), BATCHES, *options).stdout,
        "torch.profiler": run([*python, "profiler", *arguments], scratch),
        "TraceML": run([programs / "traceml", "run", TIGHT_LOOP, "--args", "traceml", *arguments], scratch),
    }
    return {name: figures(output) for name, output in outputs.items()}


def profilers(programs: Path, scratch: str) -> None:
    bare, tensors = (
        [one_round(programs, scratch, *options) for _ in range(ROUNDS)] for options in ((), ("tensors",))
    )
    print(f"| Over {BATCHES:,} batches | Per batch, no tensor | One tensor | Memory | Then, in the script |")
    print("|---|--:|--:|--:|--:|")
    for name in list(bare[0])[1:]:
        costs = [
            least(runs, name, "microseconds") - least(runs, "plain", "microseconds")
            for runs in (bare, tensors)
        ]
        print(
            f"| {name} | {costs[0]:.1f} µs | {costs[1]:.1f} µs | "
            f"{least(tensors, name, 'megabytes'):.0f} MB | {least(tensors, name, 'afterwards'):.0f} s |"
        )


def least(rounds: list[dict[str, dict[str, float]]], tool: str, figure: str) -> float:
    return min(one[tool][figure] for one in rounds)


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
        f"\nOn `blocked`, loadtune takes {seconds:.0f} s and loaderdoctor {our_seconds:.0f} s. "
        f"A real run takes {theirs:.1f} s with loadtune's {workers} workers, and {ours:.1f} s with our fix."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in (profilers, loadtune):
            part(Path(sys.argv[1]).absolute() / "bin", folder)
