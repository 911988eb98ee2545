"""Times a fetch now and then, and samples its stack meanwhile, in whichever process it runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from time import perf_counter
from typing import Any

from ..core import clocks
from ..core.recorder import on_exit
from ..core.sampling import sampled
from ..protocol.history import Frames
from ..protocol.marks import PROBE_FOLDER, is_user_file
from .diary import Diary
from .inbox import Letter, send
from .loops import name_of

_TIME_EVERY, _SAMPLE_EVERY, _SEND_EVERY = 0.2, 0.01, 0.5
_WORTH_A_LINE = 0.05  # of the time
_Stacks = dict[tuple[tuple[str, int, str], ...], float]
_FETCHER = "torch/utils/data/_utils/fetch.py"


class Fetches:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._due = self._send_due = 0.0
        self._letters: list[Letter] = []
        self._since_timed = 0  # fetches
        self._takes_time = True

    def is_due(self) -> bool:
        self._since_timed += 1
        return perf_counter() >= self._due

    @contextlib.contextmanager
    def timed(self, dataset: Any, diary: Diary | None) -> Iterator[None]:
        is_first = not self._due  # it may open files and import modules
        # Starting the sampling thread costs more than all the other hooks together.
        no_stacks: contextlib.nullcontext[_Stacks] = contextlib.nullcontext({})
        with _sampled() if self._takes_time else no_stacks as stacks:
            began = clocks.stamp()
            yield
            wall, cpu, queued = (one / 1e9 for one in clocks.stamp().since(began))
        self._takes_time = is_first or wall * self._since_timed >= _WORTH_A_LINE * _TIME_EVERY
        self._since_timed = 0
        self._due = perf_counter() + (0 if is_first else _TIME_EVERY)
        counts = {"fetches": 1, "wall": wall, "cpu": cpu, "queued": queued}
        letter = Letter(
            loop=name_of(dataset), counts=counts, stacks=[(list(one), n) for one, n in stacks.items()]
        )
        if is_first:
            on_exit(self._send)
            letter.update({"counts": {"first_fetches": 1, "first_wall": wall}, "stacks": []})
        if diary is not None:
            diary.add_fetches(letter)
        else:
            self._letters.append(letter)
        if diary is None and perf_counter() >= self._send_due:
            self._send()

    def _send(self) -> None:
        letters, self._letters, self._send_due = self._letters, [], perf_counter() + _SEND_EVERY
        send(self._folder, letters)


@contextlib.contextmanager
def _sampled() -> Iterator[_Stacks]:
    """The time at each stack. A call that holds the interpreter lock lets a sample come late."""
    stacks: _Stacks = {}
    last = perf_counter()

    def look(frame: Any) -> None:
        nonlocal last
        if frames := tuple(_within_the_fetch(frame)):
            stacks[frames] = stacks.get(frames, 0) + max(_SAMPLE_EVERY, perf_counter() - last)
        last = perf_counter()

    with sampled(_SAMPLE_EVERY, look):
        yield stacks


def _within_the_fetch(frame: Any) -> Frames:
    """The user's innermost line, and the first and the last library function beneath it."""
    frames: Frames = []
    while frame is not None and not frame.f_code.co_filename.endswith(_FETCHER):
        file = frame.f_code.co_filename
        if not file.startswith(PROBE_FOLDER):
            frames.insert(0, (file, frame.f_lineno or 0, frame.f_code.co_name))
        if is_user_file(file):
            break
        frame = frame.f_back
    return [] if frame is None else frames[:2] + frames[2:][-1:]
