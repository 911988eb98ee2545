"""How little the search spends, and what it does when trials cannot be trusted."""

import itertools

import pytest

from loaderdoctor.measure.intervals import WORTH_AN_EDIT
from loaderdoctor.measure.ranking import rank
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import AUDIT, TIME
from loaderdoctor.record.result import Horizon, TaskCosts, Trial
from loaderdoctor.record.settings import combine
from loaderdoctor.search.pruning import why_it_cannot_win
from loaderdoctor.search.timer import Timer
from tests.unit.simulation import Script, sweep

KINDS = {
    "blocked": {"blocked": 0.2},
    "computing": {"cpu": 0.3},
    "mixed": {"cpu": 0.06, "blocked": 0.1},
    "spawned": {"cpu": 0.1, "own": {"num_workers": 2, "start_method": "spawn"}},
}


def true_seconds(script, changes):
    exact = Script(**{**vars(script), "noise": 0, "plans": []})
    settings = combine(script.settings, changes)
    return exact._epoch(settings, 0, script.startup[settings["start_method"]], 1)[0][-1][2]


@pytest.mark.parametrize(("kind", "cpus", "ranks"), list(itertools.product(KINDS, (16, 64, 128), (1, 8))))
def test_large_machines_need_few_trials_and_get_near_the_best(kind, cpus, ranks):
    script = Script(**KINDS[kind], cpus=cpus, ranks=ranks, batches=600, noise=0.01, seed=cpus)
    result = sweep(script)
    assert result.baseline.ranks == ranks
    assert sum(row.status == "ok" for row in result.trials) <= 10
    assert sum(plan.mode == TIME and not plan.holds for plan in script.plans) <= (
        15 if result.recommendation else 20
    )
    assert result.script_starts <= (3 if ranks == 1 else 4)
    advised = result.recommendation.settings if result.recommendation else {}
    margin = 1.05 if advised else WORTH_AN_EDIT
    grid = [{"num_workers": 2**power, "start_method": "fork"} for power in range(9)]
    assert true_seconds(script, advised) <= margin * min(true_seconds(script, changes) for changes in grid)


# As on an H100: a start takes 12 s, and a spawned worker nearly as long.
H100 = {"setup": 12, "startup": {"fork": 0.1, "forkserver": 10, "spawn": 10}, "batches": 2000}
ON_AN_H100 = {
    "small pictures": ({"cpu": 0.03, "step": 0.0025, "own": {"num_workers": 1}}, 60),
    "photos": ({"cpu": 1.2, "step": 0.06, "own": {"num_workers": 4}}, 120),
}


@pytest.mark.parametrize(("kind", "cpus"), list(itertools.product(ON_AN_H100, (16, 64, 128))))
def test_the_answer_comes_in_three_starts_and_a_minute_or_two(kind, cpus):
    figures, limit = ON_AN_H100[kind]
    script = Script(**H100, **figures, cpus=cpus)
    result = sweep(script)
    assert result.recommendation and result.script_starts == 3
    assert script.now - 3 * script.setup <= limit


def test_a_plain_gain_is_not_confirmed_by_more_dear_trials():
    script = Script(**H100, **ON_AN_H100["photos"][0], cpus=64)
    advice = sweep(script).recommendation
    assert [plan.settings for plan in script.plans if plan.live].count(advice.settings) == 1
    truth = true_seconds(script, {}) / true_seconds(script, advice.settings)
    assert advice.pairs == 2 and advice.speedup == pytest.approx(truth, rel=0.05)


def test_a_slow_first_run_does_not_flatter_a_plain_gain():
    script = Script(**H100, **ON_AN_H100["photos"][0], cpus=64, drift=0.6)
    advice = sweep(script).recommendation
    truth = true_seconds(script, {}) / true_seconds(script, advice.settings)
    assert advice.speedup == pytest.approx(truth, rel=0.05)


DEAR = {"blocked": 0.8, "step": 0.02, "cpus": 16}


@pytest.mark.parametrize("slowdown", [2, 2.2, 3])
def test_a_plain_gain_that_the_fix_does_not_bear_out_is_not_promised(slowdown):
    honest, flattered = (sweep(Script(**DEAR, fresh_slowdown=one), budget=3000) for one in (1, slowdown))
    assert flattered.recommendation.speedup == pytest.approx(
        honest.recommendation.speedup / slowdown, rel=0.05
    )


class FasterAfterARehearsal(Script):
    def run(self, plan, *more):
        self.drift = 0.75 if plan.mode == AUDIT else self.drift
        return super().run(plan, *more)


