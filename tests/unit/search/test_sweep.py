import pytest

from loaderdoctor import rules
from loaderdoctor.measure.recording import Obstruction, Recording
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import AUDIT, DIAGNOSE, TIME
from loaderdoctor.record.result import Reason, Result, Trial
from loaderdoctor.record.settings import combine
from loaderdoctor.report import wording
from loaderdoctor.search.candidates import Search, executors, without_passengers
from loaderdoctor.search.side_effects import side_effects
from loaderdoctor.verify.hazard import of_this_kind
from loaderdoctor.verify.proof import Proof, Prover
from loaderdoctor.verify.rehearsal import Outcome, Rehearsal
from tests.unit.simulation import Script, new_result, sweep


def rows(result, **settings):
    return [trial for trial in result.trials if settings.items() <= trial.settings.items()]


def test_a_blocked_fetch_gets_more_workers_than_cpus():
    result = sweep(Script(blocked=0.08))
    assert result.verdict == "input-bound"
    assert result.recommendation.settings == {"num_workers": 8}
    assert result.recommendation.speedup == pytest.approx(8.4, rel=0.05)
    assert {finding.id for finding in result.findings} == {"io-wait", "too-few-workers"}


def test_a_computing_fetch_gets_as_many_workers_as_cpus():
    assert sweep(Script(cpu=0.08, cpus=4)).recommendation.settings == {"num_workers": 4}


def test_a_data_check_that_the_guard_stops_says_nothing_of_the_data():
    result = sweep(Script(blocked=0.08, stopped_in_audits=Obstruction("refused a write to my out", "my out")))
    assert result.recommendation is None
    assert result.no_recommendation_because.endswith("--allow-write 'my out'")
    assert not [trial for trial in result.trials if trial.status == "unsafe" or trial.data]
    assert "unsafe" not in " ".join(finding.summary + finding.fix for finding in result.findings)


def test_a_faster_setting_that_could_not_be_checked_is_not_passed_off_as_no_gain(monkeypatch):
    rehearse = Rehearsal.of_overrides

    def only_with_one_worker(self, model, settings, others):
        return rehearse(self, model, settings, others) if settings["num_workers"] == 1 else Outcome()

    monkeypatch.setattr(Rehearsal, "of_overrides", only_with_one_worker)
    result = sweep(Script(blocked=0.08, step=0.007))
    assert result.no_recommendation_because.startswith("A faster setting was found, and is not advised.")
    assert next(one.fix for one in result.findings if one.id == "too-few-workers").startswith("Try ")


def test_of_two_dangers_the_answer_names_that_of_plain_workers(monkeypatch):
    def refuse(self, model, candidate, earlier):
        kind = "persistent" if candidate.settings.get("persistent_workers") else "plain"
        return Proof(of_this_kind(candidate.settings, f"A danger of {kind} workers."))

    monkeypatch.setattr(Prover, "prove", refuse)
    result = sweep(Script(blocked=0.08, batches=40, epochs=20), executor="process")
    assert "A danger of persistent workers." in {trial.reason for trial in result.trials}
    assert "A danger of plain workers." in result.no_recommendation_because


def test_every_axis_gets_a_measured_row():
    measured = [trial.settings for trial in sweep(Script(blocked=0.08)).trials if trial.status == "ok"]
    assert {settings.get("start_method") for settings in measured} >= {"fork", "spawn"}
    assert {settings["executor"] for settings in measured} == {"inline", "thread", "process"}


def test_a_healthy_script_is_started_once_and_left_alone():
    result = sweep(Script(cpu=0.001, step=0.04, own={"num_workers": 1}))
    assert (result.verdict, result.recommendation, result.findings) == ("compute-bound", None, [])
    assert result.script_starts == 1


def test_persistent_workers_are_not_advised_for_epochs_that_were_not_seen():
    script = Script(
        cpu=0.01,
        batches=50,
        epochs=4,
        own={"num_workers": 2, "start_method": "spawn"},
        startup={"fork": 0.2, "spawn": 9, "forkserver": 9},
    )
    assert sweep(script, sees_the_epochs=False).recommendation.settings == {"start_method": "fork"}


