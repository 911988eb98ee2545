"""The same samples on both sides, and the sources beside the tuned loop."""

from dataclasses import dataclass

import pytest

from loaderdoctor.config.budgets import Budgets
from loaderdoctor.config.options import Config
from loaderdoctor.gate import verdict
from loaderdoctor.gate.figures import FETCH, WAITING
from loaderdoctor.gate.preparation import PREPARING
from loaderdoctor.gate.rounds import Gate, Side
from loaderdoctor.measure.heads import heads_of
from loaderdoctor.measure.recording import Frame, Recording, Stack
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.marks import READING
from loaderdoctor.probe.protocol.plan import AUDIT, DIAGNOSE, Plan
from loaderdoctor.probe.watch.loops import KnownLoader, Loop, Pass
from loaderdoctor.probe.watch.settling import is_settled
from loaderdoctor.probe.watch.window import Window
from loaderdoctor.record.base import Location
from loaderdoctor.record.checks import Head, Prepared, Run
from loaderdoctor.record.inside import HotLine
from tests.unit.gate.test_gate import USUAL, WRONG, measured, outcomes, run_gate
from tests.unit.simulation import MAIN, Script, Silent, new_result, sweep


def in_rounds(result, others=None):
    for number, run in enumerate(result.runs):
        run.others = {key: one.model_copy() for key, one in (others or {}).items()}
        for one in (run, *run.others.values()):
            one.number = one.seed = number
    return result


def with_loaders(line=10, **loaders):
    """Each by its variable, with the figures that differ from the usual."""
    result, others = measured(), {}
    for name, figures in loaders.items():
        place = Location(file="train.py", line=line + len(others), source=f"{name} = DataLoader(data)")
        own = {"tuned": False, "loop_key": f"loop {place.line}", "created_at": place}
        own["trains"] = figures.get("feeds_steps", True)
        result.loaders.append(result.loaders[0].model_copy(update=own))
        others[own["loop_key"]] = Run(**{**USUAL, **figures})
    return in_rounds(result, others)


def test_a_pair_shares_a_seed_and_the_run_that_the_rules_read_has_none():
    old, new = Script(blocked=0.05, batches=20), Script(blocked=0.05, batches=20)
    result = run_gate(old, new)
    assert [plan.seed for plan in old.plans] == [plan.seed for plan in new.plans] == [0, 1, 2]
    assert [run.seed for run in result.runs] == [0, 1, 2]


def against(stored, script):
    side = Side("new", script, new_result(script, "profile"))
    Gate("it", Config(), Budgets(), Silent(), side, stored=stored, clock=lambda: script.now).run()
    return side.result


def test_a_check_repeats_its_baselines_seeds():
    stored, script = in_rounds(measured(cpu=0.002)), Script(cpu=0.0022, batches=20, noise=0.3)
    del stored.runs[3:]
    against(stored, script)
    assert [plan.seed for plan in script.plans[:5]] == [0, 1, 2, 1, 2]


def test_a_baseline_of_one_loop_is_met_by_runs_like_its_own():
    script = Script(cpu=0.002, batches=20)
    assert [run.others for run in against(measured(), script).runs] == [None] * 3
    assert not any(plan.seed or plan.may_cut or plan.is_thorough for plan in script.plans)


def drawing(costs, ratio=1):
    """Each seed draws samples of another cost, and they get dearer after the first 40."""
    result = in_rounds(measured())
    for run, scale in zip(result.runs, (1, 3, 0.5, 2, 0.7), strict=True):
        run.heads = [
            Head(samples=40 * count, cpu=cost * scale * ratio, blocked=0, batch_bytes=1e6 * cost * scale)
            for count, cost in enumerate(costs, 1)
        ]
        run.cpu, run.batch_bytes = run.heads[-1].cpu, run.heads[-1].batch_bytes
        run.seconds, run.wait_share = run.step_seconds + run.cpu, run.cpu / (run.step_seconds + run.cpu)
    return result


@pytest.mark.parametrize("is_paired", [True, False])
def test_only_the_samples_that_both_sides_got_to_are_compared(is_paired):
    short, long = [0.0002], [0.0002, 0.0004]
    assert outcomes(drawing(long), drawing(short), is_paired) == {}
    assert outcomes(drawing(short, ratio=1.5), drawing(long), is_paired) == {FETCH: "regression"}


def test_a_first_pair_that_drew_other_samples_does_not_hide_the_answer():
    new = drawing([0.0002], ratio=1.3)
    new.runs[0].heads[0].cpu /= 3
    assert outcomes(new, drawing([0.0002])) == {FETCH: "regression"}


def test_heads_follow_the_order_of_delivery_and_not_that_of_the_workers():
    script = Script(cpu=0.01, batches=12, own={"executor": "process", "num_workers": 2})
    model = Model.of(sweep(script, kind="profile"))
    (loop,) = read_loops(Recording(script.events(script.settings)))
    # The second worker is three times as dear, and starts only when the first has done all its work.
    late = [
        one._replace(started=one.started + 1, read_wall=0.03, read_cpu=0.03) if one.pid % 2 else one
        for one in loop.fetches
    ]
    loop.fetches = sorted(late, key=lambda one: one.started)
    head = heads_of(model, Recording(), loop, until=float("inf"))[0]
    assert (head.samples, head.cpu) == (4, pytest.approx(0.02))


