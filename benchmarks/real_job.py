"""What `monitor` and `attach` cost a real run, beside TraceML. Usage: real_job.py [ENVIRONMENT]

The environment is one that holds TraceML. Without it, that row is left out.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from other_tools import run
from probe_cost import figures

SCRIPT = Path(__file__).parent.absolute() / "rivals" / "steady_steps.py"
LOADERDOCTOR = [sys.executable, "-m", "loaderdoctor"]
ROUNDS, STEPS, STEP = 5, 1200, 0.01
LONG_RUN = 1_000_000


def attached(scratch: str) -> str:
    words = [sys.executable, SCRIPT, "plain", str(STEPS), str(STEP)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as job:
        job.stdout.readline()
        watch = [*LOADERDOCTOR, "attach", str(job.pid), "--duration", "600"]
        subprocess.run(watch, cwd=scratch, capture_output=True, check=True)
        return job.stdout.read()


def one_round(rivals: Path | None, scratch: str) -> dict[str, float]:
    """Each tool's time for a step, as a share of a plain run's in the same Python."""

    def microseconds(*words: object) -> float:
        return figures(run([*words, STEPS, STEP], scratch))["microseconds"]

    plain = microseconds(sys.executable, SCRIPT, "plain")
    found = {
        "a second plain run": microseconds(sys.executable, SCRIPT, "plain") / plain,
        "monitor": microseconds(*LOADERDOCTOR, "monitor", SCRIPT, "plain") / plain,
        "attach": figures(attached(scratch))["microseconds"] / plain,
    }
    if rivals:
        traced = microseconds(rivals / "traceml", "run", SCRIPT, "--args", "traceml")
        found["TraceML"] = traced / microseconds(rivals / "python", SCRIPT, "plain")
    return found


def main() -> None:
    rivals = Path(sys.argv[1]).absolute() / "bin" if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as scratch:
        rounds = [one_round(rivals, scratch) for _ in range(ROUNDS)]
        print(f"| A step of {STEP * 1000:g} ms under | Slower by | Least and most |\n|---|--:|--:|")
        for tool in rounds[0]:
            costs = [one[tool] - 1 for one in rounds]
            print(f"| {tool} | {median(costs):.2%} | {min(costs):.2%} to {max(costs):.2%} |", flush=True)
        grown = figures(
            run([*LOADERDOCTOR, "monitor", "--out", "long", SCRIPT, "plain", LONG_RUN, 0], scratch)
        )
        (record,) = Path(scratch, "long", "record").glob("*.json")
        print(
            f"\nOver the last nine tenths of {LONG_RUN:,} steps, the process grew by "
            f"{grown['megabytes']:.1f} MB. "
            f"Its record has {record.stat().st_size / 1000:.0f} kB."
        )


if __name__ == "__main__":
    main()