def test_slow_spawned_workers_become_forked_and_persistent():
    startup = {"fork": 0.2, "spawn": 9, "forkserver": 9}
    script = Script(
        cpu=0.01, batches=50, epochs=4, own={"num_workers": 2, "start_method": "spawn"}, startup=startup
    )
    result = sweep(script)
    assert result.recommendation.settings == {"start_method": "fork", "persistent_workers": True}
    assert rows(result, start_method="forkserver")[0].status == "skipped"


def test_workers_that_only_add_hand_over_are_dropped():
    result = sweep(Script(cpu=0.0001, step=0.001, hand_over=0.002, own={"num_workers": 4}))
    assert result.recommendation.settings == {"num_workers": 0}
    assert result.findings[0].id == "too-many-workers"


@pytest.mark.parametrize(("startup", "executor"), [(0.3, None), (3.0, "thread")])
def test_threads_that_were_asked_for_need_a_clear_win(startup, executor):
    script = Script(blocked=0.08, startup=dict.fromkeys(("fork", "spawn", "forkserver"), startup))
    result = sweep(script, executor="process,thread")
    assert rows(result, executor="thread")[0].seconds_per_batch == min(
        t.seconds_per_batch or 9 for t in result.trials
    )
    assert result.recommendation.settings.get("executor") == executor


def test_a_fix_that_needs_no_package_goes_before_faster_threads():
    startup = dict.fromkeys(("fork", "spawn", "forkserver"), 3.0)
    advice = sweep(Script(blocked=0.08, startup=startup)).recommendation
    assert advice.settings == {"num_workers": 8}
    assert "8 threads ran 2.4" in advice.verify[0] and "--executor thread" in advice.verify[0]


def test_a_small_gain_is_not_worth_an_edit_and_no_finding_advises_it():
    result = sweep(Script(cpu=0.0011, step=0.01, batches=2000))
    assert result.recommendation is None and "worth an edit" in result.no_recommendation_because
    assert "num_workers" not in " ".join(finding.fix for finding in result.findings)
    assert not [
        finding
        for finding in result.findings
        if finding.id == "too-few-workers" and finding.severity != "note"
    ]


def test_only_the_advised_fix_counts_as_measured():
    swept, profiled = (sweep(Script(blocked=0.08), kind=kind) for kind in ("sweep", "profile"))
    assert all(finding.is_measured for finding in swept.findings)
    assert "Set num_workers=8." in [finding.fix for finding in swept.findings]
    assert profiled.findings and not any(finding.is_measured for finding in profiled.findings)


def test_a_candidate_that_crashes_is_a_row_and_the_sweep_goes_on():
    result = sweep(Script(blocked=0.08, crashes_with={"start_method": "spawn"}))
    (row,) = rows(result, start_method="spawn")
    assert row.status == "failed" and "RuntimeError: no good" in row.reason
    assert result.recommendation is not None


def test_a_setting_that_did_not_take_effect_is_not_a_measurement():
    (row,) = rows(sweep(Script(blocked=0.08, ignores="start_method")), start_method="spawn")
    assert (row.status, row.seconds_per_batch) == ("failed", None)
    assert "start_method was fork" in row.reason


def test_a_winner_with_other_data_gives_way_to_a_safe_one():
    result = sweep(Script(blocked=0.08, wrong_data_with={"executor": "process"}))
    assert rows(result, num_workers=8, start_method="fork")[0].status == "unsafe"
    assert result.recommendation.settings["executor"] == "thread"


def test_the_winner_is_confirmed_in_new_runs_that_alternate():
    script = Script(blocked=0.08)
    sweep(script)
    assert [(plan.mode, bool(plan.settings), plan.live) for plan in script.plans[-8:]] == [
        *((TIME, changed, True) for changed in (False, True, True, False)),
        (AUDIT, False, False),
        (AUDIT, True, False),
        (DIAGNOSE, True, False),
        (TIME, True, True),  # on samples that the rehearsal has not read
    ]


def test_noise_alone_is_seldom_advised():
    results = [
        sweep(Script(cpu=0.05, batches=24, noise=0.15, seed=seed, own={"num_workers": 2}))
        for seed in range(100)
    ]
    assert sum(any(trial.confirmations for trial in result.trials) for result in results) > 25
    assert sum(result.recommendation is not None for result in results) <= 5
    assert sum("too-few-workers" in [finding.id for finding in result.findings] for result in results) <= 5