def test_a_dearer_loader_is_found_by_name_after_its_lines_have_moved():
    val = {"feeds_steps": False}
    old = with_loaders(second={"cpu": 0.01}, val=val)
    new = with_loaders(line=11, extra={}, val={**val, "cpu": 0.003}, second={"cpu": 0.01})
    items = verdict.judge("it", old, new, Budgets(), 0.1, is_paired=True).items
    found = {item.name: (item.outcome, item.location and item.location.line) for item in items}
    assert {name: one for name, one in found.items() if one[0] != "pass"} == {
        f"val: {FETCH}": ("regression", 12),
        "extra": ("left out", None),
    }


def test_a_longer_wait_is_laid_at_the_loader_that_caused_it():
    old, new = with_loaders(second={}), with_loaders(second={"wait_share": 0.6})
    for run in new.runs:
        run.seconds, run.wait_share, run.elsewhere_share = 0.02, 0.65, 0.6
    (item,) = (one for one in verdict.judge("it", old, new, Budgets(), 0.1, True).items if one.location)
    assert (item.name, item.outcome, item.location.line) == (WAITING, "regression", 10)


def test_a_loader_that_costs_next_to_nothing_beside_the_others_cannot_fail():
    assert outcomes(with_loaders(labels={"cpu": 2e-5}), with_loaders(labels={"cpu": 1e-5})) == {}


def test_wrong_data_counts_in_every_loader_that_trains():
    def wrong_in(line):
        result = with_loaders(second={}, val={"feeds_steps": False})
        result.findings = [WRONG.model_copy(update={"loop_key": f"loop {line}"})]
        return result

    healthy = with_loaders(second={}, val={"feeds_steps": False})
    assert outcomes(wrong_in(10), healthy) == {WRONG.id: "regression"}
    assert outcomes(wrong_in(11), healthy) == {}
    assert WRONG.id not in outcomes(wrong_in(10), measured(), is_paired=False)  # it never looked there


def preparing(seconds, model=0.005, **figures):
    step = seconds + model
    own = {"prepared": Prepared(cpu=seconds, blocked=0), "step_seconds": step, "seconds": step + 0.001}
    return in_rounds(measured(**own, **figures))


@pytest.mark.parametrize(
    ("old", "new", "failing"),
    [
        (lambda: preparing(0.004), lambda: preparing(0.006), [PREPARING]),
        (lambda: preparing(0), lambda: preparing(0.004), [PREPARING]),
        (lambda: preparing(0.004), lambda: preparing(0.006, calibration=1.5e-7, cpu=0.003), []),
        (lambda: preparing(0.004), lambda: preparing(0.005, model=0.05), []),  # within what stacks can show
        (lambda: preparing(0.004), lambda: preparing(0, cpu=0.006), []),  # moved into the loader
        (lambda: preparing(0.004), lambda: preparing(0, cpu=0.009), [FETCH]),
    ],
)
def test_what_the_loop_prepares_itself(old, new, failing):
    assert outcomes(new(), old()) == dict.fromkeys(failing, "regression")


class BeginsLate(Script):
    """A run that does not linger is stopped in an earlier loop."""

    def run(self, plan, allowed, alive, version=None):
        recording = super().run(plan, allowed, alive, version=None)
        for event in recording.of(events.PassBegan):
            event.loop = "loop" if plan.linger_seconds else "earlier"
        return recording


def test_a_run_that_stopped_in_another_loop_is_made_again():
    script = BeginsLate(cpu=0.01)
    assert len(against(None, script).runs) == 3
    assert [bool(plan.linger_seconds) for plan in script.plans] == [True, False, True, True]


@dataclass
class CrashesLater(Script):
    by_itself: bool = True

    def run(self, plan, allowed, alive, version=None):
        recording = super().run(plan, allowed, alive, version=None)
        recording.events.append(events.Settled(loop="loop", warm_up=0, pid=MAIN, time=10**12))
        if plan.may_cut:
            recording.events.append(events.PassCut(id=1, pid=MAIN, time=10**12))
        if plan.may_cut or self.by_itself:
            recording.exit_status, recording.stderr = 1, "Traceback\nKeyError: 'label'"
            recording.ending, self.is_up = "exited", False
        return recording


def test_a_crash_after_the_loop_fails_a_check_unless_the_shortcut_caused_it():
    assert against(None, CrashesLater(cpu=0.01)).failure.exit_code == 3
    assert against(None, CrashesLater(cpu=0.01, by_itself=False)).check.outcome == "pass"
    profiled = sweep(CrashesLater(cpu=0.01), kind="profile", allow_write=["."])
    assert profiled.failure is None and "the script stopped: KeyError" in " ".join(profiled.notes)


