"""Each kind of patch is applied by git, and the patched script says what its loader then really does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from loaderdoctor.fix.patch import make_patch
from loaderdoctor.record.base import Location
from loaderdoctor.record.result import Baseline, Loader, Process, Recommendation, Result
from tests.unit.simulation import INLINE

POOL = {"executor": "process", "num_workers": 2, "start_method": "fork"}


def advise(text, changes, *words, call="DataLoader", own=None, name="train.py", **facts):
    """For a script whose lines are marked `# built` and `# loop`."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    lines = Path(name).read_text(errors="replace").splitlines()

    def place(mark):
        return next((Location(file=name, line=n) for n, line in enumerate(lines, 1) if mark in line), None)

    settings = {**(INLINE if "Loader" in call or call == "TrainingArguments" else POOL), **(own or {})}
    loader = Loader(key="k", tuned=True, dataset="Data", stream=False, call=call, settings=settings, **facts)
    loader.created_at, loader.iterated_at = place("# built") or place(f"{call}("), place("# loop")
    result = Result(verdict="input-bound", command=[name, *words], loaders=[loader])
    result.baseline = Baseline(
        wait_share=0.5, seconds_per_batch=1, main=Process(pools={"torch": 2, "OpenBLAS": 2})
    )
    result.recommendation = Recommendation(settings=changes, speedup=2, interval=(1.5, 2.5))
    before, patch = Path(name).read_bytes(), make_patch(result, result.command, sys.executable)
    assert Path(name).read_bytes() == before
    if patch:
        subprocess.run(["git", "apply"], input=patch, check=True)
    return result.recommendation


def run(advice, name="train.py"):
    assert advice.no_patch_because is None
    return json.loads(subprocess.check_output(advice.command or f"{sys.executable} {name}", shell=True))


LOADER = """\
import argparse, json, os, threading
import numpy, torch
from threadpoolctl import threadpool_info as pools
from torch.utils.data import DataLoader, get_worker_info


class Data:
    def __len__(self): return 2
    def __getitem__(self, index):
        blas = max(pool["num_threads"] for pool in pools() if pool["user_api"] == "blas")
        in_main = threading.current_thread().name == "MainThread"
        return {{"blas": blas, "seeded": os.environ.get("SEEDED"), "main": in_main}}


def seed(worker):
    os.environ["SEEDED"] = "yes"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("-j", "--workers", type=int, default=0)
    args = parser.parse_args()
    {before}
    loader = DataLoader(Data(), collate_fn=list, {arguments})  # built
    for epoch in range(1):
        for (seen,) in (batches := iter(loader)):  # loop
            processes = getattr(batches, "_workers", [])
    seen.update(workers=batches._num_workers, method=processes and processes[0]._popen.method)
    seen.update(persistent=batches._persistent_workers, prefetch=loader.prefetch_factor)
    seen.update(threads=torch.get_num_threads(), cpus=sorted(os.sched_getaffinity(0)))
    print(json.dumps({{**seen, "bind": os.environ.get("OMP_PROC_BIND")}}))
"""
CPUS = sorted(os.sched_getaffinity(0))


@pytest.mark.parametrize(
    ("before", "arguments", "own", "changes", "expected"),
    [
        (
            "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])",
            "num_workers=args.workers, worker_init_fn=seed",
            {},
            {
                "num_workers": 1,
                "start_method": "spawn",
                "persistent_workers": True,
                "prefetch_factor": 4,
                "worker_threads": 1,
                "cpu_affinity": CPUS,
            },
            {
                "workers": 1,
                "method": "spawn",
                "persistent": True,
                "prefetch": 4,
                "blas": 1,
                "seeded": "yes",
                "cpus": CPUS,
            },
        ),
        (
            "options = {'num_workers': 1}",
            "**options",
            {"num_workers": 1},
            {"num_workers": 2, "worker_threads": 1, "env": {"OMP_PROC_BIND": None}},
            {"workers": 2, "blas": 1, "bind": None},
        ),
        (
            "",
            "num_workers=int(os.getenv('JOBS', 0))",
            {},
            {"executor": "thread", "num_workers": 3},
            {"workers": 3, "main": False, "method": []},
        ),
        (
            "torch.set_num_threads(2)",
            "num_workers=2, persistent_workers=True, prefetch_factor=3, timeout=9, "
            "multiprocessing_context='fork'",
            {"num_workers": 2},
            {"num_workers": 0, "main_threads": 1},
            {"workers": 0, "threads": 1, "blas": 1},
        ),
    ],
    ids=["flag-and-hook", "unpacked-and-shell", "threads-by-variable", "no-workers"],
)
def test_a_loaders_settings_take_effect(project, monkeypatch, before, arguments, own, changes, expected):
    monkeypatch.setenv("OMP_PROC_BIND", "false")
    seen = run(advise(LOADER.format(before=before, arguments=arguments), changes, own=own))
    assert {name: seen[name] for name in expected} == expected


