"""Tells whether a piece of code took a random draw, and takes torch's draws for a whole batch at once."""

import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from loaderdoctor.probe.inspect.randomness import generator_state

FRACTION = 0  # In the place of a limit, it asks for a draw from 0 to 1.
_FRACTIONS = 1 << 24  # A float32 is drawn from the low bits of one word.


def positions(own: Iterable[object]) -> object:
    """Returns where the global generators and the code's `own` ones stand."""
    of_numpy = np.random.get_state(legacy=False)
    words = [one.tobytes() if isinstance(one, np.ndarray) else one for one in of_numpy.pop("state").values()]
    return random.getstate(), torchs_position(), words, of_numpy, list(map(generator_state, own))


def torchs_position() -> bytes:
    return bytes(torch.get_rng_state().numpy())


def drawn(limits: Sequence[int]) -> list[float]:
    """Draws a whole number below each limit, or a fraction, as torchvision does for one sample."""
    return [(torch.rand(()) if limit == FRACTION else torch.randint(0, limit, ())).item() for limit in limits]


def drawn_at_once(limits: Sequence[int], samples: int) -> np.ndarray[Any, np.dtype[np.float64]]:
    """Gives the rows that `drawn` would for each sample in turn. Each takes one word of the generator."""
    ahead, count = torch.Generator(), samples * len(limits)
    ahead.set_state(torch.get_rng_state())
    torch.rand(count)
    pairs = torch.empty(count // 2 + 1, dtype=torch.int64).random_(-(2**63), None, generator=ahead)
    words = pairs.numpy().astype(">u8").view(">u4")[:count].reshape(samples, len(limits))
    divisors = np.array([_FRACTIONS if limit == FRACTION else limit for limit in limits], np.int64)
    return np.asarray(words % divisors / np.where(np.equal(limits, FRACTION), _FRACTIONS, 1), np.float64)
