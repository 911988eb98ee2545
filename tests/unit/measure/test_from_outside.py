"""From the stacks that `attach` samples to its figures, on made-up jobs."""

from collections import Counter
from types import SimpleNamespace

import pytest

from loaderdoctor import rules
from loaderdoctor.measure.recording import Frame, Stack
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.real_job.glimpses import Followed
from loaderdoctor.real_job.ranks import ranks_among
from loaderdoctor.real_job.reading import Reading, with_the_lost
from loaderdoctor.real_job.watching import WatchedRank
from loaderdoctor.record.history import FromOutside
from loaderdoctor.record.result import Machine, Rank, Result
from loaderdoctor.report import pages

MAIN, OTHER, WORKER, SECONDS = 10, 11, 20, 10
LIBRARY = "/env/lib/python3.11/site-packages"
SCRIPT, THREAD = Frame("train.py", 1, "<module>"), Frame(f"{LIBRARY}/threading.py", 1, "_bootstrap")
JOIN, QUEUE = Frame(f"{LIBRARY}/threading.py", 2, "join"), Frame(f"{LIBRARY}/queue.py", 1, "get")
BACKWARD = Frame(f"{LIBRARY}/torch/autograd/__init__.py", 1, "backward")
STEP, GET_BATCH = Frame("train.py", 5, "train"), Frame("train.py", 7, "get_batch")
FETCH = (
    Frame(f"{LIBRARY}/torch/utils/data/dataloader.py", 1, "__next__"),
    Frame(f"{LIBRARY}/torch/utils/data/_utils/fetch.py", 1, "fetch"),
    Frame("train.py", 3, "__getitem__"),
)


def followed(pid, cpus, states=()):
    threads = {thread: [(0, 0), (share * SECONDS, 0)] for thread, share in cpus.items()}
    return Followed(SimpleNamespace(pid=pid), threads, states=Counter(dict(states)))


def reading(stacks, cpus):
    """Each stack is a thread, its frames, and its share of the 400 samples."""
    sampled = [(thread, Stack(MAIN, frames, round(400 * share))) for thread, frames, share in stacks]
    return Reading(WatchedRank(followed(MAIN, cpus), stacks=sampled), SECONDS, lambda *_: "")


@pytest.mark.parametrize(("waits_in", "step"), [(JOIN, STEP), (JOIN, BACKWARD), (QUEUE, BACKWARD)])
def test_a_loop_in_another_thread_is_the_one_that_is_timed(waits_in, step):
    stacks = [(MAIN, (SCRIPT, waits_in), 1), (OTHER, (THREAD, *FETCH), 0.3), (OTHER, (THREAD, step), 0.7)]
    assert reading(stacks, {MAIN: 0, OTHER: 1}).baseline().wait_share == pytest.approx(0.3)


@pytest.mark.parametrize("number", [OTHER, 0x7F00], ids=["by the kernel's number", "by an address"])
@pytest.mark.parametrize("cpu", [0, 1])
def test_a_thread_that_fetches_ahead_is_blocked_only_if_it_uses_no_cpu(number, cpu):
    stacks = [(MAIN, (SCRIPT, QUEUE), 0.6), (MAIN, (SCRIPT, STEP), 0.4), (number, (THREAD, *FETCH), 1)]
    baseline = reading(stacks, {MAIN: 0.05, OTHER: cpu}).baseline()
    assert (baseline.wait_share, baseline.read.cpu, baseline.read.blocked) == pytest.approx(
        (0.6, cpu, 1 - cpu)
    )


def test_a_wait_for_a_queue_is_not_taken_for_slow_storage():
    seen = reading([(MAIN, (SCRIPT, QUEUE), 0.6), (MAIN, (SCRIPT, STEP), 0.4)], {MAIN: 0.05})
    assert (seen.fed_by, seen.baseline().read.wall) == ("queue", 0)


def test_a_loop_with_no_loader_gets_its_slowest_line_outside_the_model():
    seen = reading([(MAIN, (SCRIPT, GET_BATCH), 0.4), (MAIN, (SCRIPT, STEP, BACKWARD), 0.6)], {MAIN: 1})
    assert seen.fed_by is None
    assert [(one.location.line, one.share) for one in seen.outside_the_model()] == [(GET_BATCH.line, 0.4)]


@pytest.mark.parametrize(("main_cpu", "is_known"), [(0.1, True), (0, False)])
def test_without_stacks_a_main_thread_that_never_runs_tells_nothing(main_cpu, is_known):
    trainer = followed(MAIN, {MAIN: main_cpu, OTHER: 0.5}, {"futex": 400})
    rank = WatchedRank(trainer, {WORKER: followed(WORKER, {WORKER: 1})}, [[WORKER]])
    assert Reading(rank, SECONDS, lambda *_: "").knows_the_wait == is_known


def test_samples_that_busy_python_loses_are_not_given_to_a_sleep():
    seen = Counter({"asleep": 40, **dict.fromkeys(range(20), 2)})
    whole = with_the_lost(seen, expected=600, running=0.93)
    assert whole["asleep"] / whole.total() < 0.12
    assert with_the_lost(seen, expected=600, running=0.1) == seen


