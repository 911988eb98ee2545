import itertools
import random

import pytest

from loaderdoctor.probe.window import Window


def fill(periods, workers=0, rival=0):
    window, now = Window(1.5, workers, max(2, 2 * workers), rival), 0
    for period in periods:
        now += period
        window.add_batch(now)
        if window.is_full():
            return window
    raise AssertionError("never full")


def noisy(period):
    noise = random.Random(1)
    return (period * noise.lognormvariate(0, 0.6) for _ in itertools.count())


def test_without_a_rival_the_whole_window_is_timed():
    assert fill(itertools.repeat(0.01)).now == pytest.approx(1.53, abs=0.02)


def test_time_goes_to_close_calls():
    far, close = (fill(noisy(0.01), rival=rival).now for rival in (0.004, 0.012))
    assert far < 0.5 and close > 1.5


def test_a_steady_tie_ends_early():
    assert fill(itertools.repeat(0.01), rival=0.01).now < 0.5


def test_a_hopeless_candidate_is_dropped_after_a_few_batches():
    assert fill(itertools.repeat(1.0), rival=0.01).batches == 6


def test_bursts_are_judged_by_whole_rounds():
    window = fill(itertools.cycle([0.04, 0, 0, 0]), workers=4, rival=0.01)
    assert window.now < 0.6 and not window.warm_up


def test_a_slow_start_is_left_out():
    window = fill(itertools.chain([0.05] * 12, itertools.repeat(0.01)))
    assert window.warm_up >= 12 and window.now - window.opened >= 1.5


def test_memory_stays_level():
    assert len(fill(itertools.repeat(1e-5))._marks) <= 256
