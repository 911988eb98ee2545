import itertools
import random

import pytest

from loaderdoctor.probe.protocol.plan import STEADY_ONLY
from loaderdoctor.probe.watch.window import Window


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


@pytest.mark.parametrize(("rival", "epochs"), [(STEADY_ONLY, 2), (0.01, 1)])
def test_a_confirmation_sees_a_second_epoch_if_the_first_is_short(rival, epochs):
    window, now = Window(1.5, 2, 4, rival), 0
    while not window.is_full():
        for _ in range(8):
            now += 0.02 if window.passes_ended else 0.12
            window.add_batch(now)
        window.end_pass(now)
    assert window.passes_ended == epochs


def test_a_hopeless_candidate_is_dropped_after_a_few_batches():
    assert fill(itertools.repeat(1.0), rival=0.01).batches == 4


def test_slow_rounds_end_with_the_last_batch_that_counts():
    window = fill(itertools.cycle([1.2] + [0] * 7), workers=8, rival=STEADY_ONLY)
    assert window.batches == window.head + 2 * 8 + 1


def test_bursts_are_judged_by_whole_rounds():
    window = fill(itertools.cycle([0.04, 0, 0, 0]), workers=4, rival=0.01)
    assert window.now < 0.6 and not window.warm_up


def test_a_slow_start_is_left_out():
    window = fill(itertools.chain([0.05] * 12, itertools.repeat(0.01)))
    assert window.warm_up >= 12 and window.now - window.opened >= 1.5


def with_long_steps(long_steps):
    window, now = Window(1.5, 0, 2), 0
    while not window.is_full():
        if seconds := long_steps(window.batches):
            window.note_long_step(seconds)
        now += 0.01 + seconds
        window.add_batch(now)
    return window


@pytest.mark.parametrize("step", [2, 3, 24, 140])
@pytest.mark.parametrize("seconds", [2, 600])
def test_a_pause_starts_the_window_again(step, seconds):
    window = with_long_steps(lambda batches: seconds * (batches == step))
    assert 150 <= window.batches - step <= 160


def test_pauses_that_come_back_are_seen_again_and_end_the_window_all_the_same():
    assert 400 <= with_long_steps(lambda batches: 1.0 * (batches % 100 == 0 < batches)).batches <= 500


def test_memory_stays_level():
    assert len(fill(itertools.repeat(1e-5))._marks) <= 256


def until_sure(step_and_wait, steps_wanted=0):
    window, now, waited = Window(1.5, 0, 2), 0, 0
    while not (window.is_full() and window.is_sure(steps_wanted)):
        step, wait = step_and_wait(window.batches)
        now, waited = now + step + wait, waited + wait
        window.add_batch(now, waited=waited)
    return window


@pytest.mark.parametrize("warm_step", [0.2, 0.1])
def test_a_long_warm_up_does_not_pass_for_the_step(warm_step):
    window = until_sure(lambda batch: (warm_step, 0) if batch < 30 else (0.01, 0.07))
    assert window.warm_up >= 28 and window.batches - window.warm_up >= 30


def test_a_steady_loop_is_sure_after_one_window_and_a_wavering_one_is_given_up_on():
    assert until_sure(lambda batch: (0.01, 0.01)).now < 1.7
    assert 12 <= until_sure(lambda batch: (0.01, 0.02 * (batch.bit_length() % 2))).now < 12.2


def test_what_recurs_is_waited_for():
    assert until_sure(lambda batch: (0.01, 0), steps_wanted=402).batches == 402


def test_a_trial_times_whole_cycles_after_the_first():
    window = Window(0.1, 2, 4, cycle=32)
    while not window.is_full():
        window.add_batch(window.now + 0.01)
    assert window.batches == 96
