"""From the records of `monitor` to findings, on made-up runs."""

import json
import random

import pytest

from loaderdoctor.config.options import config_of
from loaderdoctor.errors import UsageError
from loaderdoctor.job.merge import merge
from loaderdoctor.measure.history import find_rise
from loaderdoctor.probe.monitor.stretches import MOST_STRETCHES, Stretches, new_stretch
from loaderdoctor.probe.protocol.history import COUNTS
from loaderdoctor.real_job.records import bring_up_to_date
from loaderdoctor.record.result import Machine, Result
from loaderdoctor.report import pages

SETTINGS = {"executor": "inline", "num_workers": 0, "persistent_workers": False, "start_method": "fork"}
LOOP = {"dataset": "Rows", "samples": 99, "batch_size": 1, "length": 99, "stream": False, "trains": True}


def record(fetch=lambda _: 0.001, memory=lambda _: 10**8, seconds=60, rank=0, world_size=1):
    """Each second of a loop whose step takes 20 ms."""
    stretches = Stretches()
    for second in range(seconds):
        piece, each = new_stretch(second), fetch(second)
        batches = 1 / (0.02 + each)
        counts = {
            **dict.fromkeys(COUNTS, 0),
            "batches": batches,
            "wait": each * batches,
            "step": 0.02 * batches,
        }
        piece["loops"]["train"] = {**counts, "fetches": 5, "wall": 5 * each, "cpu": 0, "queued": 0}
        line = 9 if each > 0.01 else 4
        piece["stacks"] = {f"train {stretches.number_of([('data.py', line, 'read')])}": 5 * each}
        piece.update(seconds=1, memory=memory(second), passes={"train": int(second % 20 == 0)})
        stretches.add(piece)
    loops = {"train": {**LOOP, "settings": SETTINGS, "iterated_at": None, "is_wait_hidden": False}}
    own = {"pid": rank, "rank": rank, "world_size": world_size, "has_ended": True, "open_files_limit": 1024}
    return {
        **own,
        "is_on_cuda": False,
        "faults": [],
        "loops": loops,
        "stacks": stretches.stacks,
        "stretches": stretches.all,
    }


def result_of(*records):
    result = Result(kind="monitor", verdict="inconclusive", machine=Machine(memory_available=10**9))
    bring_up_to_date(result, json.loads(json.dumps(records)), False)
    return result


def test_a_slowdown_gets_its_time_and_its_line_and_the_report_draws_it():
    result = result_of(record(lambda second: 0.05 if 30 <= second < 45 else 0.001))
    first = result.findings[0]
    assert (first.id, first.location.line, first.evidence["began_seconds"]) == ("slows-over-time", 9, 30)
    assert "was over after 45" in first.detail
    assert first.saves_share == pytest.approx(15 / 60 * (1 - 0.021 / 0.07), abs=0.01)
    assert "The wait over time" in pages.html_report(result) and "## Over time" in pages.markdown_report(
        result
    )


def test_a_long_runs_record_stays_level_and_loses_no_batch():
    short, long = record(seconds=MOST_STRETCHES), record(seconds=3000)
    assert len(long["stretches"]) <= MOST_STRETCHES and len(json.dumps(long)) < 1.2 * len(json.dumps(short))
    assert result_of(long).baseline.batches_seen == round(3000 / 0.021)


def test_noise_and_a_warm_up_are_no_slowdown():
    for seed in range(60):
        draw = random.Random(seed)
        values = [draw.lognormvariate(0, 0.15) * (5 if place < 2 else 1) for place in range(40)]
        assert find_rise(values) is None


@pytest.mark.parametrize(
    ("memory", "found"),
    [
        (lambda second: 10**8 + second * 10**7, ["memory-growth"]),
        (lambda second: 10**8 + max(0, second - 35) * 10**7, ["memory-growth"]),
        (lambda second: 10**8 + min(second, 20) * 3 * 10**7, []),
        (lambda second: 10**8 + second % 20 * 3 * 10**7, []),
    ],
)
def test_only_memory_that_goes_on_growing_is_named(memory, found):
    assert [one.id for one in result_of(record(memory=memory)).findings] == found


def test_the_records_of_two_machines_name_the_slow_rank():
    fetches = {0: 0.001, 1: 0.001, 2: 0.001, 3: 0.03}
    records = [record(lambda _, each=each: each, rank=rank, world_size=4) for rank, each in fetches.items()]
    merged = merge({"a": result_of(*records[:2]), "b": result_of(*records[2:])})
    assert (
        merged.findings[0].summary.startswith("Rank 3 loads slowly") and merged.findings[0].location.line == 9
    )


