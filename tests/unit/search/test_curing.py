"""How the gain of a cure is counted."""

from types import SimpleNamespace

import pytest

from loaderdoctor.cures.cure import Proposal
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Baseline, Finding, Horizon, Loader, Machine, Trial
from loaderdoctor.rules import _rank
from loaderdoctor.search.curing import may_help
from loaderdoctor.search.curing.cured import Cured, NotKept, uncured_pace
from loaderdoctor.search.curing.cured_patch import CuredPatch, worth_a_change
from loaderdoctor.search.curing.pairs import Pair, Pairs

INLINE = {"executor": "inline", "num_workers": 0}


def row(step, wait):
    return Trial(settings=INLINE, status="ok", seconds_per_batch=step + wait, step_seconds=step)


def pairs_of(runs, cache_bytes=None, epochs=10, changes=None):
    """Each run is of the script as it is, of the cure's first epoch and of a later one."""
    loader = Loader(key="a", dataset="Rows", stream=False, settings=INLINE)
    baseline = Baseline(
        wait_share=0.5,
        seconds_per_batch=runs[0][0].seconds_per_batch,
        horizon=Horizon(batches=9, epochs=epochs),
    )
    model = Model(Machine(), loader, baseline)
    cured = Cured(model, (Proposal("", None, 1, cache_bytes=cache_bytes),))
    sweep = SimpleNamespace(job=SimpleNamespace(config=SimpleNamespace(confirm=0)), model=model, as_it_is=[])
    pairs = Pairs(sweep, cured, model.candidate(changes or {}), None)
    pairs.add = lambda: pairs._pairs.append(Pair(*runs[len(pairs._pairs) % len(runs)]))
    return pairs


@pytest.mark.parametrize(("epochs", "gain"), [(2, 10 / 6.5), (11, 5)])
def test_the_first_epoch_of_a_cache_counts(epochs, gain):
    pairs = pairs_of([(row(1, 9), row(1, 11), row(1, 0))], 5_000_000, epochs)
    assert pairs.until_clear(1, {}).ratio == pytest.approx(gain)
    assert f"over {epochs} epochs (assumed" in pairs.caveats()[0]


@pytest.mark.parametrize(
    ("changes", "seconds"),
    [
        ({}, 12),
        ({"main_threads": 1}, 12),
        ({"num_workers": 4}, 11),
        ({"num_workers": 4, "prefetch_factor": 4}, 11),
    ],
)
def test_a_slow_first_run_does_not_make_a_change_look_better_in_the_epoch_that_fills_a_cache(
    changes, seconds
):
    own = {"executor": "process", "num_workers": 2, "start_method": "fork", "prefetch_factor": 2}
    model = Model(
        Machine(),
        Loader(key="a", dataset="Rows", stream=False, settings=own),
        Baseline(wait_share=0.9, seconds_per_batch=21),
    )
    trials = [
        Trial(settings=own, status="ok", seconds_per_batch=21),
        Trial(
            settings={**own, "num_workers": 4},
            status="ok",
            seconds_per_batch=11,
            confirmations=[(12, 11), (11, 12)],
        ),
    ]
    assert uncured_pace(model, trials, {**own, **changes}) == seconds


def test_a_cure_must_beat_the_settings_alone():
    with pytest.raises(NotKept, match=r"settings alone give 1\.95x"):
        pairs_of([(row(1, 1), row(1, 0), row(1, 0))]).until_clear(1.95, {"num_workers": 1})


def test_a_cure_in_the_place_of_settings_needs_less_proof_than_one_that_comes_with_them():
    runs = [(row(0, 1.6 * one), *[row(0, other)] * 2) for one, other in [(0.85, 1), (1.2, 1.2), (1, 0.85)]]
    for changes in ({}, {"num_workers": 2}):
        measured = pairs_of(runs, changes=changes).until_clear(1.35, {"num_workers": 1})
        assert measured.ratio == pytest.approx(1.6, abs=0.1)
    with pytest.raises(NotKept):
        pairs_of(runs, changes={"num_workers": 1}).until_clear(1.35, {"num_workers": 1})


@pytest.mark.parametrize(
    ("is_for_memory", "executors"), [(True, ["process"]), (False, ["process", "inline"])]
)
def test_a_cure_for_the_workers_memory_is_tuned_with_workers(is_for_memory, executors):
    cured = Cured(None, (Proposal("", None, 1, is_for_memory=is_for_memory),))
    assert [one for one in ("process", "inline", "thread") if cured.suits({"executor": one})] == executors


def on_a_varying_machine(wait_after, step_after=1):
    speeds = [(1, 1.25), (1.3, 0.95), (0.9, 1.1)]
    return pairs_of(
        [(row(one, 0.2 * one), *[row(step_after * other, wait_after * other)] * 2) for one, other in speeds]
    )


def test_a_small_gain_shows_against_the_step_of_each_run():
    pairs = on_a_varying_machine(wait_after=0.02)
    assert pairs.until_clear(1, {}).ratio == pytest.approx(1.2 / 1.02)
    assert "against its own training step" in pairs.caveats()[0]