def test_listed_axes_are_run_in_full_even_on_a_healthy_script():
    result = sweep(
        Script(cpu=0.001, step=0.04), workers="0,2,4", start_method="fork,spawn", executor="process,inline"
    )
    tried = {(trial.settings["num_workers"], trial.settings.get("start_method")) for trial in result.trials}
    assert tried == {(0, None), (2, "fork"), (2, "spawn"), (4, "fork"), (4, "spawn")}
    assert result.recommendation is None


def test_a_short_budget_is_kept_and_still_confirms_the_best_so_far():
    script = Script(blocked=0.08)
    result = sweep(script, budget=27)
    assert script.now <= 27
    assert result.recommendation.settings == {"num_workers": 8}
    assert any(trial.status == "skipped" and "budget" in trial.reason for trial in result.trials)


def test_nothing_unconfirmed_is_advised_when_the_budget_ends():
    result = sweep(Script(blocked=0.08), budget=16)
    assert result.recommendation is None
    assert "--budget" in result.no_recommendation_because
    assert result.unconfirmed.settings == {"num_workers": 8} and not result.unconfirmed.is_rehearsed
    title, (said,), _ = wording.no_advice(result)
    assert title == "Unconfirmed" and "8 workers" in said and "not checked" in said
    resumed = sweep(Script(blocked=0.08), result)
    assert resumed.recommendation.settings == {"num_workers": 8} and resumed.unconfirmed is None


def test_candidates_that_would_not_fit_are_never_started():
    script = Script(blocked=0.08)
    result = new_result(script)
    result.machine.memory_available = 200_000_000
    (row,) = rows(sweep(script, result), num_workers=8, start_method="fork")
    assert row.status == "skipped" and "memory" in row.reason
    assert {"num_workers": 8} not in [plan.settings for plan in script.plans]


def test_workers_that_could_not_be_tried_are_not_said_to_be_no_faster():
    script = Script(blocked=0.08)
    result = sweep(script, kind="profile")
    result.kind, result.tuned_loader.fixed = "sweep", {"num_workers": "The library has no argument for this."}
    said = sweep(script, result).no_recommendation_because
    assert said == "Other workers could not be tried. The library has no argument for this."


@pytest.mark.parametrize("runs", range(1, 11))
def test_a_resumed_sweep_ends_as_an_unbroken_one_does(runs):
    whole, saved = sweep(Script(blocked=0.08)), []
    with pytest.raises(KeyboardInterrupt):
        sweep(
            Script(blocked=0.08, interrupt_at=runs),
            store=lambda result: saved.append(result.model_dump_json()),
        )
    resumed = sweep(Script(blocked=0.08), Result.model_validate_json(saved[-1]))
    assert resumed.recommendation.settings == whole.recommendation.settings
    assert [trial.settings for trial in resumed.trials] == [trial.settings for trial in whole.trials]
    assert resumed.script_starts <= whole.script_starts + 3


@pytest.mark.parametrize(("with_extra", "retried"), [(0.094, True), (0.07, False)])
def test_an_extra_that_won_by_little_is_tried_without(with_extra, retried):
    model = Model.of(sweep(Script(blocked=0.2), kind="profile"))
    four = combine(model.settings, {"num_workers": 4})
    timed = [
        ({}, 0.1),
        ({"main_threads": 1}, with_extra),
        ({"main_threads": 1, "persistent_workers": True}, 0.05),
    ]
    trials = [
        Trial(settings={**four, **extra}, status="ok", seconds_per_batch=seconds) for extra, seconds in timed
    ]
    assert (
        without_passengers(Search(model, trials))
        == [model.candidate({**four, "persistent_workers": True})] * retried
    )


def test_a_thread_limit_that_helped_the_workers_is_tried_anew_without_them():
    model = Model.of(sweep(Script(cpu=0.02, own={"num_workers": 2}), kind="profile"))
    limited = Trial(settings={**model.settings, "main_threads": 1}, status="ok", seconds_per_batch=0.01)
    tried = [one.settings for one in executors(Search(model, [limited]))]
    assert [one.get("main_threads") for one in tried if one["executor"] == "inline"] == [None, 1]