def test_the_report_gives_no_figure_for_a_batch_or_a_setting_that_was_not_seen():
    seen = reading([(MAIN, (SCRIPT, *FETCH), 0.6), (MAIN, (SCRIPT, STEP), 0.4)], {MAIN: 1})
    result = Result(kind="attach", verdict="input-bound", loaders=[seen.loader()], baseline=seen.baseline())
    result.from_outside = FromOutside(pid=MAIN, seconds=SECONDS, wait_from="stacks")
    result.baseline.per_rank = [Rank(rank=0, wait_share=0.6, seconds_per_batch=1, fetch_seconds=0.6)]
    page = pages.markdown_report(result)
    assert "| Reading samples | 600 ms |" in page and "| 0 | 60% | 600 ms |" in page
    assert not [words for words in ("A batch", "batcheses", "projected", "fork", "- \n") if words in page]


def test_a_wait_for_spawned_workers_is_their_start_and_one_sample_names_no_line():
    collating = Stack(WORKER, (SCRIPT, FETCH[1], Frame(f"{LIBRARY}/collate.py", 1, "default_collate")), 1)
    loop = [Stack(MAIN, (SCRIPT, FETCH[0]), 240), Stack(MAIN, (SCRIPT, STEP), 160)]
    worker = followed(WORKER, {WORKER: 0.02}, {"poll": 150, "running": 5})
    worker.is_new, worker.start_method, worker.starting = True, "spawn", 5.8
    alive, stacks = [[]] * 12 + [[WORKER]] * 8, [(one.pid, one) for one in (*loop, collating)]
    seen = Reading(
        WatchedRank(followed(MAIN, {MAIN: 0.1}), {WORKER: worker}, alive, stacks), SECONDS, lambda *_: ""
    )
    result = Result(verdict="input-bound", loaders=[seen.loader()], baseline=seen.baseline())
    (finding,) = rules.find(result)
    assert finding.id == "worker-restart" and "by spawn and stopping took 5.8 s" in finding.detail


@pytest.mark.parametrize(("waiting", "verdict"), [(44, "compute-bound"), (80, "input-bound")])
def test_taking_batches_from_idle_workers_counts_only_beyond_the_noise_of_sampling(waiting, verdict):
    loop = [Stack(MAIN, (SCRIPT, FETCH[0]), waiting), Stack(MAIN, (SCRIPT, STEP), 400 - waiting)]
    workers = {WORKER: followed(WORKER, {WORKER: 0.02}, {"poll": 390, "running": 10})}
    rank = WatchedRank(followed(MAIN, {MAIN: 0.1}), workers, [[WORKER]], [(MAIN, one) for one in loop])
    seen = Reading(rank, SECONDS, lambda *_: "")
    assert Model(Machine(), seen.loader(), seen.baseline()).verdict == verdict


@pytest.mark.parametrize(
    ("thread", "states", "worker", "verdict"),
    [
        ("pt_data_pin", {"futex": 240}, "other", "input-bound"),
        ("pt_data_pin", {"backward": 240}, "other", "compute-bound"),
        ("pt_data_pin", {"overlapped": 240}, "other", "inconclusive"),
        ("pt_data_pin", {"futex": 240}, "poll", "inconclusive"),
        ("pt_data_pin", {"futex": 240}, "poll on a socket", "input-bound"),
        ("python", {"futex": 240}, "other", "inconclusive"),
        ("python", {"overlapped": 240}, "other", "compute-bound"),
    ],
)
def test_without_stacks_a_sleep_is_a_wait_only_if_nothing_else_explains_it(thread, states, worker, verdict):
    trainer = followed(MAIN, {MAIN: 0.4, OTHER: 0}, {"running": 160, **states})
    fetching = followed(WORKER, {WORKER: 0.01}, {worker.split()[0]: 400})
    trainer.names[OTHER], fetching.has_connections = thread, "socket" in worker
    seen = Reading(WatchedRank(trainer, {WORKER: fetching}, [[WORKER]]), SECONDS, lambda *_: "")
    assert Model(Machine(), seen.loader(), seen.baseline()).verdict == verdict


FORKED = (SCRIPT, Frame(f"{LIBRARY}/multiprocessing/process.py", 1, "_bootstrap"))
POOL, MANAGER = (Frame(f"{LIBRARY}/multiprocessing/{name}.py", 1, "run") for name in ("pool", "managers"))
JOINS = Frame(f"{LIBRARY}/multiprocessing/connection.py", 1, "wait")


@pytest.mark.parametrize(
    ("parent", "children", "chosen"),
    [
        ((JOINS,), [(MANAGER,), (STEP, BACKWARD), (STEP,)], [2, 3]),
        ((JOINS,), [(MANAGER,), (STEP,), (STEP,)], [2, 3]),
        ((POOL,), [(POOL, STEP, BACKWARD), (POOL,)], [1]),
        ((POOL,), [(POOL, GET_BATCH), (POOL,)], [0]),
        ((STEP, BACKWARD), [(GET_BATCH, *FETCH)], [0]),
        ((STEP, JOIN), [(MANAGER,)], [0]),
    ],
    ids=["ranks", "stuck ranks", "a loop in a pool", "a pool that loads", "a producer", "stuck alone"],
)
def test_the_ranks_are_the_processes_that_train(parent, children, chosen):
    watched = [
        WatchedRank(
            followed(pid, {pid: 0}), stacks=[(pid, Stack(pid, frames, 400))], ancestors=(0,) if pid else ()
        )
        for pid, frames in enumerate([(SCRIPT, *parent), *((*FORKED, *child) for child in children)])
    ]
    assert [rank.trainer.process.pid for rank in ranks_among(watched, SECONDS)] == chosen
