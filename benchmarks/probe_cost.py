"""What the probe costs: for each batch, at start, in memory and in analysis, and to size a pickle."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from loaderdoctor.config.options import Config
from loaderdoctor.measure.diagnosis import list_loaders, measure_baseline
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.probe.protocol.folder import TRIAL_FOLDERS
from loaderdoctor.probe.protocol.plan import DIAGNOSE, TIME, Plan
from loaderdoctor.system.command import parse_command
from loaderdoctor.system.environment import compile_probe, probed_environment
from loaderdoctor.system.runner import ScriptRunner

TIGHT_LOOP = Path(__file__).parent.absolute() / "rivals" / "tight_loop.py"
TINY_STEPS = TIGHT_LOOP.with_name("tiny_steps.py")
ROUNDS = 5
SIZE_A_PICKLE = """
import resource, time, numpy as np, torch
from loaderdoctor.probe.inspect.pickles import measure_pickle
class Data:
    def __init__(self):
        self.array, self.tensor = np.ones(10**9, np.uint8), torch.ones(6 * 10**8, dtype=torch.uint8)
        self.paths = [f"{number:0100}" for number in range(4_000_000)]
data = Data()
before, began = resource.getrusage(0).ru_maxrss, time.perf_counter()
size = measure_pickle({"Data": data})
seconds, gained = time.perf_counter() - began, resource.getrusage(0).ru_maxrss - before
print(seconds, gained / 1e3, (size["copied"] + size["shared"]) / 1e9)
"""


def figures(output: str) -> dict[str, float]:
    return json.loads(next(line for line in output.splitlines() if line.startswith('{"micro')))


def probed(plan: Plan, batches: int, *options: str) -> Recording:
    runner = ScriptRunner(parse_command([str(TIGHT_LOOP), "plain", str(batches), *options], None), Config())
    return runner.run(plan._replace(window_seconds=1e6, linger_seconds=0), 1e6, lambda phase: None)


def plain(batches: int) -> dict[str, float]:
    return figures(subprocess.check_output([sys.executable, TIGHT_LOOP, "plain", str(batches)], text=True))


def cost_a_batch() -> None:
    """The runs take turns. The host's noise only adds time, so the fastest block of each kind stands."""
    times: dict[str, list[float]] = {"plain": [], DIAGNOSE: [], TIME: []}
    for _ in range(ROUNDS):
        times["plain"].append(plain(120_000)["microseconds"])
        for mode in (DIAGNOSE, TIME):
            times[mode].append(figures(probed(Plan(mode, {}), 120_000).stdout)["microseconds"])
    for mode, name in ((DIAGNOSE, "the first run"), (TIME, "a trial")):
        print(f"| Cost per batch, in {name} | {min(times[mode]) - min(times['plain']):.1f} µs | 10 µs |")


def cost_a_step() -> None:
    """Through `profile` itself, with a window that outlasts the script."""
    for source in ("loader", "no loader"):
        times: dict[str, list[float]] = {"plain": [], "profile": []}
        for _ in range(ROUNDS):
            with tempfile.TemporaryDirectory() as folder:
                script = [str(TINY_STEPS), source, f"{folder}/kept/figure"]
                os.mkdir(f"{folder}/kept")
                options = ["--window", "1000", "--out", f"{folder}/out", "--allow-write", f"{folder}/kept"]
                for name, words in (("plain", []), ("profile", ["-m", "loaderdoctor", "profile", *options])):
                    subprocess.run([sys.executable, *words, *script], check=True, capture_output=True)
                    times[name].append(float(Path(script[-1]).read_text()))
        added = min(times["profile"]) - min(times["plain"])
        print(f"| Cost per step of {min(times['plain']):.0f} µs, with {source} | {added:.1f} µs | 10 µs |")


def cost_at_start() -> None:
    compile_probe()
    with tempfile.TemporaryDirectory() as folder:
        for name in TRIAL_FOLDERS:
            os.mkdir(f"{folder}/{name}")
        environments = dict(os.environ), probed_environment(Plan(DIAGNOSE, {}, folder=folder, writable=[]))
        for code, name in (
            ("pass", "a bare Python"),
            ("import json, re, typing", "one that imports typing and json"),
        ):
            added = []
            for _ in range(40):
                seconds = []
                for environment in environments:
                    began = time.perf_counter()
                    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
                    seconds.append(time.perf_counter() - began)
                added.append(seconds[1] - seconds[0])
            print(f"| Cost at start, in {name} | {1e3 * median(added):.0f} ms | 20 ms |")


def growth() -> None:
    memory, seconds = [], []
    for batches in (100_000, 1_000_000):
        recording = probed(Plan(DIAGNOSE, {}), batches)
        began = time.perf_counter()
        loops = read_loops(recording)
        measure_baseline(recording, loops, list_loaders(recording, loops)[0], None)
        seconds.append(time.perf_counter() - began)
        memory.append(figures(recording.stdout)["megabytes"])
    print(
        f"| Memory gained over 100,000 and 1,000,000 batches | {memory[0]:.0f} and {memory[1]:.0f} MB | "
        "level |"
    )
    print(f"| Analysis of the same | {seconds[0]:.1f} and {seconds[1]:.1f} s | linear |")


def pickle_sizing() -> None:
    seconds, memory, size = map(float, subprocess.check_output([sys.executable, "-c", SIZE_A_PICKLE]).split())
    print(f"| Sizing a pickle of {size:.1f} GB | {seconds:.2f} s, {memory:.0f} MB | 2 s, 50 MB |")


if __name__ == "__main__":
    print("| The probe | Measured | Target |\n|---|--:|--:|")
    for part in (cost_a_batch, cost_a_step, cost_at_start, growth, pickle_sizing):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
