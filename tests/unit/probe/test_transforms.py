import albumentations
import numpy as np
import pytest

from loaderdoctor.probe.inspect.pairing import Pairing
from loaderdoctor.probe.inspect.transforms import _Timed


@pytest.mark.parametrize(
    ("step", "draws"),
    [
        (albumentations.Resize(4, 4), False),
        (albumentations.HorizontalFlip(p=0.01), True),
        (albumentations.RandomCrop(4, 4), True),
    ],
)
def test_a_step_with_a_generator_of_its_own_is_random_if_it_draws_more_than_a_sure_toss(step, draws):
    timed = _Timed("steps[0]", step, Pairing())
    timed(image=np.zeros((8, 8, 3), np.uint8))
    assert timed._facts["draws"] == draws
