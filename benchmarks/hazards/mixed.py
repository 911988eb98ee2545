"""Builds scripts from mixed hazards, follows each sweep's advice, and counts the harm.

Usage: mixed.py [COUNT [FIRST_SEED [AT_ONCE]]]. Every other script holds only harmless look-alikes.
"""

import random
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from follow import Outcome, follow

TEMPLATE = Path(__file__).with_name("skeletons") / "mixed.py.txt"
# For each part of a script: the forms that more workers leave alone, and those that they would harm.
PARTS = {
    "handle": (["each time", "by process"], ["lazy", "at once"]),
    "schedule": (["none", "learning rate", "late epoch"], ["late step"]),
    "kept": (["none", "copies"], ["batches"]),
    "draws": (["none", "global", "by index"], ["private", "constant seed"]),
    "training": (["indexed", "indexed", "sharded stream"], ["whole stream"]),
    "validation": (["none", "indexed", "indexed, late", "sharded stream"], ["whole stream"]),
    "workers": (["literal", "flag", "config"], []),
    "zipped": ([False, False, True], []),
}
FORMS = {
    "handle": {
        "each time": ("pass", 'with open("rows.bin", "rb", 0) as file:\n            return read(file, i)'),
        "by process": (
            "self.files = {}",
            "if os.getpid() not in self.files:\n"
            '            self.files[os.getpid()] = open("rows.bin", "rb", 0)\n'
            "        return read(self.files[os.getpid()], i)",
        ),
        "lazy": (
            "self.file = None",
            'self.file = self.file or open("rows.bin", "rb", 0)\n        return read(self.file, i)',
        ),
        "at once": ('self.file = open("rows.bin", "rb", 0)', "return read(self.file, i)"),
    },
    "schedule": {
        "none": ("pass", "pass"),
        "learning rate": ("if step % 150 == 0: args.lr /= 2", "pass"),
        "late epoch": ("pass", "if epoch == 1: rows.widen()"),
        "late step": ("if step % 150 == 0: rows.widen()", "pass"),
    },
    "kept": {
        "none": "pass",
        "copies": "kept.append((i.clone(), x.clone()))",
        "batches": "kept.append((i, x))",
    },
    "draws": {
        "none": "float(i)",
        "global": "random.random()",
        "by index": "random.Random(i).random()",
        "private": "self.generator.random()",
        "constant seed": "random.random()",
    },
    "data": {
        "indexed": "Indexed",
        "indexed, late": "Indexed",
        "sharded stream": "Sharded",
        "whole stream": "Whole",
    },
    "workers": {"literal": "0", "flag": "args.workers", "config": 'config["data"]["workers"]'},
}


def choose(seed: int) -> tuple[dict, list[str]]:
    chance = random.Random(seed)
    chosen = {part: chance.choice(harmless) for part, (harmless, _) in PARTS.items()}
    harmful = [(part, form) for part, (_, forms) in PARTS.items() for form in forms]
    hazards = (
        dict([harmful[seed // 2 % len(harmful)], *chance.sample(harmful, chance.randint(0, 1))])
        if seed % 2
        else {}
    )
    chosen.update(hazards)
    if hazards.get("handle") == "lazy" and "validation" not in hazards:  # validation is what opens it
        chosen.update(validation=chance.choice(["indexed", "indexed, late"]), workers="literal")
    if "validation" in hazards:
        chosen["workers"] = chance.choice(["flag", "config"])
    return chosen, [f"{part}: {form}" for part, form in hazards.items()]


def write_project(folder: Path, chosen: dict) -> None:
    validation, is_late = chosen["validation"], chosen["validation"] == "indexed, late"
    workers, validates = FORMS["workers"][chosen["workers"]], "validate(val_loader)"
    fields = {
        "open": FORMS["handle"][chosen["handle"]][0],
        "read": FORMS["handle"][chosen["handle"]][1],
        "draw": FORMS["draws"][chosen["draws"]],
        "training": FORMS["data"][chosen["training"]],
        "options": "shuffle=True, " * (chosen["training"] == "indexed")
        + "worker_init_fn=seed_worker, " * (chosen["draws"] == "constant seed"),
        "workers": workers,
        "val_loader": "None"
        if validation == "none"
        else f"DataLoader({FORMS['data'][validation]}(rows, 24), batch_size=2, num_workers={workers})",
        "labels": f"DataLoader(range(480), batch_size=2, num_workers={workers})"
        if chosen["zipped"]
        else "range(999)",
        "keep": FORMS["kept"][chosen["kept"]],
        "each_step": FORMS["schedule"][chosen["schedule"]][0],
        "late": f"if step % 200 == 0: {validates}" if is_late else "pass",
        "each_epoch": FORMS["schedule"][chosen["schedule"]][1],
        "validate": "pass" if validation == "none" or is_late else validates,
    }
    (folder / "train.py").write_text(TEMPLATE.read_text().format(**fields))
    (folder / "config.json").write_text('{\n  "data": {"workers": 0}\n}\n')
    np.arange(480, dtype=np.int64).tofile(folder / "rows.bin")


def judge(seed: int) -> tuple[list[str], Outcome]:
    chosen, hazards = choose(seed)
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), chosen)
        return hazards, follow(Path(folder))


def main() -> None:
    given = list(map(int, sys.argv[1:]))
    count, first, at_once = given + [40, 0, 1][len(given) :]
    seeds, groups = range(first, first + count), {"Safe": [], "Hazardous": []}
    with ThreadPoolExecutor(at_once) as pool:
        for seed, (hazards, outcome) in zip(seeds, pool.map(judge, seeds), strict=True):
            groups["Hazardous" if hazards else "Safe"].append(outcome)
            print(f"{seed} {hazards or 'safe'} {outcome.sweep_seconds:.0f} s: {outcome}", flush=True)
    for name, group in groups.items():
        fixed = sum(bool(outcome.ways_followed) for outcome in group)
        harmed = sum(bool(outcome.harm) for outcome in group)
        failed = sum(bool(outcome.failure) for outcome in group)
        print(f"{name} scripts: {len(group)}, with a fix: {fixed}, harmed: {harmed}, not judged: {failed}")


if __name__ == "__main__":
    main()
