from types import SimpleNamespace

import pytest

from loaderdoctor.search.free_pace import _has_sped_up


@pytest.mark.parametrize(
    ("free", "step_again", "expected"),
    [(0.033, 0.034, True), (0.033, 0.045, False), (0.033, None, False), (0.044, 0.001, False)],
    ids=["it was warming up", "loading slows it", "the trial failed", "too small to check"],
)
def test_a_step_that_has_warmed_up_is_not_a_gain_from_free_loading(free, step_again, expected):
    model = SimpleNamespace(
        baseline=SimpleNamespace(step_seconds=0.046, seconds_per_batch=0.05), candidate=dict
    )
    again, job = (
        SimpleNamespace(step_seconds=step_again, seconds_per_batch=step_again),
        SimpleNamespace(as_it_is=[]),
    )
    assert (
        _has_sped_up(SimpleNamespace(model=model, job=job, is_up=True, time=lambda *_: again), free)
        == expected
    )
    assert job.as_it_is == [again] * (free == 0.033 and step_again is not None)
