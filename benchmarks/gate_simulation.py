"""Replays the gate's decisions on pairs of runs that were recorded on unchanged code."""

import json
import random
from collections import Counter
from pathlib import Path

from loaderdoctor.gate.figures import Figures
from loaderdoctor.gate.statistics import FEWEST_RUNS
from loaderdoctor.gate.verdict import worst
from loaderdoctor.record.checks import Run

NOISE = Path(__file__).with_name("gate_noise.jsonl")
MOST_PAIRS = 8  # what fits in 90 s on the machine that made the recording


def dearer(run: Run, ratio: float) -> Run:
    """Only the fetch: as if a slow step hid it, which is the harder case."""
    return run.model_copy(update={"cpu": run.cpu * ratio, "blocked": run.blocked * ratio})


def simulate(ratio: float, checks: int, seed: int = 0) -> Counter[str]:
    pairs = [[Run(**run) for run in json.loads(line)] for line in NOISE.read_text().splitlines()]
    chance, outcomes = random.Random(seed), Counter[str]()
    for _ in range(checks):
        # The sides stay as they were recorded, so that any bias between them stays in.
        drawn = chance.choices(pairs, k=MOST_PAIRS)
        for count in range(FEWEST_RUNS, MOST_PAIRS + 1):
            old, new = [pair[0] for pair in drawn[:count]], [dearer(pair[1], ratio) for pair in drawn[:count]]
            outcome = worst([item.outcome for item in Figures(old, new, 0.1, is_paired=True).items()])
            if outcome != "inconclusive":
                break
        outcomes[outcome] += 1
    return outcomes