@dataclass
class Sampled(Script):
    """Its stacks are sampled at py-spy's rate, for as long as the plan says."""

    lines: tuple = ()  # the seconds that each line of the fetch takes

    def run(self, plan, allowed, alive, version=None):
        recording = super().run(plan, allowed, alive, version)
        samples = 100 * max(1, plan.window_seconds) / (self.blocked + self.step) * plan.looks
        for line, seconds in enumerate(self.lines, 3):
            frames = Frame("probe.py", 1, READING), Frame("/project/data.py", line, "read")
            recording.sampled.append(Stack(MAIN, frames, round(samples * seconds)))
            recording.source_lines["/project/data.py", line] = f"line_{line}()"
        return recording


@pytest.mark.parametrize("step", [0.05, 0.2])  # too few samples of the old fetch, and of both
def test_the_new_line_is_named_where_a_short_fetch_gets_few_samples(step):
    scripts = [
        Sampled(blocked=sum(lines), lines=lines, step=step, batches=20) for lines in ((0.01,), (0.01, 0.008))
    ]
    old, new = (Side("side", script, new_result(script, "profile")) for script in scripts)
    Gate("it", Config(window=0.3), Budgets(), Silent(), new, old, clock=lambda: scripts[0].now).run()
    item = new.result.check.items[0]
    assert (item.name, item.outcome, item.location.line) == (FETCH, "regression", 4)


@pytest.mark.parametrize(("shares", "line"), [((0.55, 0.45), 7), ((0.2, 0.8), 4)])
def test_no_line_is_guessed_against_a_baseline_that_has_none(shares, line):
    new = measured(cpu=0.004)
    new.baseline.inside.hot_lines = [
        HotLine(part="read", share=share, location=Location(file="data.py", line=number, source=f"{number}"))
        for number, share in enumerate(shares, 3)
    ]
    assert verdict.judge("it", measured(), new, Budgets(), 0.1).items[0].location.line == line


def test_a_check_settles_on_the_first_of_two_zipped_loaders_whichever_window_fills_first():
    plan, loops = Plan(DIAGNOSE, {}, is_thorough=True, calibrates=True, linger_seconds=0), []
    for began in (0, 0.001):
        loop = Loop(f"loop {began}", KnownLoader("L", None, "Data", 1, "loader"), None, chosen=False)
        loop.trains, loop.current, loop.window = True, Pass(1, loop, 1000), Window(0.3, 0, 1)
        loop.window.begin(began)
        loops.append(loop)
    first, second = loops
    for step in range(1, 15):
        first.window.add_batch(0.023 * step)
        second.window.add_batch(0.023 * step + 0.02 + 0.002 * (step == 14))
    assert second.window.is_full() and not first.window.is_full()
    assert not is_settled(plan, second, loops)
    first.window.add_batch(0.023 * 15 + 0.002)
    assert is_settled(plan, first, loops)


def test_a_loader_that_leads_the_baseline_is_named_unless_it_is_the_loops_first():
    old, new = with_loaders(earlier={}), with_loaders(earlier={})
    for result in (old, new):
        result.loaders[0].number, result.loaders[1].number = 2, 1
    for run in new.runs:
        run.cpu *= 2
    assert outcomes(new, old) == {f"loader: {FETCH}": "regression"}


def test_a_very_dear_sample_that_ends_the_window_is_not_left_out():
    new = drawing([0.0002])
    for run in new.runs:
        run.cpu *= 3
    assert outcomes(new, drawing([0.0002, 0.0002])) == {FETCH: "regression"}
    assert outcomes(new, drawing([0.0002, 0.0006])) == {}  # the old side met it too


def test_a_loader_that_is_still_there_and_no_longer_reached_does_not_pass():
    old, new = (with_loaders(val={"feeds_steps": False}) for _ in range(2))
    new.loaders[1].key = "val"
    assert outcomes(in_rounds(new), old) == {"val": "inconclusive"}


@dataclass
class ShortLast(Script):
    fails_in: str = ""

    def run(self, plan, allowed, alive, version=None):
        recording = super().run(plan, allowed, alive, version)
        for seen in recording.of(events.SourceSeen):
            seen.samples, seen.batch_size = 79, 4
        if plan.mode == AUDIT and self.fails_in == "loader":
            recording.events.append(events.PlayFailed(key="L", error="IndexError: 3", pid=MAIN))
        elif plan.mode == AUDIT and self.fails_in == "step":
            recording.events.append(events.HandedLast(id=1, pid=MAIN))
            recording.exit_status, recording.stderr = 1, "Traceback\nRuntimeError: shape"
        return recording


@pytest.mark.parametrize(
    ("before", "now", "outcome"),
    [
        ("", "", "pass"),
        ("", "step", "regression"),
        ("step", "step", "pass"),
        (None, "loader", "regression"),
        (None, "step", "inconclusive"),
    ],
)
def test_a_failure_on_the_short_last_batch(before, now, outcome):
    old, new = (ShortLast(blocked=0.05, batches=20, fails_in=where) for where in (before, now))
    assert (against(None, new) if before is None else run_gate(old, new)).check.outcome == outcome