def test_a_machine_that_speeds_up_is_not_taken_for_the_gain_of_a_second_pick():
    figures = {"blocked": 0.02, "batches": 30, "epochs": 10, "changes_between_epochs": True}
    startup = dict.fromkeys(("fork", "forkserver", "spawn"), 0.2)
    calm, drifting = (sweep(kind(**figures, startup=startup)) for kind in (Script, FasterAfterARehearsal))
    assert drifting.recommendation.speedup <= 1.05 * calm.recommendation.speedup


def test_where_fork_is_unsafe_another_start_method_goes_before_threads():
    script = Script(
        blocked=0.02,
        batches=100,
        epochs=10,
        wrong_data_with={"start_method": "fork"},
        own={"num_workers": 4, "start_method": "spawn"},
        startup={"fork": 0.02, "forkserver": 0.2, "spawn": 3},
    )
    assert sweep(script).recommendation.settings["start_method"] == "forkserver"


def test_pairs_that_did_not_take_turns_stay_so_on_resuming():
    first = sweep(Script(**DEAR), budget=3000)
    interval = first.recommendation.interval
    assert first.advised_trial.pairs_lie_apart and first.recommendation.live_pairs == 0
    assert sweep(Script(**DEAR), first, budget=3000).recommendation.interval == pytest.approx(
        interval, rel=0.01
    )
    assert not sweep(Script(**DEAR), first, budget=3000, confirm=2).advised_trial.pairs_lie_apart


def test_ranks_are_given_a_count_of_batches():
    script = Script(blocked=0.08, ranks=2)
    sweep(script)
    assert all(plan.batches > 0 for plan in script.plans if plan.live and plan.mode == TIME)


def test_rows_show_the_prediction_and_why_they_were_skipped():
    trials = sweep(Script(blocked=0.08)).trials
    for trial in trials:
        if trial.status == "ok" and trial.settings.get("start_method") != "spawn":
            assert trial.predicted_seconds_per_batch == pytest.approx(trial.seconds_per_batch, rel=0.1)
    assert "predicted 20 ms" in next(t.reason for t in trials if t.settings["num_workers"] == 4)


def test_a_step_that_was_slow_in_the_first_run_does_not_rule_out_more_workers():
    model = Model.of(sweep(Script(blocked=0.052, step=0.026)))
    own, two, four = (model.candidate({"num_workers": count}) for count in (0, 2, 4))
    first = Trial(settings=own.in_force, status="ok", seconds_per_batch=0.078, step_seconds=0.026)

    def is_pruned(step):
        best = Trial(settings=two.in_force, status="ok", seconds_per_batch=0.027, step_seconds=step)
        return why_it_cannot_win(model, four, best, [first, best]) is not None

    assert is_pruned(0.026) and not is_pruned(0.018)


@pytest.mark.parametrize(("task", "is_pruned"), [(0.1, True), (0.001, False)])
def test_a_pool_is_not_tried_inline_where_one_task_takes_longer_than_the_best_pace(task, is_pruned):
    model = Model.of(sweep(Script(blocked=task, own={"num_workers": 2}), kind="profile"))
    model.loader.kind, model.loader.tasks = "pool", TaskCosts(own_seconds=task)
    best = Trial(settings=model.settings, status="ok", seconds_per_batch=0.02)
    inline = model.candidate({"executor": "inline", "num_workers": 0})
    assert (why_it_cannot_win(model, inline, best, [best], is_tried_out=True) is not None) == is_pruned


def test_the_whole_grid_runs_fresh():
    script = Script(blocked=0.08)
    result = sweep(script, exhaustive=True)
    assert not any(plan.live or plan.rival for plan in script.plans if not plan.holds)
    assert sum(trial.status == "ok" for trial in result.trials) == 2 + 5 * 3 * 2
    assert result.script_starts == sum(not plan.holds for plan in script.plans)


def test_confirm_adds_fresh_pairs_that_alternate():
    script = Script(blocked=0.08)
    advice = sweep(script, confirm=2).recommendation
    assert (advice.pairs, advice.live_pairs) == (4, 2)
    assert [(p.live, bool(p.settings)) for p in script.plans[-4:]] == [(False, c) for c in (0, 1, 1, 0)]


