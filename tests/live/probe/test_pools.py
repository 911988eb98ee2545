"""Real pools. These scripts import no torch, so they start quickly."""

import subprocess
import sys

import pytest

from loaderdoctor.probe.protocol.plan import APPLY, Plan
from loaderdoctor.system.environment import probed_environment
from tests.live.lab import Lab

pytestmark = pytest.mark.preload("numpy.random")

SCRIPT = """
import functools, itertools, multiprocessing, random, sys, time
import numpy as np
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed, wait
from multiprocessing.pool import ThreadPool
{top}
def task(n, *more):
    {task}
if __name__ == "__main__":
    with {pool} as pool:
        for step in range({steps}):
            {step}
"""
PROCESSES, THREADS, CLASSIC = "ProcessPoolExecutor(2)", "ThreadPoolExecutor(2)", "multiprocessing.Pool(2)"
SUBMIT = "pool.submit(task, step).result()"
INLINE = {"executor": "inline"}


def write(project, pool=PROCESSES, step=SUBMIT, task="return n", top="", steps=10**9):
    project.write(SCRIPT.format(pool=pool, step=step, task=task, top=top, steps=steps), torch=False)


def lab(project, *args, looks=True, **parts):
    write(project, *args, **parts)
    return Lab(project, looks=looks)


@pytest.mark.parametrize(
    ("pool", "step"),
    [
        (PROCESSES, SUBMIT),
        (PROCESSES, "list(pool.map(task, range(4), chunksize=2))"),
        (THREADS, "[f.result() for f in as_completed([pool.submit(task, n) for n in range(4)])]"),
        (THREADS, "wait([pool.submit(task, n) for n in range(4)])"),
        (CLASSIC, "pool.map(task, range(4))"),
        (CLASSIC, "pool.starmap_async(task, [(1, 2), (3, 4)]).get()"),
        (CLASSIC, "for n in pool.imap(task, range(10**4)): pass"),
        ("ThreadPool(2)", "pool.apply_async(task, (step,)).get()"),
        ("ThreadPool(2)", "list(pool.imap_unordered(task, range(4), 2))"),
    ],
)
def test_each_way_to_use_a_pool_is_measured_and_swept(project, pool, step):
    found = lab(project, pool, step, task="time.sleep(0.01); return bytes(5000)")
    costs = found.loader.tasks
    assert (found.loader.dataset, found.loader.iterated_at.line) == ("task", project.line_of(step))
    assert costs.own_seconds >= 0.01 and costs.queue_seconds > 0 and found.result.verdict == "input-bound"
    if found.loader.settings["executor"] == "process":
        assert costs.result_bytes >= 5000 and costs.argument_seconds > 0 and costs.result_seconds > 0
    for changes in (
        INLINE,
        {"executor": "thread", "num_workers": 3},
        {"executor": "process", "num_workers": 3},
    ):
        row = found.trial(**changes)
        assert row.status == "ok", row.reason
        assert row.seconds_per_batch >= 0.009 / max(1, row.settings["num_workers"])
    assert found.check(**INLINE).verdict == "identical"


def test_start_method_and_worker_threads_take_effect(project):
    for pool in (PROCESSES, CLASSIC):
        found = lab(project, pool, "list(pool.map(task, range(4)))")
        assert found.trial(start_method="spawn", worker_threads=1).status == "ok"
    assert (
        found.edit(start_method="spawn").code == 'multiprocessing.get_context("spawn").Pool(..., processes=2)'
    )


@pytest.mark.preload("torch")
def test_torchs_own_pool(project):
    found = lab(
        project,
        "torch.multiprocessing.Pool(2)",
        "pool.map(task, range(4))",
        "return torch.ones(n)",
        "import torch",
    )
    assert found.trial(**INLINE).status == "ok" and "InlinePool" in found.edit(**INLINE).code


BEHAVIOUR = """
    import multiprocessing, threading
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed, wait
    from multiprocessing.pool import ThreadPool
    def set_up(value):
        global offset
        offset = value
    def task(n, count=0): return 12 // n + offset + count
    def attempt(call):
        try: print(call())
        except Exception as error: print(type(error).__name__)
    def where():
        return bool(multiprocessing.parent_process()), threading.current_thread().name == "MainThread"
    pool = {pool}(2, initializer=set_up, initargs=(100,))
    if hasattr(pool, "submit"):
        print(pool.submit(where).result())
        attempt(lambda: pool.submit(task, 0).result())
        attempt(lambda: type(pool.submit(task, 0).exception()))
        attempt(lambda: list(pool.map(task, [1, 2, 3], [4, 5, 6], chunksize=2)))
        attempt(lambda: list(pool.map(task, [1, 0])))
        futures = [pool.submit(task, n, count=1) for n in (1, 2)]
        attempt(lambda: sorted(future.result() for future in as_completed(futures)))
        attempt(lambda: len(wait([pool.submit(task, 1)]).done))
        unread = pool.map(task, [4])
        pool.shutdown()
        attempt(lambda: pool.submit(task, 1))
    else:
        print(pool.apply(where))
        attempt(lambda: pool.apply(task, (0,)))
        attempt(lambda: pool.apply_async(task, (1,), {{"count": 1}}, callback=print).get())
        attempt(lambda: pool.apply_async(task, (0,), error_callback=lambda e: print("told")).wait())
        attempt(lambda: (pool.map(task, [1, 2, 3]), pool.starmap(task, [(1, 1)]), pool.map(task, [])))
        results = pool.imap(task, [1, 0, 2])
        for _ in range(4): attempt(lambda: results.next(5))
        unread = pool.imap(task, [4])
        pool.close(); pool.join()
        attempt(lambda: pool.apply(task, (1,)))
    print(list(unread))
"""
PLACES = {"process": "(True, True)", "thread": "(False, False)", "inline": "(False, True)"}


