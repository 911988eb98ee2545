import random

import pytest

from loaderdoctor.measure.duplicates import find_duplicates


def test_workers_that_each_read_the_whole_stream():
    assert find_duplicates([[(n,) for n in range(16)]] * 4, False).copies == 4


def test_the_whole_stream_in_another_order_for_each_worker():
    streams = [[(n,) for n in random.Random(seed).sample(range(100), 100)] for seed in range(2)]
    assert find_duplicates(streams, True).copies == 2


def test_random_augmentation_does_not_hide_repeated_labels():
    rng = random.Random(0)
    labels = [rng.randrange(10) for _ in range(16)]
    assert find_duplicates([[(rng.getrandbits(60), label) for label in labels] for _ in range(2)], False)


def test_shards_are_no_repeat():
    assert find_duplicates([[(n, n // 2 % 10) for n in range(w, 200, 2)] for w in range(2)], True) is None


@pytest.mark.parametrize("values", [1, 2, 10, 100, 1000, 10_000])
@pytest.mark.parametrize("length", [16, 300])
def test_sampling_with_replacement_is_no_repeat(values, length):
    rng = random.Random(values)
    for _ in range(50):
        streams = [[(rng.randrange(values),) for _ in range(length)] for _ in range(3)]
        assert find_duplicates(streams, False) is None


def test_a_label_that_counts_round_beside_made_up_inputs_is_no_repeat():
    rng = random.Random(0)
    assert (
        find_duplicates([[(rng.getrandbits(60), n % 10) for n in range(16)] for _ in range(2)], False) is None
    )