@pytest.mark.parametrize("after", [{"wait_after": 0.19}, {"wait_after": 0, "step_after": 4}])
def test_no_gain_comes_from_noise_or_from_a_slower_step(after):
    with pytest.raises(NotKept):
        on_a_varying_machine(**after).until_clear(1, {})


@pytest.mark.parametrize(
    ("change", "seconds", "wins"),
    [({"num_workers": 1}, 15, True), ({"main_threads": 1}, 15, False), ({"main_threads": 1}, 10, True)],
)
def test_a_thread_limit_needs_its_usual_margin_on_cured_code(change, seconds, wins):
    own = {"executor": "process", "num_workers": 2, "start_method": "fork", "prefetch_factor": 2}
    loader = Loader(key="a", dataset="Rows", stream=False, settings=own)
    model = Model(Machine(), loader, Baseline(wait_share=0.5, seconds_per_batch=18))
    as_it_is = Trial(settings=own, status="ok", seconds_per_batch=18, baseline=True)
    changed = Trial(settings={**own, **change}, status="ok", seconds_per_batch=seconds)
    best = worth_a_change(Cured(model), model, [changed, as_it_is], [as_it_is, changed], [])
    assert best is (changed if wins else None)


def tries_a_cure(advised_wait, step_slowdown=0, fetch_cpu=0):
    """The advised row takes a second, and the first run ten."""
    advised = row(1 - advised_wait, advised_wait).model_copy(update={"wait_share": advised_wait})
    result = SimpleNamespace(trials=[row(9, 1), advised], findings=[])
    job = SimpleNamespace(result=result, wants_cures=True, seconds_left=60)
    model = SimpleNamespace(
        loader=Loader(key="a", dataset="Rows", stream=False, settings=INLINE),
        has_too_few_batches=False,
        waits=True,
        step_slowdown=step_slowdown,
        fetch_cpu=fetch_cpu,
        cpus=2,
        saved_by_dropping=lambda _: 0.01,
    )
    return may_help(job, model, advised)


@pytest.mark.parametrize(("advised_wait", "is_tried"), [(0.9, True), (0.1, False)])
def test_a_cure_is_tried_where_the_advice_still_waits_though_the_first_run_hid_that(advised_wait, is_tried):
    assert tries_a_cure(advised_wait) == is_tried


@pytest.mark.parametrize(
    ("step_slowdown", "fetch_cpu", "is_tried"), [(0.7, 1.2, True), (0.7, 0.5, False), (0, 1.2, False)]
)
def test_a_cure_is_tried_where_loading_still_crowds_a_step_on_the_cpu(step_slowdown, fetch_cpu, is_tried):
    assert tries_a_cure(0.02, step_slowdown, fetch_cpu) == is_tried


@pytest.mark.parametrize(("is_cured", "first"), [(True, "slow-sample-code"), (False, "too-few-workers")])
def test_the_finding_that_a_cure_answers_comes_first(is_cured, first):
    words = {"severity": "warning", "summary": "", "fix": ""}
    findings = [
        Finding(id="too-few-workers", saves_share=0.6, **words),
        Finding(id="slow-sample-code", saves_share=0.5, is_measured=True, **words),
    ]
    assert min(findings, key=lambda one: _rank(one, 1, is_cured)).id == first


def test_samples_that_a_cache_has_no_room_for_keep_their_first_pace():
    model = pairs_of([(row(1, 9), row(1, 9), row(1, 0))], epochs=3)._model
    cured = Cured(model, (Proposal("", None, 1, cache_bytes=1, kept_share=0.75),))
    assert cured.over_the_run(later=2, first=10) == pytest.approx((10 + 4 + 4) / 3)


@pytest.mark.parametrize(("rival_again", "wins"), [(5, True), (9.5, False), (None, False)])
def test_other_settings_for_cured_code_must_win_twice_before_they_cost_a_start(rival_again, wins):
    own = {"executor": "process", "num_workers": 2, "start_method": "fork", "prefetch_factor": 2}
    loader = Loader(key="a", dataset="Rows", stream=False, settings=own)
    model = Model(Machine(), loader, Baseline(wait_share=0.9, seconds_per_batch=20))

    def time(verb, candidate, rival):
        seconds = rival_again if candidate.changes else 10
        return Trial(settings=candidate.in_force, status="ok", seconds_per_batch=seconds)

    patch = object.__new__(CuredPatch)
    patch._cured = Cured(model, (Proposal("", None, 0.5),))
    patch._loaders = SimpleNamespace(sharers=[], tuned=SimpleNamespace(rows=[]))
    lucky = Trial(settings={**own, "num_workers": 1}, status="ok", seconds_per_batch=4)
    sweep = SimpleNamespace(model=model, timer=SimpleNamespace(time=time))
    assert patch._wins_again(sweep, lucky) == wins
