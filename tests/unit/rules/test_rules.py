"""Each finding on a sick result, and its silence on a look-alike."""

from pathlib import Path

import pytest

from loaderdoctor import rules
from loaderdoctor.measure.inside.lines import stacks_by_part
from loaderdoctor.measure.recording import Frame, Recording, Stack
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.base import Location
from loaderdoctor.record.inside import DeviceLine, HotLine, Inside, RepeatedGenerator, TransformStep
from loaderdoctor.record.result import Duplicates, Failure, Narrowing, PickleSize, Rank, Result, TaskCosts
from tests.unit.simulation import Script, sweep

FAULTS = Path(__file__).parents[3] / "benchmarks" / "faults"
TWO = {"num_workers": 2}
SPAWNED = {"num_workers": 2, "start_method": "spawn"}
BIG = PickleSize(copied=3 * 10**8, shared=0, parts=[{"path": "Data.table", "copied": 3 * 10**8, "shared": 0}])
TABLE = {"name": "table", "largest_part": "table", "size": 10**6, "times_sent": 99, "changes": False}


def profiled(**script):
    return sweep(Script(**script), kind="profile")


def with_pickle(result, pickle):
    result.tuned_loader.pickle = pickle
    return result


def masked(queued, launch=(0, 1)):
    result = profiled(cpu=0.05, own=TWO)
    result.machine.cpu_mask = list(launch)
    result.baseline.read.queued = queued
    result.baseline.narrowings = [Narrowing(mask=[0], by="import torch", variables={"OMP_PROC_BIND": "true"})]
    for worker in result.baseline.workers:
        worker.mask, worker.cpu = [0], 0.5
    return result


def throttled(share):
    result = profiled(cpu=0.05, own=TWO)
    result.machine.cpu_quota, result.baseline.throttled_share = 1.0, share
    return result


def with_blas(cpu):
    result = profiled(cpu=0.05, own=TWO)
    for worker in result.baseline.workers:
        worker.pools, worker.native_threads = {"OpenBLAS": 2}, 1
        worker.queued, worker.native_cpu, worker.native_queued = 0.5, cpu, cpu
    return result


def repeating(duplicates):
    result = profiled(cpu=0.001, own=TWO)
    result.baseline.duplicates = duplicates
    return result


def pooled(task, resent=(), executor="process", **script):
    result = profiled(
        **{"cpu": task, "step": 0.001, "hand_over": 0.003, **script}, own={"executor": executor, **TWO}
    )
    result.tuned_loader.kind = "pool"
    result.tuned_loader.tasks = TaskCosts(
        own_seconds=task, step_seconds=0.001, argument_seconds=0.002, resent=resent
    )
    return result


def ranked(slow_wait, slow_fetch):
    result = profiled(cpu=0.05, own=TWO)
    figures = [(0.02, 0.01), (slow_wait, slow_fetch)]
    result.baseline.per_rank = [
        Rank(rank=rank, wait_share=wait, seconds_per_batch=0.03, fetch_seconds=fetch)
        for rank, (wait, fetch) in enumerate(figures)
    ]
    return result


def threaded(cpu, blocked):
    result = pooled(cpu, executor="thread", blocked=blocked, hand_over=0)
    read = result.baseline.read
    read.blocked, read.queued = read.blocked + read.queued, 0  # waiting for the lock is not queueing
    return result


def on_gpu(source, **measured):
    result = profiled(cpu=0.01, step=0.02)
    baseline, place = result.baseline, {"file": "train.py", "line": 9, "source": source}
    baseline.clock, baseline.batch_devices, baseline.batch_bytes = "cuda", ["cpu"], 10**8
    baseline.inside.hot_lines = [HotLine(part="step", share=0.8, location=place)]
    for name, seconds in measured.items():
        setattr(baseline.inside, name, [DeviceLine(location=place, seconds=seconds, steps=6)])
    return result


def failed(kind, output="", **facts):
    return Result(verdict="failed", failure=Failure(kind=kind, message="It ended.", output=output, **facts))