@pytest.mark.parametrize(
    "pool", ["ProcessPoolExecutor", "ThreadPoolExecutor", "multiprocessing.Pool", "ThreadPool"]
)
@pytest.mark.preload(None)  # its output is compared with that of a plain run
def test_initializers_errors_order_and_futures_behave_under_every_executor(project, pool):
    project.write(BEHAVIOUR.format(pool=pool), torch=False)

    def output(environment=None):
        return subprocess.check_output([sys.executable, "train.py"], text=True, env=environment).splitlines()

    plain, key = output(), Lab(project).loader.key
    assert (
        project.runner().run(Plan("diagnose", {}, window_seconds=60), 60, print).stdout.splitlines() == plain
    )
    for executor, place in PLACES.items():
        settings = {"executor": executor, "num_workers": 0 if executor == "inline" else 3}
        assert output(probed_environment(Plan(APPLY, settings, key))) == [place, *plain[1:]]


@pytest.mark.parametrize(
    ("parts", "changes", "reason"),
    [
        ({"task": "more[0].append(n)", "step": "pool.submit(task, 1, []).result()"}, INLINE, "its argument"),
        (
            {"top": "seen = []", "task": "seen.append(n)", "pool": THREADS},
            {"executor": "process"},
            "global seen",
        ),
        (
            {"top": "rate = [0]", "task": "return rate[0]", "step": f"rate[0] = step; {SUBMIT}"},
            INLINE,
            "changes rate",
        ),
        (
            {
                "top": "rate = [0]",
                "task": "return rate[0]",
                "step": f"{SUBMIT}\n            if step > 10**8: rate[0] = 1",
            },
            INLINE,
            "changes rate",
        ),
        ({"top": "turn = [0]", "task": "turn[0] += 1; return turn[0]"}, {"num_workers": 1}, "its own turn"),
        (
            {
                "top": "def seed(n): random.seed(n); return n",
                "step": f"{SUBMIT}\n            pool.submit(seed, 1)",
            },
            INLINE,
            "seeds",
        ),
        (
            {
                "top": "out = np.zeros((9000, 99))",
                "task": "out[n % 8999 + 1] += 1; return n",
                "pool": THREADS,
            },
            {"executor": "process"},
            "global out",
        ),
        ({"task": "pass"}, INLINE, "returns nothing"),
        (
            {
                "top": "class Options: rate = 0",
                "task": "return Options.rate",
                "step": f"Options.rate = step; {SUBMIT}",
            },
            INLINE,
            "Options.rate",
        ),
        (
            {
                "top": "import signal",
                "pool": "ProcessPoolExecutor(2, None, signal.signal, (2, signal.SIG_IGN))",
            },
            INLINE,
            "own signals",
        ),
        ({"task": "random.seed(n)"}, INLINE, "seeds a global generator"),
        ({"task": "return multiprocessing.parent_process() is None"}, INLINE, "other results"),
        (
            {
                "top": "np.random.seed(0)",
                "task": "time.sleep(0.01); return np.random.rand()",
                "pool": THREADS,
                "step": "list(pool.map(task, range(4)))",
            },
            {"executor": "process"},
            "repeat its draws",
        ),
        (
            {
                "top": "def open_file():\n    global file; file = 1\nfile = None",
                "pool": "ProcessPoolExecutor(2, initializer=open_file)",
            },
            {"executor": "thread"},
            "initializer sets globals",
        ),
    ],
)
def test_a_swap_that_could_change_results_is_unsafe(project, parts, changes, reason):
    assert reason in lab(project, looks=False, **parts).hazard(**changes)


@pytest.mark.parametrize("draw", ["np.random.rand()", "rng.random()", "np.random.default_rng().random()"])
def test_random_tasks_may_run_inline(project, draw):
    found = lab(
        project,
        looks=False,
        top="rng = np.random.default_rng(np.random.randint(9))",
        task=f"return n, {draw}",
    )
    assert found.check(**INLINE).verdict == ("identical" if "default_rng" in draw else "same-samples")


