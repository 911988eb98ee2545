from types import SimpleNamespace

import pytest

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Baseline, Loader, Machine, Recommendation
from loaderdoctor.search.every_loader import _count_the_losses, _gains_too_little
from loaderdoctor.search.joined_advice import join_advice
from tests.unit.simulation import INLINE


def advised(key, speedup, run_share, trains, **more):
    loader = Loader(
        key=key, dataset="Data", stream=False, settings=INLINE, trains=trains, run_share=run_share
    )
    model = Model(Machine(), loader, Baseline(wait_share=0.5, seconds_per_batch=1))
    interval = 0.9 * speedup, 1.1 * speedup
    return model, Recommendation(
        settings={"num_workers": len(key)}, speedup=speedup, interval=interval, **more
    )


def test_the_gain_of_the_run_weighs_each_loop_by_its_share():
    train, val = advised("train", 2, 0.4, True), advised("val", 5, 0.5, False, data="same-samples")
    joined = join_advice(train[0], [train, val])
    assert (joined.settings, joined.loaders) == ({"num_workers": 5}, {"val": {"num_workers": 3}})
    assert (joined.speedup, joined.run_speedup, joined.data) == (2, pytest.approx(2.5), "same-samples")


def test_advice_for_another_loader_alone_leaves_the_tuned_one_as_it_is():
    joined = join_advice(advised("train", 2, 0.4, True)[0], [advised("val", 5, 0.5, False)])
    assert (joined.settings, joined.speedup, joined.run_speedup) == ({}, 1, pytest.approx(1 / 0.6))


def test_the_gains_of_zipped_loaders_follow_one_another():
    first, second = advised("a", 2, 1, True), advised("bb", 1.5, 1, True)
    joined = join_advice(first[0], [first, second])
    assert (joined.speedup, joined.run_speedup) == (3, pytest.approx(3))


@pytest.mark.parametrize(
    ("lost", "gain", "is_withheld"), [(0, 1.25, False), (0.1, 1 / 0.9, False), (0.3, 1 / 1.1, True)]
)
def test_what_a_shared_flag_costs_a_loop_with_no_advice_is_counted(lost, gain, is_withheld):
    train, (val, _) = advised("train", 2, 0.4, True), advised("val", 1, 0.1, False)
    joined = join_advice(train[0], [train])
    sweeps = [SimpleNamespace(model=model, run_share_lost_with=lambda _: lost) for model in (train[0], val)]
    proof = SimpleNamespace(reached={"train": {"num_workers": 5}, "val": {"num_workers": 5}})
    losers = _count_the_losses(joined, [train], proof, SimpleNamespace(sweeps=sweeps))
    assert (joined.run_speedup, bool(losers)) == (pytest.approx(gain), is_withheld)


@pytest.mark.parametrize(("share", "is_too_little"), [(0.06, True), (0.12, False)])
def test_a_gain_outside_the_training_must_matter_to_the_run(share, is_too_little):
    val = advised("val", 2, share, False)
    joined = join_advice(advised("train", 2, 0.4, True)[0], [val])
    result = SimpleNamespace(whole_run=SimpleNamespace(setup=0.1))
    assert _gains_too_little(joined, [val], result) == is_too_little
