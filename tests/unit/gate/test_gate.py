import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from loaderdoctor.cli import app
from loaderdoctor.config.budgets import Budgets
from loaderdoctor.config.options import Config
from loaderdoctor.errors import UsageError
from loaderdoctor.gate import verdict
from loaderdoctor.gate.figures import BATCH, CPU, FETCH, MEMORY, PICKLE, WAIT_SHARE, WAITING
from loaderdoctor.gate.limits import finding_items
from loaderdoctor.gate.rounds import Gate, Side
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.runs import run_of
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.rows import CalibrationRow
from loaderdoctor.record.base import Location
from loaderdoctor.record.checks import Check, Item, Run
from loaderdoctor.record.result import Finding
from loaderdoctor.record.store import result_json
from loaderdoctor.report import ci
from tests.unit.simulation import Script, Silent, new_result, rows, sweep

USUAL = {
    "cpu": 0.002,
    "blocked": 0,
    "seconds": 0.01,
    "step_seconds": 0.009,
    "wait_share": 0.1,
    "calibration": 1e-7,
    "calibrated_alongside": True,
    "pickle_bytes": 10**7,
    "batch_bytes": 1000,
    "worker_memory": 10**8,
}
WRONG = Finding(id="duplicate-samples", severity="error", summary="Each sample comes twice", fix="Shard it.")


def measured(findings=(), cpu_model="A", python="3.11.0", **figures):
    result = sweep(Script(cpu=0.002, batches=20), kind="profile")
    result.runs = [Run(**{**USUAL, **figures}) for _ in range(5)]
    result.findings, result.machine.cpu_model, result.python = list(findings), cpu_model, python
    return result


def outcomes(new, old=None, is_paired=True, **budgets):
    check = verdict.judge("train", old or measured(), new, Budgets(**budgets), 0.1, is_paired)
    return {item.name: item.outcome for item in check.items if item.outcome != "pass"}


@pytest.mark.parametrize(
    ("figures", "failing"),
    [
        ({"cpu": 0.0024}, [FETCH]),  # hidden behind the step
        ({"blocked": 0.0004}, [FETCH]),
        ({"cpu": 0.0021}, []),
        ({"cpu": 0.003, "calibration": 1.5e-7}, []),  # the whole CPU was slower
        ({"seconds": 0.013}, [WAITING]),
        ({"seconds": 0.02, "step_seconds": 0.019}, []),  # a slower step is not loading
        ({"step_seconds": 0.004}, []),  # nor is a faster one, which waits more
        (
            {"pickle_bytes": 2 * 10**7, "batch_bytes": 2000, "worker_memory": 2 * 10**8},
            [PICKLE, BATCH, MEMORY],
        ),
        ({"worker_memory": 12 * 10**7}, []),
    ],
)
def test_what_counts_as_a_regression(figures, failing):
    assert outcomes(measured(**figures)) == dict.fromkeys(failing, "regression")


def test_a_large_rise_from_few_runs_is_not_said_to_be_near_the_threshold():
    old, new = measured(), measured()
    old.runs = old.runs[:2]
    new.runs = [Run(**{**USUAL, "cpu": cpu}) for cpu in (0.03, 0.036)]
    check = verdict.judge("train", old, new, Budgets(), 0.1, True)
    (item,) = (one for one in check.items if one.name == FETCH)
    assert item.outcome == "inconclusive" and "probably over 10%" in item.message


def test_a_cpu_that_changes_speed_within_a_run_is_scaled_out():
    slow, fast, sampled = [1, 2000, 10, 2000], [2, 1000, 10, 1000], [6e9, 9000, 10, 9000]
    model = Model.of(measured())
    recorded = [
        rows([CalibrationRow(*row) for row in (slow, fast, slow, fast, sampled)]),
        events.Settled(loop=model.loader.loop_key, warm_up=0, time=5e9),
        events.Look(),
    ]
    # Each fetch did ten rounds' worth of work, in 1,500 ns on average.
    assert run_of(model, Recording(recorded)).calibration == pytest.approx(150e-9)


def test_on_another_machine_only_what_travels_is_compared():
    slower = {"cpu_model": "B", "calibration": 2e-7, "blocked": 0.001}
    left_out = {"Time blocked on storage": "left out"}
    assert outcomes(measured(cpu=0.004, **slower), is_paired=False) == left_out
    assert outcomes(measured(cpu=0.0046, **slower), is_paired=False) == {CPU: "inconclusive", **left_out}
    assert outcomes(measured(cpu=0.006, **slower), is_paired=False) == {CPU: "regression", **left_out}
    new = measured(wait_share=0.6)
    assert outcomes(new, is_paired=False) == {WAIT_SHARE: "regression"}
    new.machine.cpu_mask = [0]
    check = verdict.judge("train", measured(), new, Budgets(), 0.1)
    assert check.outcome == "pass" and "Usable CPUs: 2 before, 1 now." in check.differences


def test_a_baseline_that_cannot_be_compared_is_no_pass():
    assert outcomes(measured(python="3.14.0"), is_paired=False)["Baseline"] == "inconclusive"


def test_findings():
    slow = Finding(id="io-wait", severity="warning", summary="Blocked", fix="")
    assert outcomes(measured([WRONG, slow])) == {WRONG.id: "regression"}
    assert outcomes(measured([WRONG]), old=measured([WRONG])) == {}
    assert outcomes(measured([WRONG]), accept={WRONG.id: "meant"}) == {WRONG.id: "accepted"}
    assert outcomes(measured([slow]), old=measured([slow]), fail_on=["io-wait"]) == {"io-wait": "regression"}