POOLED = """\
import json, multiprocessing, os, threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
def where(_):
    here = "inline" if threading.current_thread().name == "MainThread" else "thread"
    return here if os.getpid() == int(os.environ["TOP"]) else "process"
if __name__ == "__main__":
    os.environ["TOP"] = str(os.getpid())
    with {} as pool:  # built
        context = getattr(pool, "_mp_context", None) or getattr(pool, "_ctx", None)
        size = getattr(pool, "_max_workers", None) or getattr(pool, "_processes", None)
        print(json.dumps([*pool.map(where, [0]), size, context and context.get_start_method()]))
"""


@pytest.mark.parametrize(
    ("built", "changes", "expected"),
    [
        ("ProcessPoolExecutor(2)", {"executor": "inline", "num_workers": 0}, ["inline"]),
        ("ProcessPoolExecutor(2)", {"num_workers": 3, "start_method": "spawn"}, ["process", 3, "spawn"]),
        (
            "ProcessPoolExecutor(mp_context=multiprocessing.get_context('fork'))",
            {"executor": "thread"},
            ["thread", 2],
        ),
        ("ThreadPoolExecutor(2, thread_name_prefix='x')", {"executor": "process"}, ["process", 2]),
        ("multiprocessing.Pool(2)", {"executor": "inline", "num_workers": 0}, ["inline"]),
        (
            "multiprocessing.Pool(2, maxtasksperchild=5)",
            {"executor": "thread", "num_workers": 4},
            ["thread", 4],
        ),
        ("multiprocessing.Pool(2)", {"start_method": "forkserver"}, ["process", 2, "forkserver"]),
    ],
)
def test_a_pools_settings_take_effect(project, built, changes, expected):
    call = built.partition("(")[0].rpartition(".")[2]
    own = {"executor": "thread" if "Thread" in call else "process"}
    assert (
        run(advise(POOLED.format(built), changes, call=call, own=own, kind="pool"))[: len(expected)]
        == expected
    )


@pytest.mark.parametrize(
    ("decorator", "task"), [("@ray.remote(num_cpus=1)\n", ""), ("", "sent = ray.remote(double)\n")]
)
def test_ray_tasks_become_plain_calls(project, decorator, task):
    Path("ray.py").write_text("remote = id")  # if the script still needed the real one, it would fail
    text = f"import ray\n{decorator}def double(x): return 2 * x\n{task}"
    text += f"print(ray.get([{'sent' if task else 'double'}.remote(n) for n in range(3)]))  # loop\n"
    assert run(advise(text, {"executor": "inline", "num_workers": 0}, call="ray.remote", kind="ray")) == [
        0,
        2,
        4,
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"x = DataLoader(d,num_workers = 0)  # mine", b"x = DataLoader(d,num_workers = 4)  # mine"),
        (
            b"x = data.DataLoader(d, 8, True, None, None, 0)\n",
            b"x = data.DataLoader(d, 8, True, None, None, 4)\n",
        ),
        (
            b"x = DataLoader(\r\n  d,  # why\r\n)\r\n",
            b"x = DataLoader(\r\n  d,  # why\r\n  num_workers=4,\r\n)\r\n",
        ),
        (
            b"if a:\n\tf(DataLoader(d,\n\t\tb=1))\n",
            b"if a:\n\tf(DataLoader(d,\n\t\tb=1,\n\t\tnum_workers=4))\n",
        ),
        (
            b"# coding: latin-1\nDataLoader('\xe9')\n",
            b"# coding: latin-1\nDataLoader('\xe9', num_workers=4)\n",
        ),
        (b"\xef\xbb\xbfDataLoader(d)\n", b"\xef\xbb\xbfDataLoader(d, num_workers=4)\n"),
        (
            b"from t import DataLoader as L\nL(d)  # built\n",
            b"from t import DataLoader as L\nL(d, num_workers=4)  # built\n",
        ),
    ],
)
def test_the_edit_is_the_smallest_from_any_folder_of_a_repository(project, before, after):
    subprocess.run(["git", "init", "-q", ".."], check=True)
    advise(before, {"num_workers": 4}, name="mes données/a b.py")
    assert Path("mes données/a b.py").read_bytes() == after