BIG = """
big = list(range(50_000))
class Store:
    def __init__(self): self.rows = big
    def read(self, n): return n
store = Store()
"""


@pytest.mark.parametrize(
    ("pool", "step", "name", "changes"),
    [
        (PROCESSES, "pool.submit(task, big).result()", "n", False),
        (PROCESSES, "big.append(1); pool.submit(task, big).result()", "n", True),
        (PROCESSES, "list(pool.map(store.read, range(4)))", "self", False),
        (CLASSIC, "pool.map(functools.partial(task, big), range(4))", "n", False),
        (CLASSIC, "pool.map(task, [(step, big)] * 4)", "n[1]", False),
    ],
)
def test_a_resent_argument_is_named_and_sized(project, pool, step, name, changes):
    evidence = lab(project, pool, step, task="pass", top=BIG).finding("resent-argument").evidence
    assert (evidence["argument"], evidence["changes_between_calls"]) == (name, changes)
    assert evidence["bytes"] == pytest.approx(150_000, rel=0.2) and evidence["times_sent"] > 8


def test_a_fresh_large_argument_is_not_resent(project):
    assert (
        lab(project, step="pool.submit(task, np.full(10**5, step)).result()").finding("resent-argument")
        is None
    )


def test_tiny_tasks_get_a_break_even_length_and_long_ones_no_finding(project):
    evidence = lab(project).finding("executor-overhead").evidence
    assert evidence["break_even_task_seconds"] > 5 * evidence["task_seconds"]
    long_tasks = lab(project, step="list(pool.map(task, range(2)))", task="time.sleep(0.1)")
    assert long_tasks.finding("executor-overhead") is None


def test_a_pool_that_is_built_for_each_step_is_charged_for_it(project):
    found = lab(project, "open(__file__)", "with multiprocessing.Pool(2) as own: own.map(task, range(2))")
    assert found.loader.tasks.waves >= 3 and found.baseline.epoch.startup > found.baseline.epoch.step


@pytest.mark.preload("torch")
def test_a_librarys_pool_and_a_pool_that_only_prepares_are_not_the_loop(project):
    project.write("""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor
        async def chores():
            for _ in range(20): await asyncio.to_thread(time.sleep, 0.02)
        asyncio.run(chores())
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(time.sleep, [0.02] * 100))
            def collate(batch): return list(pool.map(abs, batch))
            for batch in DataLoader(range(100), collate_fn=collate): time.sleep(0.01)
    """)
    loaders = Lab(project).result.loaders
    assert [(loader.kind, loader.tuned) for loader in loaders] == [("pool", False), ("loader", True)]


@pytest.mark.preload("torch")
def test_a_pool_that_decodes_for_a_loader_is_the_loop(project):
    project.write("""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(1) as pool:
            for names in DataLoader(range(10**5), batch_size=2): list(pool.map(time.sleep, [0.01, 0.01]))
    """)
    assert Lab(project).loader.kind == "pool"


def test_watch_times_any_iterable_and_is_nothing_outside_a_run(project):
    project.write(
        """
        import time, loaderdoctor
        def batches():
            while True: yield time.sleep(0.02)
        sized = loaderdoctor.watch([1, 2])
        assert len(sized) == 2 and sized.count(1) == 1 and next(loaderdoctor.watch(iter([3]))) == 3
        class Sized:
            def __iter__(self): return self
            def __next__(self): return 1
            def __len__(self): return 7
        assert len(loaderdoctor.watch(Sized())) == 7
        for batch in loaderdoctor.watch(batches()): pass
        """,
        torch=False,
    )
    result = project.measure("sweep", "train.py")
    assert (result["verdict"], result["script_starts"]) == ("input-bound", 1)
    assert result["findings"][0]["id"] == "io-wait" and "no settings" in result["no_recommendation_because"]
    import loaderdoctor

    assert loaderdoctor.watch(result) is result


def test_a_first_task_sent_ahead_of_the_loop_by_the_same_words_is_part_of_it(project):
    text = """
        import time
        from concurrent.futures import ProcessPoolExecutor
        with ProcessPoolExecutor(1, initializer=time.sleep, initargs=[0.2]) as pool:
            coming = pool.submit(abs, 1)
            while coming.result():
                coming = pool.submit(abs, 1)
    """
    project.write(text, torch=False)
    found = Lab(project, window=0.6)
    assert found.loader.iterated_at.line == project.line_of("while coming") + 1
    assert found.baseline.epoch.startup <= found.baseline.observed.total  # paid once, and not for each task


@pytest.mark.skipif(sys.version_info < (3, 11), reason="max_tasks_per_child came with Python 3.11")
def test_a_pool_that_replaces_its_processes_starts_by_spawn_and_is_never_forked(project):
    found = lab(project, "ProcessPoolExecutor(1, max_tasks_per_child=10**6)", looks=False)
    assert found.loader.settings["start_method"] == "spawn"
    row = found.trial(start_method="fork")
    assert row.status == "skipped" and "max_tasks_per_child" in row.reason