def test_a_job_with_no_loader_is_told_so():
    assert "No DataLoader has given this job a batch." in pages.markdown_report(result_of())


@pytest.mark.parametrize("typed", ["40ms", "40 MS", "0.04", ".04s", 0.04])
def test_a_step_can_be_typed_as_people_do(typed):
    assert config_of({"step": typed}).step == pytest.approx(0.04)


@pytest.mark.parametrize(
    ("typed", "said"), [("40", "40ms or 40s"), ("0,04", "such as 40ms"), ("0ms", "greater")]
)
def test_an_unclear_step_is_refused(typed, said):
    with pytest.raises(UsageError, match=said):
        config_of({"step": typed})


def test_memory_that_grows_in_a_rank_that_does_not_wait_is_named_on_any_machine():
    leaking = record(memory=lambda second: 10**8 + second * 10**7, world_size=2)
    waiting = record(lambda _: 0.002, rank=1, world_size=2)
    for result in (result_of(leaking, waiting), merge({"a": result_of(leaking), "b": result_of(waiting)})):
        (finding,) = (one for one in result.findings if one.id == "memory-growth")
        assert finding.summary.endswith("in rank 0")


def test_the_report_gives_no_figure_for_what_monitor_does_not_measure():
    page = pages.markdown_report(result_of(record()))
    assert "| Reading and collating | 1.0 ms |" in page
    assert not [name for name in ("| Collating", "Threads queueing") if name in page]


def changed(change, **options):
    """The record, after `change(second, stretch, its counts)`."""
    found = record(**options)
    for second, stretch in enumerate(found["stretches"]):
        change(second, stretch, stretch["loops"]["train"])
    return found


@pytest.mark.parametrize(
    ("until", "queued", "expected"),
    [(60, 0, ("warning", False)), (45, 0, ("note", False)), (60, 0.5, ("warning", True))],
)
def test_a_slower_step_is_put_down_to_the_cpus_where_it_queued_for_them(until, queued, expected):
    def slow_down(second, stretch, counts):
        if 30 <= second < until:
            counts["batches"], stretch["queued"] = counts["batches"] / 2, queued

    (finding,) = result_of(changed(slow_down)).findings
    assert (finding.severity, "queueing for a CPU" in finding.detail) == expected


def test_a_few_slow_steps_are_no_slowdown():
    def few_steps(second, _, counts):
        counts["batches"] = 0.4 if second < 30 else 0.2

    assert result_of(changed(few_steps)).findings == []


@pytest.mark.parametrize(("first_fetch", "found"), [(0.001, ["worker-restart"]), (5, [])])
def test_the_wait_for_new_workers_is_start_up_unless_their_first_fetch_took_it(first_fetch, found):
    def restart(second, _, counts):
        if second % 20 == 0:
            counts.update(startup=5, starts=1, first_fetches=1, first_wall=first_fetch)

    restarting = changed(restart)
    restarting["loops"]["train"]["settings"] = {**SETTINGS, "executor": "process", "num_workers": 1}
    assert [one.id for one in result_of(restarting).findings] == found


def test_memory_that_would_run_out_within_a_day_is_a_warning():
    (finding,) = result_of(record(memory=lambda second: 10**8 + second * 4 * 10**6)).findings
    assert finding.severity == "warning" and "loaderdoctor profile" in finding.fix


def test_a_leak_is_not_given_as_the_reason_for_a_wait():
    result = result_of(record(lambda _: 0.05, memory=lambda second: 10**8 + second * 10**7))
    assert "Beware: Memory grows" in pages.markdown_report(result)


@pytest.mark.parametrize("trains", [True, False], ids=["with backward passes", "with none in sight"])
def test_a_slowdown_is_found_across_epochs_of_changing_length(trains):
    def rename(second, stretch, counts):
        name = f"Rows:{second // 10}"
        stretch["loops"], stretch["passes"] = {name: counts}, {name: 1} if second % 10 == 0 else {}
        stretch["stacks"] = {key.replace("train", name): time for key, time in stretch["stacks"].items()}

    def fetch(second):
        return 0.05 if second >= 30 else 0.001

    growing, steady = changed(rename, fetch=fetch), result_of(record(fetch))
    loop = {**growing["loops"]["train"], "trains": trains, "is_beside": False}
    growing["loops"] = {f"Rows:{epoch}": loop for epoch in range(6)}
    result = result_of(growing)
    assert result.baseline.wait_share == pytest.approx(steady.baseline.wait_share)
    assert [one.batches_seen for one in result.loaders] == [steady.baseline.batches_seen]
    assert (result.findings[0].id, result.findings[0].location.line) == ("slows-over-time", 9)