@pytest.mark.parametrize("segments", [0, 1, 3])
def test_a_script_that_runs_out_of_steps_gets_the_same_answer(segments):
    result = sweep(Script(blocked=0.08, live_segments=segments))
    assert result.recommendation.settings == {"num_workers": 8}
    assert not [trial for trial in result.trials if trial.status == "failed"]


def test_a_fresh_run_overrules_the_live_process():
    result = sweep(Script(blocked=0.08, fresh_slowdown=3))
    assert result.recommendation.speedup == pytest.approx(8.4 / 3, rel=0.1)
    assert result.recommendation.live_pairs == 0 and "did not bear out" in " ".join(result.notes)


@pytest.mark.parametrize("changes", [False, True])
def test_the_rehearsal_finds_what_persistent_workers_would_freeze(changes, monkeypatch):
    monkeypatch.setattr("loaderdoctor.measure.diagnosis.timing.find_horizon", _one_epoch_seen)
    startup = dict.fromkeys(("fork", "spawn", "forkserver"), 0.15)
    script = Script(blocked=0.08, batches=60, epochs=3, startup=startup, changes_between_epochs=changes)
    advice = sweep(script, executor="process").recommendation
    assert advice.settings.get("persistent_workers", False) is not changes
    assert advice.compared[0].passes == 3


def _one_epoch_seen(*_):
    return Horizon(batches=60, epochs=5)


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        ({"drift": 1.5}, "drifted"),
        ({"busy_share": 0.5}, "Other programs used 50%"),
        ({"drift": 0.7, "disk_bytes": (10**6, 0)}, "page cache"),
    ],
)
def test_trouble_is_named_and_widens_the_interval(trouble, said):
    calm, troubled = sweep(Script(blocked=0.08)), sweep(Script(blocked=0.08, **trouble))
    widths = [one.recommendation.interval[1] / one.recommendation.interval[0] for one in (calm, troubled)]
    assert said in " ".join(troubled.notes) and not calm.notes
    assert widths[1] > 1.3 * widths[0]


def test_a_small_gain_on_a_busy_machine_is_inconclusive():
    result = sweep(Script(blocked=0.0015, busy_share=0.9), executor="process")
    assert result.recommendation is None and result.no_recommendation_because.startswith("Inconclusive")


def test_a_trial_that_reaches_an_end_which_the_first_run_never_saw(monkeypatch):
    monkeypatch.setattr(
        "loaderdoctor.measure.timing.find_horizon", lambda *_: Horizon(batches=5000, epochs=1)
    )
    assert sweep(Script(blocked=0.08, batches=100)).advised_trial.seconds_per_batch == pytest.approx(
        0.0102, rel=0.05
    )


def test_a_resumed_sweep_keeps_its_wide_interval():
    first = sweep(Script(blocked=0.08, drift=1.5))
    interval = first.recommendation.interval
    assert sweep(Script(blocked=0.08, drift=1.5), first).recommendation.interval == interval


def test_one_unlucky_trial_does_not_buy_more_workers_than_cpus(monkeypatch):
    time, unlucky = Timer.time, [2]

    def slow_once(self, verb, candidate, *more):
        row = time(self, verb, candidate, *more)
        if candidate.settings["num_workers"] in unlucky:
            row.seconds_per_batch *= 1.2
            unlucky.clear()
        return row

    monkeypatch.setattr(Timer, "time", slow_once)
    assert sweep(Script(cpu=0.08, batches=2000)).recommendation.settings == {"num_workers": 2}


def test_spawn_is_not_advised_for_a_gain_that_noise_explains(monkeypatch):
    time = Timer.time

    def lucky(self, verb, candidate, *more):
        row = time(self, verb, candidate, *more)
        row.seconds_per_batch *= 0.87 if candidate.settings["start_method"] == "spawn" else 1
        return row

    monkeypatch.setattr(Timer, "time", lucky)
    assert sweep(Script(cpu=0.08, batches=20_000)).recommendation.settings == {"num_workers": 2}


def test_the_page_cache_is_not_blamed_for_a_script_that_got_slower():
    notes = " ".join(sweep(Script(blocked=0.08, drift=1.5, disk_bytes=(10**6, 0))).notes)
    assert "drifted" in notes and "page cache" not in notes


def test_rows_with_no_start_method_as_rays_are_ranked():
    model = Model.of(sweep(Script(blocked=0.08), kind="profile"))
    model.loader.settings = settings = {"executor": "process", "num_workers": 2}
    rows = [Trial(settings=settings, status="ok", seconds_per_batch=seconds) for seconds in (2, 1)]
    assert rank(model, rows) == rows[::-1]
