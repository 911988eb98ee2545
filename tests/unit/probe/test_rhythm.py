import pytest

from loaderdoctor.probe.watch.rhythm import BACKWARD, LONG_STEP, OPTIMIZER, Rhythm


def learnt(*beats):
    rhythm = Rhythm()
    for sign, batches in beats:
        rhythm.learns_from(sign, batches)
    return rhythm.cycle, rhythm.batches_a_step


@pytest.mark.parametrize(
    ("beats", "expected"),
    [
        ([(OPTIMIZER, 4), (OPTIMIZER, 8)], (4, 4)),
        ([(BACKWARD, 32), (BACKWARD, 32), (BACKWARD, 64)], (32, 32)),
        ([(LONG_STEP, 3), (LONG_STEP, 11), (LONG_STEP, 19)], (8, 1)),
        ([(OPTIMIZER, 2), (OPTIMIZER, 4), (LONG_STEP, 10), (LONG_STEP, 20)], (10, 2)),
        ([(OPTIMIZER, 1), (OPTIMIZER, 2), (OPTIMIZER, 3)], (1, 1)),
        ([(LONG_STEP, 5), (LONG_STEP, 12), (LONG_STEP, 30)], (1, 1)),
    ],
)
def test_a_cycle_is_the_same_distance_twice(beats, expected):
    assert learnt(*beats) == expected