CASES = {
    "too-few-workers": (lambda: profiled(cpu=0.05), lambda: profiled(cpu=0.05, own=TWO)),
    "too-many-workers": (
        lambda: profiled(cpu=0.0001, step=0.001, hand_over=0.002, own={"num_workers": 8}),
        lambda: profiled(cpu=0.001, step=0.05, own={"num_workers": 8}),
    ),
    "io-wait": (lambda: profiled(blocked=0.05), lambda: profiled(cpu=0.05, own={"num_workers": 8})),
    "worker-restart": (lambda: profiled(epochs=3, own=SPAWNED), lambda: profiled(epochs=3, own=TWO)),
    "large-dataset-pickle": (
        lambda: with_pickle(profiled(own=SPAWNED), BIG),
        lambda: with_pickle(profiled(own=TWO), BIG),
    ),
    "affinity-cap": (lambda: masked(0.05), lambda: masked(0)),
    "cpu-quota": (lambda: throttled(0.6), lambda: throttled(0)),
    "thread-oversubscription": (lambda: with_blas(0.5), lambda: with_blas(0)),
    "duplicate-samples": (
        lambda: repeating(Duplicates(copies=2, compared=32, asks_for_worker=False)),
        lambda: repeating(None),
    ),
    "executor-overhead": (lambda: pooled(0.0001), lambda: pooled(0.05)),
    "resent-argument": (lambda: pooled(0.0001, [TABLE]), lambda: pooled(0.0001)),
    "gil-bound": (lambda: threaded(0.02, 0), lambda: threaded(0.002, 0.05)),
    "rank-imbalance": (lambda: ranked(0.6, 0.05), lambda: ranked(0.6, 0.01)),
    "host-sync": (
        lambda: on_gpu("log(loss)", device_waits=0.015),
        lambda: on_gpu("total += x.float().item()"),
    ),
    "pageable-transfer": (
        lambda: on_gpu("move(x)", pageable_copies=0.01),
        lambda: on_gpu("x = x.to(device)", pageable_copies=1e-4),
    ),
    "loop-hang": (lambda: failed("hang", hang={"seconds": 60, "in_loader": False}), lambda: failed("hang")),
    "uneven-ranks": (lambda: failed("hang", uneven={"batches": {"0": 3, "1": 2}}), lambda: failed("hang")),
    "worker-hang": (lambda: failed("hang"), lambda: failed("budget")),
    "worker-crash": (
        lambda: failed("crash", "RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error. "),
        lambda: failed("crash", "ValueError: shapes differ"),
    ),
}


def alarms(result):
    return [finding.id for finding in rules.find(result) if finding.severity != "note"]


@pytest.mark.parametrize("finding", CASES)
def test_a_finding_leads_when_its_fault_is_there_and_is_silent_otherwise(finding):
    sick, healthy = CASES[finding]
    assert finding in alarms(sick())[:2]
    assert finding not in alarms(healthy())


def test_every_finding_has_a_sick_script_and_a_healthy_one():
    scripts = {file.stem.replace("_", "-"): file.read_text() for file in FAULTS.glob("*.py")}
    assert {name for name, text in scripts.items() if "SICK = [" in text and "HEALTHY = [" in text} == set(
        rules.EXPLANATIONS
    )


def test_a_symptom_becomes_a_note_that_names_its_cause():
    result = with_pickle(profiled(epochs=3, own=SPAWNED), BIG)
    restart = next(finding for finding in rules.find(result) if finding.id == "worker-restart")
    assert (restart.severity, restart.follows_from) == ("note", "large-dataset-pickle")


def test_persistent_workers_that_no_trial_checked_are_not_advised_as_safe():
    result = profiled(epochs=3, own=SPAWNED)
    result.trials *= 2
    restart = next(finding for finding in rules.find(result) if finding.id == "worker-restart")
    assert restart.fix.endswith("that has not been checked.")


def test_a_loop_that_loading_does_not_slow_gets_no_speed_warning_but_its_wrong_data():
    result = profiled(cpu=0.001, step=0.1, own=TWO)
    result.machine.cpu_quota, result.baseline.throttled_share = 1.0, 0.9
    result.baseline.inside.generators = [RepeatedGenerator(path="Data.rng", across="workers")]
    assert alarms(result) == ["repeated-randomness"]


