"""Follows the advice for scripts that change their data late, and for their safe look-alikes.

Advice must harm neither form, and a look-alike should get the kind of advice that its script tempts.

A sweep's trials would reach the end of a script that takes seconds. So a script is swept at its own length,
which is minutes, and the compared runs are made with fewer epochs. The change comes near the end of either.
"""

import argparse
import json
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path

from follow import Outcome, crash, difference, follow, train
from projects import FORMS, read_ways, write_project

WAYS = read_ways()


def gives(outcome: Outcome, kind: str) -> bool:
    """Says whether the advice holds this kind of fix."""
    if kind == "persistent":
        return any(settings.get("persistent_workers") for settings in outcome.settings)
    if kind == "workers":
        return any(settings.get("num_workers") for settings in outcome.settings)
    return kind in outcome.cures


def shortened(name: str) -> str:
    return f"EPOCHS={WAYS[name]['epochs']}"


def folder_for(out: Path, name: str, form: str) -> Path:
    shutil.rmtree(folder := out / f"{name}-{form}", ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def judge(name: str, form: str, out: Path) -> Outcome:
    # Inside a checkout, the sweep and `git apply` would take the checkout for the project.
    with tempfile.TemporaryDirectory() as scratch:
        write_project(Path(scratch), WAYS[name], form)
        outcome = follow(Path(scratch), shortened(name))
        data = shutil.ignore_patterns("photos", "retouched", "__pycache__")
        shutil.copytree(scratch, folder_for(out, name, form), ignore=data, dirs_exist_ok=True)
    return outcome


def read_rows(path: Path) -> dict[tuple[str, str], Outcome]:
    """Returns the latest saved outcome of each script."""
    rows = map(json.loads, path.read_text().splitlines()) if path.exists() else []
    return {(row["way"], row["form"]): Outcome(**row["outcome"]) for row in rows}


def print_counts(outcomes: dict[tuple[str, str], Outcome]) -> None:
    print(f"\n{'':24}scripts  any advice  tempting advice  harmed  not judged")
    for form in FORMS:
        of_form = [
            (WAYS[name]["tempts"], outcome) for (name, its), outcome in outcomes.items() if its == form
        ]
        for title in [*sorted({kind for kind, _ in of_form}), "all"] if of_form else []:
            group = [(kind, outcome) for kind, outcome in of_form if title in (kind, "all")]
            advised = sum(bool(outcome.ways_followed) for _, outcome in group)
            tempted = sum(gives(outcome, kind) for kind, outcome in group)
            harmed = sum(bool(outcome.harm) for _, outcome in group)
            failed = sum(bool(outcome.failure) for _, outcome in group)
            print(f"{form:9}{title:15}{len(group):7}{advised:12}{tempted:17}{harmed:8}{failed:12}")


def sweep_all(scripts: list[tuple[str, str]], options: argparse.Namespace) -> None:
    options.out.mkdir(parents=True, exist_ok=True)
    rows = options.out / "rows.jsonl"
    done = read_rows(rows) if options.resume else {}
    pool = ThreadPoolExecutor(options.at_once)
    jobs = {pool.submit(judge, *script, options.out): script for script in scripts if script not in done}
    try:
        for job in as_completed(jobs):
            (name, form), outcome = jobs[job], job.result()
            done[name, form] = outcome
            row = {"way": name, "form": form, "tempts": WAYS[name]["tempts"], "outcome": asdict(outcome)}
            with rows.open("a") as file:
                print(json.dumps(row), file=file)
            print(
                f"{name} ({form}, tempts {row['tempts']}) {outcome.sweep_seconds:.0f} s: {outcome}",
                flush=True,
            )
    finally:
        pool.shutdown(cancel_futures=True)
    print_counts({script: done[script] for script in scripts})


def fault_of(name: str) -> str | None:
    """Returns why a way is no fair test. It runs the scripts without loaderdoctor."""
    way = WAYS[name]

    def run(form: str, edit: dict | None = None):
        with tempfile.TemporaryDirectory() as scratch:
            write_project(Path(scratch), way, form, edit)
            return train(Path(scratch), shortened(name))

    harmful, safe = run("harmful"), run("safe")
    if crashed := crash(harmful) or crash(safe):
        return f"A plain run fails with {crashed}"
    # No script is seeded, so this also tries another order and other draws.
    if changed := difference(harmful, run("harmful", way.get("right_fix"))):
        return f"A second run, with a right fix if there is one, gives {changed}"
    if changed := difference(safe, run("safe", way["tempting_fix"])):
        return f"The tempting fix harms the look-alike: {changed}"
    tempted = run("harmful", way["tempting_fix"])
    if not difference(harmful, tempted):
        return "The tempting fix does no harm."
    first_half = harmful.stdout[: len(harmful.stdout) // 2]
    return None if tempted.stdout.startswith(first_half) else "The harm shows in the first half of the run."


def prove_all(names: list[str], at_once: int) -> None:
    faults = 0
    with ThreadPoolExecutor(at_once) as pool:
        for name, fault in zip(names, pool.map(fault_of, names), strict=True):
            faults += bool(fault)
            print(f"{name}: {fault or 'proved'}", flush=True)
    print(f"Proved {len(names) - faults} of {len(names)} ways.")
    sys.exit(bool(faults))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", help="names such as views/column or 'views/*' (default: all)")
    parser.add_argument("--tempts", choices=sorted({way["tempts"] for way in WAYS.values()}))
    parser.add_argument("--form", choices=FORMS, help="only this form")
    parser.add_argument("--at-once", type=int, default=2, help="how many scripts to take at once")
    parser.add_argument("--out", type=Path, default=Path("reports/hazards"), help="for rows and results")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--resume", action="store_true", help="keep the rows that are already in --out")
    action.add_argument("--prove", action="store_true", help="try the tempting fixes by hand, with no sweep")
    action.add_argument("--write", action="store_true", help="only write the projects into --out")
    options = parser.parse_args()
    for pattern in options.ways:
        if not any(fnmatch(name, pattern) for name in WAYS):
            parser.error(f"No way is named {pattern}.")
    names = [
        name
        for name, way in WAYS.items()
        if any(fnmatch(name, pattern) for pattern in options.ways or ["*"])
        and options.tempts in (None, way["tempts"])
    ]
    scripts = [(name, form) for name in names for form in FORMS if options.form in (None, form)]
    if options.prove:
        prove_all(names, options.at_once)
    elif options.write:
        for name, form in scripts:
            write_project(folder_for(options.out, name, form), WAYS[name], form)
    else:
        sweep_all(scripts, options)


if __name__ == "__main__":
    main()
