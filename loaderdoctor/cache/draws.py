"""Tells whether a piece of code took a random draw."""

import random
from collections.abc import Iterable

import numpy as np
import torch

from loaderdoctor.probe.inspect.randomness import generator_state


def positions(own: Iterable[object]) -> object:
    """Returns where the global generators and the code's `own` ones stand."""
    of_numpy = np.random.get_state(legacy=False)
    words = [one.tobytes() if isinstance(one, np.ndarray) else one for one in of_numpy.pop("state").values()]
    return (
        random.getstate(),
        torch.get_rng_state().numpy().tobytes(),
        words,
        of_numpy,
        list(map(generator_state, own)),
    )