@pytest.mark.parametrize(
    ("name", "kept", "broken"),
    [
        ("max_wait_share", 0.2, 0.05),
        ("min_samples_per_second", 90, 120),
        ("max_startup_seconds", 2, 0.5),
        ("max_pickle_size", "11 MB", "9 MB"),
        ("max_worker_memory", "1 GB", "50 MB"),
    ],
)
def test_budgets(name, kept, broken):
    assert outcomes(measured(startup_seconds=1), **{name: kept}) == {}
    assert outcomes(measured(startup_seconds=1), **{name: broken}) == {name: "regression"}


def test_a_busy_runner_cannot_break_a_timing_budget():
    assert outcomes(measured(busy_share=0.5), min_samples_per_second=120) == {
        "min_samples_per_second": "inconclusive"
    }


def run_gate(old, new, **config):
    sides = [
        Side(name, script, new_result(script, "profile")) for name, script in (("new", new), ("old", old))
    ]
    Gate("train", Config(**config), Budgets(), Silent(), *sides, clock=lambda: old.now + new.now).run()
    return sides[0].result


def test_more_is_measured_only_while_the_answer_is_unclear():
    calm = run_gate(Script(blocked=0.05, batches=20), Script(blocked=0.05, batches=20))
    assert (calm.check.outcome, calm.check.runs) == ("pass", 3)
    old, new = (Script(blocked=cost, batches=20, noise=0.1, seed=n) for n, cost in enumerate((0.05, 0.055)))
    noisy = run_gate(old, new, budget=100)
    assert noisy.check.outcome == "inconclusive" and 90 <= old.now + new.now <= 100


def test_a_commit_that_cannot_run_is_inconclusive_and_a_change_that_cannot_has_failed():
    works, crashes = (lambda: Script(cpu=0.01)), (lambda: Script(crashes_with={"num_workers": 0}))
    check = run_gate(crashes(), works()).check
    assert check.outcome == "inconclusive" and "no good" in check.items[0].message
    assert run_gate(works(), crashes()).verdict == "failed"


def test_on_recorded_noise_false_alarms_are_rare_and_catches_usual(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parents[3] / "benchmarks"), *sys.path])
    from gate_simulation import simulate

    assert simulate(1, checks=300)["regression"] <= 3
    assert simulate(1.2, checks=200)["regression"] >= 190
    assert simulate(1, checks=100, sources=3, is_calibrated=False)["regression"] <= 1


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)

    def run(old, new, *options):
        for name, side in (("old.json", old), ("new.json", new)):
            Path(name).write_text(side if isinstance(side, str) else result_json(side))
        return CliRunner().invoke(app, ["compare", *options, "old.json", "new.json"], catch_exceptions=False)

    return run


def test_exit_codes(compare):
    unclear = measured(cpu=0.00225)
    assert [compare(measured(), new).exit_code for new in (measured(), unclear, measured(cpu=0.003))] == [
        0,
        0,
        1,
    ]
    assert compare(measured(), unclear, "--strict").exit_code == 1
    assert compare(measured(), measured(cpu=0.003), "--threshold", "80%").exit_code == 0
    released = (Path(__file__).parents[2] / "fixtures" / "result_v1.json").read_text()
    assert "Pass" in compare(released, released, "--strict").stdout


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"schema_version": 1, "verd',
        '{"loss": 1}',
        '{"schema_version": 2}',
        '{"schema_version": 1, "verdict": "inconclusive"}',
    ],
)
def test_a_bad_file_is_never_a_pass(compare, text):
    for sides in ((text, measured()), (measured(), text)):
        with pytest.raises(UsageError):
            compare(*sides)


def test_output_for_ci_keeps_text_as_text():
    hostile = "<b>a|b</b>%\n::error::@team \x00"
    item = Item(
        name=hostile,
        outcome="regression",
        now="1",
        message=hostile,
        location=Location(file="a,b.py", line=3, source=hostile),
    )
    checks = [
        Check(
            name="train",
            threshold=0.1,
            runs=3,
            outcome="regression",
            items=[item, Item(name="x", outcome="inconclusive")],
        )
    ]
    assert "<b>" not in MarkdownIt().enable("table").render(ci.markdown(checks, False))
    error, warning = ci.annotations(checks, False, ".")
    assert (
        error.startswith("::error file=a%2Cb.py,line=3,")
        and "\n" not in error
        and warning.startswith("::warning")
    )
    counts = [ElementTree.fromstring(ci.junit(checks, strict)).attrib for strict in (False, True)]
    assert [(one["failures"], one["skipped"]) for one in counts] == [("1", "1"), ("2", "0")]


@pytest.mark.parametrize(("is_from_before", "outcome"), [(True, "pass"), (False, "regression")])
def test_an_error_that_an_earlier_release_could_not_find_is_no_regression(is_from_before, outcome):
    old, new = (sweep(Script(), kind="profile") for _ in range(2))
    new.findings = [Finding(id="mutated-samples", severity="error", summary="", fix="")]
    stored = old.model_dump(exclude={"loaders": {"__all__": {"contents"}}} if is_from_before else None)
    items = finding_items(type(old).model_validate(stored), new, Budgets())
    assert [item.outcome for item in items if item.name == "mutated-samples"] == [outcome]
