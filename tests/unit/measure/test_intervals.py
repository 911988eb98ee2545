import random

from loaderdoctor.measure import intervals


def confirm(rng, truth, noise):
    pairs = []
    while intervals.needs_another_pair(pairs, intervals.SMALLEST_GAIN):
        pairs.append((truth * rng.lognormvariate(0, noise), rng.lognormvariate(0, noise)))
    return pairs


def share(test, truth, noise):
    rng = random.Random(0)
    return sum(test(confirm(rng, truth, noise)) for _ in range(2000)) / 2000


def is_shown(pairs):
    return intervals.is_shown(pairs, intervals.SMALLEST_GAIN)


def test_no_gain_passes_at_most_one_time_in_twenty():
    assert share(is_shown, 1.0, 0.1) <= 0.05


def test_a_real_gain_passes_through_noise():
    assert share(is_shown, 1.35, 0.1) >= 0.95


def test_the_interval_covers_the_truth():
    def covers(pairs):
        return intervals.speedup(pairs).low <= 3 <= intervals.speedup(pairs).high

    assert share(covers, 3, 0.1) >= 0.93


def test_runs_that_agree_by_luck_do_not_give_a_point():
    measured = intervals.speedup([(2.0, 1.0), (2.0, 1.0)])
    assert measured.low < 1.9 and measured.high > 2.1