@pytest.mark.parametrize(
    ("source", "library", "cure"),
    [
        ("row = self.table.loc[key]", "pandas.core.indexing.__getitem__", ".to_numpy()"),
        ("hit = self.table.iloc[i]['a'] == labels[i]", "pandas.core.indexing.__getitem__", ".to_numpy()"),
        ("rows = self.table[self.table['user'] == self.users[i]]", "pandas.core.ops.new", "Group it once"),
        ("return table.loc[table.user.isin(users), 'x']", "pandas.core.series.isin", "Group it once"),
        ("rows = table[table.path.str.endswith(name)]", "pandas.core.strings.wrapper", "Group it once"),
        ("rows = table.query('user == @user')", "pandas.core.frame.query", "Group it once"),
        ("ids = self.encode(text)", "transformers.tokenization_utils_base.__call__", "Tokenise once"),
        ("with h5py.File(self.path) as file:", "h5py._hl.files.__init__", "Open it once"),
        (
            "image = image.convert('RGB')",
            "PIL.ImageFile.load",
            "500 x 400 are decoded only to become 32 x 32",
        ),
        ("return simulate(index)", "physics.step", "No known cure"),
    ],
)
def test_the_cure_follows_the_call_beneath_the_line(source, library, cure):
    result = profiled(cpu=0.05)
    result.baseline.inside = Inside(
        hot_lines=[
            HotLine(
                part="read",
                share=0.9,
                calls={library: 1},
                location={"file": "a.py", "line": 3, "source": source},
            )
        ],
        transforms=[
            TransformStep(path="steps[0]", name="Resize", share=0.01, takes=[500, 400], gives=[32, 32])
        ],
    )
    assert cure in rules.find(result)[0].fix
    result.baseline.inside.transforms[0].name = "RandomCrop"
    assert "smaller" not in rules.find(result)[0].fix


def test_what_cannot_be_pickled_is_a_note_while_fork_works():
    pickle = PickleSize(copied=0, shared=0, unpicklable=[{"path": "Data.lock", "reason": "TypeError"}])
    (finding,) = rules.find(with_pickle(profiled(cpu=0.001, own=TWO), pickle))
    assert (finding.id, finding.severity) == ("unpicklable", "note")
    assert "Data.lock" in finding.summary


def fixes(result):
    return {finding.id: finding.fix for finding in rules.find(result)}


def test_no_finding_advises_workers_that_changed_the_data():
    assert fixes(sweep(Script(blocked=0.08)))["io-wait"].startswith("Overlap the waits with more workers")
    result = sweep(Script(blocked=0.08, wrong_data_with={"executor": "process"}), executor=["process"])
    result.tuned_loader.stream = True
    assert "are unsafe here" in fixes(result)["io-wait"]
    assert "Do not add workers yet" in fixes(result)["too-few-workers"]
    assert "get_worker_info()" in fixes(result)["too-few-workers"]


def test_no_finding_advises_workers_for_a_stream_that_was_not_checked():
    result = profiled(blocked=0.08)
    result.tuned_loader.stream = True
    assert fixes(result).keys() == {"io-wait", "too-few-workers"}
    assert "safe only if the stream is sharded" in fixes(result)["io-wait"]
    assert fixes(result)["too-few-workers"].startswith("Run a sweep before you add workers")


def test_a_mask_names_what_set_it():
    result = masked(0.05)
    result.baseline.narrowings[0].location = Location(file="a.py", line=3)
    finding = rules.find(result)[0]
    assert "OMP_PROC_BIND=true" in finding.detail
    assert (finding.location.line, finding.evidence["mask_per_worker"]) == (3, [[0], [0]])
    assert finding.evidence["variables"] == {"OMP_PROC_BIND": "true"}
    assert rules.find(masked(0.05, launch=[0]))[0].evidence["narrowed_by"] == "the launcher"


@pytest.mark.parametrize(("fetch", "verdict"), [(0.001, "compute-bound"), (0.05, "input-bound")])
def test_stolen_time_excuses_slow_hand_over_but_not_starvation(fetch, verdict):
    result = profiled(cpu=fetch, step=0.04, hand_over=0.008, own={"num_workers": 1})
    assert result.verdict == "input-bound"
    result.baseline.stolen_share = 0.2
    assert Model.of(result).verdict == verdict


def test_a_pools_long_task_is_no_fault():
    result = pooled(0.05)
    result.baseline.inside.hot_lines = [HotLine(part="read", share=1, location={"file": "a.py", "line": 3})]
    assert [(finding.id, finding.severity) for finding in rules.find(result)] == [
        ("slow-sample-code", "note")
    ]


def test_starting_workers_is_no_part_of_the_step():
    loop, torch = (
        Frame("/project/train.py", 5, "main"),
        Frame("/site-packages/torch/utils/data/dataloader.py", 1, "__iter__"),
    )
    recording = Recording(sampled=[Stack(1, (loop, torch), 90), Stack(1, (loop,), 10)])
    assert list(stacks_by_part(recording, Loop("loop", "loader", 1, None))) == [("step", [loop], 10)]


def test_a_busy_machine_alone_does_not_show_that_workers_cost_too_much():
    result = CASES["too-many-workers"][0]()
    result.baseline.busy_share = 0.5
    assert "too-many-workers" not in alarms(result)