@pytest.mark.parametrize(
    ("changes", "on_a_gpu", "is_said"),
    [
        ({"main_threads": 1}, False, True),
        ({"main_threads": 1}, True, False),
        ({"num_workers": 2}, False, False),
    ],
)
def test_a_thread_limit_says_that_a_model_on_the_cpu_rounds_differently(changes, on_a_gpu, is_said):
    model = Model.of(sweep(Script(cpu=0.02), kind="profile"))
    if on_a_gpu:
        model.baseline.clock = "cuda"
    assert any("other losses" in line for line in side_effects(model, changes)) == is_said


def test_a_scripts_own_words_decide_nothing():
    script = Script(
        blocked=0.08, crashes_with={"executor": "process"}, error="over budget: use --allow-write"
    )
    result = sweep(script, executor=["process"])
    assert {trial.because for trial in result.trials[1:]} == {Reason.SCRIPT_FAILED}
    assert result.no_recommendation_because == "No setting was measurably faster."


def test_a_machine_that_slows_down_after_the_first_run_does_not_hide_a_gain():
    steady, slowed = (sweep(Script(cpu=0.004, step=0.01, drift=drift)) for drift in (1, 1.6))
    assert slowed.recommendation.settings == steady.recommendation.settings == {"num_workers": 1}
    assert slowed.recommendation.speedup == pytest.approx(steady.recommendation.speedup, rel=0.05)
    assert [trial.baseline for trial in slowed.trials].count(True) == 1


@pytest.mark.parametrize(
    ("drift", "answer"), [(1, "No setting was measurably faster"), (1.6, "Inconclusive")]
)
def test_nothing_is_called_no_faster_than_a_figure_that_no_longer_holds(drift, answer):
    result = sweep(Script(cpu=0.05, own={"num_workers": 2}, drift=drift))
    assert result.recommendation is None
    assert result.no_recommendation_because.startswith(answer)


class LastRun(Script):
    """The fresh run of a fix ends as `ending` says."""

    def run(self, plan, allowed, alive, version=None):
        recording = super().run(plan, allowed, alive, version)
        return Recording(**self.ending) if plan.mode == DIAGNOSE and plan.settings else recording


@pytest.mark.parametrize(
    "ending",
    [
        {"ending": "budget"},
        {"ending": "memory"},
        {"ending": "exited", "exit_status": 0},
        {"ending": "exited", "exit_status": 1, "obstruction": Obstruction("refused a write", "out")},
    ],
)
def test_no_fix_is_advised_whose_fresh_run_gave_no_time(ending):
    script = LastRun(blocked=0.08)
    script.ending = ending
    result = sweep(script)
    assert result.recommendation is None
    assert bool(result.unconfirmed) == (ending["ending"] == "budget")


def test_wherever_the_budget_ends_advice_has_had_its_fresh_run():
    whole, advised = Script(blocked=0.08), 0
    sweep(whole)
    for runs in range(len(whole.plans) - 5, len(whole.plans) + 1):
        script = Script(blocked=0.08)
        script.run = lambda plan, allowed, *rest, script=script, runs=runs: Script.run(
            script, plan, allowed if len(script.plans) < runs else 0, *rest
        )
        advised += sweep(script).recommendation is not None
    assert advised == 1


def test_a_setting_that_did_not_take_effect_is_not_said_to_be_no_faster():
    result = sweep(Script(blocked=0.08, ignores="num_workers"))
    assert result.recommendation is None and result.no_recommendation_because.startswith("Not sure")
    assert not any("No setting cures it" in finding.fix for finding in result.findings)


@pytest.mark.parametrize(
    ("own", "uses_nccl", "is_said"), [(0, True, True), (0, False, False), (1, True, False)]
)
def test_advice_that_brings_in_forked_workers_under_nccl_says_so(own, uses_nccl, is_said):
    settings = {"num_workers": own, "executor": "process" if own else "inline"}
    model = Model.of(sweep(Script(blocked=0.08, own=settings), kind="profile"))
    model.baseline.uses_nccl = uses_nccl
    assert any("NCCL" in line for line in side_effects(model, {"num_workers": 4})) == is_said


def test_workers_are_not_suggested_for_a_dataset_that_makes_cuda_tensors():
    result = sweep(Script(blocked=0.08), kind="profile")
    assert "too-few-workers" in {finding.id for finding in result.findings}
    result.baseline.batch_devices = ["cuda:0"]
    assert "too-few-workers" not in {finding.id for finding in rules.find(result)}
