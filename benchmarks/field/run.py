"""Jobs on real libraries: loaderdoctor's advice, beside the best settings and an expert's version.

`make bench-field` runs this with loopback only. Each row is saved as soon as it is measured.
"""

import argparse
import sys
from pathlib import Path
from statistics import median

import table
import torch
from job import JOBS, Job
from plain import CrashError
from row import Row, measure


def main() -> None:
    names = sorted(path.parent.name for path in JOBS.glob("*/job.toml"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(names)} (default: all)")
    parser.add_argument("--out", type=Path, default=Path("reports/field"), help="for rows and reports")
    parser.add_argument("--resume", action="store_true", help="keep the rows that are already in --out")
    parser.add_argument("--rounds", type=int, default=2, help="timed plain runs of each version")
    parser.add_argument("--budget", type=int, default=300, help="seconds for each sweep")
    parser.add_argument("--no-rival", action="store_true", help="leave out train-doctor, which saves time")
    options = parser.parse_args()
    if unknown := [name for name in options.jobs if name not in names]:
        parser.error(f"There is no job {unknown[0]}. Choose from: {' '.join(names)}")
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    options.out.mkdir(parents=True, exist_ok=True)
    rows, broken = [], []
    print(table.HEAD, flush=True)
    for name in options.jobs or names:
        saved = options.out / f"{name}.json"
        if options.resume and saved.exists():
            row = Row.model_validate_json(saved.read_bytes())
        else:
            try:
                row = measure(
                    Job.read(name),
                    options.out,
                    rounds=options.rounds,
                    budget=options.budget,
                    gpu=gpu,
                    has_rival=not options.no_rival,
                )
            except (CrashError, RuntimeError) as fault:
                broken.append(f"{name} has no row. {fault}")
                print(broken[-1], file=sys.stderr, flush=True)
                continue
            saved.write_text(row.model_dump_json(indent=1))
        rows.append(row)
        print(table.line(row), flush=True)
    if rows:
        share = median(map(table.share_of_expert, rows))
        print(f"\nOur advice reaches a median of {share:.0%} of the expert's speed.")
        print(*map(table.advice_in_words, rows), sep="\n")
    sys.exit(bool(broken))


if __name__ == "__main__":
    main()
