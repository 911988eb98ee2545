"""Each kind of patch is applied by git, and the patched script says what its loader then really does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from loaderdoctor.fix.patch import NoSafeEdit, write_fix
from loaderdoctor.record.base import Location
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.options import Option
from loaderdoctor.record.result import Baseline, Loader, Process, Result, TaskCosts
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
    before = Path(name).read_bytes()
    fix = write_fix(result, result.command, sys.executable, Candidate.as_it_is(loader).changed(changes))
    assert Path(name).read_bytes() == before
    if fix.patch:
        subprocess.run(["git", "apply"], input=fix.patch, check=True)
    return fix


def run(advice, name="train.py"):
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
    flag = Option(name="workers", value=0, flags=["-j", "--workers"], on=[], off=[], before=0)
    seen = run(advise(LOADER.format(before=before, arguments=arguments), changes, own=own, options=[flag]))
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
    ("text", "name", "reason"),
    [
        ("a, b = DataLoader(x), DataLoader(y)\n", "train.py", "just one call"),
        ("DataLoader(*given)\n", "train.py", "unpacked"),
        ("DataLoader(x)\n", "../library.py", "outside"),
    ],
)
def test_no_patch_where_no_edit_is_safe(project, text, name, reason):
    with pytest.raises(NoSafeEdit, match=reason):
        advise(text, {"num_workers": 4}, name=name)
    assert Path(name).read_text() == text


def test_a_patch_keeps_a_secret_only_in_a_line_that_git_needs(project):
    advise("DataLoader(Data(token='hunter2222'))\n", {"num_workers": 4})
    assert Path("train.py").read_text() == "DataLoader(Data(token='hunter2222'), num_workers=4)\n"
    advice = advise(
        "login(token='hunter2222')\na = 1\nDataLoader(Data())\nb = 2\nc = 3\n", {"num_workers": 4}
    )
    assert "hunter2222" not in advice.patch_text and "num_workers=4" in Path("train.py").read_text()


TO_INLINE = {"executor": "inline", "num_workers": 0}
EXECUTOR = "from concurrent.futures import ProcessPoolExecutor\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            EXECUTOR + "\n# why\nwith ProcessPoolExecutor(2) as pool:\n    # each\n    for n in range(3):\n"
            "        print(pool.submit(pow, n, 2).result())  # mine\n"
            "    print(list(pool.map(abs, [-1], chunksize=2)))\n",
            "\n# why\n# each\nfor n in range(3):\n    print(pow(n, 2))  # mine\n"
            "print(list(map(abs, [-1])))\n",
        ),
        (
            EXECUTOR + "def main():\n    pool = ProcessPoolExecutor()\n    ahead = pool.submit(int)\n"
            "    for n in range(3):\n"
            "        print(ahead.result())\n        ahead = pool.submit(abs, n)\n    pool.shutdown()\n"
            "main()\n",
            "def main():\n    ahead = int()\n    for n in range(3):\n        print(ahead)\n"
            "        ahead = abs(n)\nmain()\n",
        ),
        (
            EXECUTOR + "with ProcessPoolExecutor() as p:\n    all_ = [p.submit(abs, n) for n in (1, -2)]\n"
            "    print([one.result() for one in all_])\n",
            "all_ = [abs(n) for n in (1, -2)]\nprint([one for one in all_])\n",
        ),
        (
            "import os, multiprocessing as mp\n# big\np = mp.Pool(2)\n"
            "print(p.map(abs, [-1], 4), p.apply(pow, (2, 3)))\n"
            "print(p.starmap(pow, [(2, 2)]), p.apply_async(abs, [-3]).get())\np.close()\np.join()\n",
            "import itertools\nimport os\n# big\nprint(list(map(abs, [-1])), pow(2, 3))\n"
            "print(list(itertools.starmap(pow, [(2, 2)])), abs(*[-3]))\n",
        ),
    ],
    ids=["with", "one ahead", "a list of futures", "multiprocessing"],
)
def test_a_simple_pool_becomes_plain_calls(project, before, after):
    Path("plain.py").write_text(before)
    fix = advise(before, TO_INLINE, call="Pool" if "mp." in before else "ProcessPoolExecutor", kind="pool")
    assert (Path("train.py").read_text(), fix.caveats) == (after, [])
    assert len({subprocess.check_output([sys.executable, name]) for name in ("plain.py", "train.py")}) == 1


@pytest.mark.parametrize(
    "use", ["pool.map(print, [1])", "print(pool.submit(abs, 1).done())", "print(type(pool))"]
)
def test_any_other_pool_gets_the_stand_in_and_says_so(project, use):
    text = f"{EXECUTOR}with ProcessPoolExecutor() as pool:\n    {use}\n"
    fix = advise(text, TO_INLINE, call="ProcessPoolExecutor", kind="pool")
    assert (
        Path("train.py").read_text().startswith("from loaderdoctor.inline import InlineExecutor\nwith Inline")
    )
    assert fix.caveats == ["The patch imports loaderdoctor. Install it where the script runs."]


def test_a_pools_timeout_is_named_when_it_goes(project):
    text = f"{EXECUTOR}pool = ProcessPoolExecutor()\npool.submit(abs, 1).result(5)\n"
    (said,) = advise(text, TO_INLINE, call="ProcessPoolExecutor", kind="pool").caveats
    assert "timeout at train.py:3 no longer applies" in said


def test_rays_references_are_fetched_and_its_retries_and_timeouts_named(project):
    text = "import ray\n@ray.remote(max_retries=5)\ndef Data(a, b, c): ...\n"
    text += "refs = [Data.remote(t, n, c=u) for n in m]  # loop\nray.get(refs, timeout=3)\n"
    tasks = TaskCosts(references={"0": True, "c": True})
    timeout, retries = advise(text, TO_INLINE, call="Ray", kind="ray", tasks=tasks).caveats
    assert (
        Path("train.py")
        .read_text()
        .endswith("[Data(ray.get(t), n, c=ray.get(u)) for n in m]  # loop\nrefs\n")
    )
    assert "train.py:5" in timeout and "max_retries=5" in retries
    with pytest.raises(NoSafeEdit, match="in some calls"):
        advise(text, TO_INLINE, call="Ray", kind="ray", tasks=TaskCosts(references={"0": False}))


def test_an_argument_is_stored_once_unless_the_loop_may_change_it(project):
    text = "import ray\ndef Data(rows, n): ...\nfor n in m:\n    f.remote(table, len(table))  # loop\n"
    advise(text, {"send_once": ["rows"]}, call="Ray", kind="ray")
    stored = "table_ref = ray.put(table)\nfor n in m:\n    f.remote(table_ref, len(table))  # loop\n"
    assert Path("train.py").read_text().endswith(stored)
    with pytest.raises(NoSafeEdit, match="may change table"):
        advise(f"{text}    table.append(n)\n", {"send_once": ["rows"]}, call="Ray", kind="ray")