@pytest.mark.parametrize(
    ("arguments", "is_told"),
    [("num_workers=JOBS", True), ("**options", True), ("num_workers=2", False), ("shuffle=mix", False)],
)
def test_the_answer_says_when_a_patch_bypasses_the_scripts_own_value(project, arguments, is_told):
    advice = advise(f"DataLoader(d, {arguments})\n", {"num_workers": 4})
    assert any("writes num_workers into the call" in line for line in advice.verify) == is_told


@pytest.mark.parametrize(
    ("imports", "is_added"),
    [
        ("import sys, torch, torch.nn as nn", False),
        ("import torch as t", True),
        ("from a import torch", True),
    ],
)
def test_an_import_is_added_only_where_it_is_missing(project, imports, is_added):
    advice = advise(f"{imports}\nfor x in DataLoader(d): pass  # loop\n", {"main_threads": 1})
    assert ("+ import torch" in advice.diff.splitlines()) == is_added


def test_the_trainers_arguments(project):
    advise("TrainingArguments('out')\n", {"num_workers": 4}, call="TrainingArguments")
    assert Path("train.py").read_text() == "TrainingArguments('out', dataloader_num_workers=4)\n"


@pytest.mark.parametrize(
    ("value", "words", "command"),
    [
        ("args.workers", ["-j", "2"], "train.py -j 4"),
        ("count", ["--workers=2", "--lr", "2"], "train.py --workers=4 --lr 2"),
        ("cfg.data.jobs", ["data.jobs=2"], "train.py data.jobs=4"),
        ("cfg.train.jobs", ["train.jobs=2", "test.jobs=2"], None),
        ("args.workers", [], None),  # its default is not the measured value, so something else sets it
        ("args.workers // 2", ["-j", "4"], None),
    ],
)
def test_a_value_from_the_command_line_is_changed_there(project, value, words, command):
    text = (
        f"p.add_argument('-j', '--workers', default=0)\ncount = "
        f"args.workers\nDataLoader(d, num_workers={value})\n"
    )
    advice = advise(text, {"num_workers": 4}, *words, own={"num_workers": 2})
    assert advice.command == (command and f"{sys.executable} {command}")
    assert (Path("train.py").read_text() == text) == bool(command)


@pytest.mark.parametrize(
    ("text", "name", "reason"),
    [
        ("a, b = DataLoader(x), DataLoader(y)\n", "train.py", "just one call"),
        ("DataLoader(*given)\n", "train.py", "unpacked"),
        ("DataLoader(x)\n", "../library.py", "outside"),
    ],
)
def test_no_patch_where_no_edit_is_safe(project, text, name, reason):
    assert reason in advise(text, {"num_workers": 4}, name=name).no_patch_because
    assert Path(name).read_text() == text


def test_the_shown_diff_masks_what_the_patch_must_keep(project):
    advice = advise("DataLoader(Data(token='hunter2222'))\n", {"num_workers": 4})
    assert "hunter2222" not in advice.diff and "hunter2222" in Path("train.py").read_text()


@pytest.mark.parametrize(
    ("text", "own", "wanted"),
    [
        ("DataLoader(d, num_workers=a.jobs, persistent_workers=a.jobs > 0)\n", 0, 2),
        ("DataLoader(d, num_workers=a.jobs)\nother = L(num_workers=a.jobs, persistent_workers=True)\n", 2, 0),
    ],
)
def test_a_flag_that_would_switch_other_things_is_left_alone(project, text, own, wanted):
    advice = advise(
        f"p.add_argument('--jobs', default={own})\n{text}", {"num_workers": wanted}, own={"num_workers": own}
    )
    assert advice.command is None and f"(d, num_workers={wanted}" in Path("train.py").read_text()
