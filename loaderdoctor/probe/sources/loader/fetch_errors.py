"""Records which sample a fetch failed on. All is read from the traceback, so a sound fetch pays nothing."""

from __future__ import annotations

import traceback
from types import FrameType
from typing import Any

from ...core.recorder import is_from_signal_handler, observer, recorder
from ...core.sites import site_at
from ...inspect import loaders, stored
from ...protocol import events
from ...protocol.marks import COLLATING, is_user_file
from ...protocol.samples import SampleForm
from ...values.forms import forms_of

_MOST_SAMPLES = 1024


@observer
def record_error(fetcher: Any, pass_id: int, indices: Any, error: Exception) -> None:
    if is_from_signal_handler(error):  # as torch's, for a dead worker of another loader
        return
    steps = list(traceback.walk_tb(error.__traceback__))
    frames = [frame for frame, _ in steps]
    own = [(frame.f_code, line) for frame, line in steps if is_user_file(frame.f_code.co_filename)]
    in_collate = any(frame.f_code.co_name == COLLATING for frame in frames)
    recorder.emit(
        events.FetchFailed(
            pass_id=pass_id,
            error=f"{type(error).__name__}: {error}"[:1000],
            site=site_at(*own[-1]) if own else None,
            in_collate=in_collate,
            samples=_collated(fetcher, indices, frames) if in_collate else _being_read(frames),
        )
    )


class _Names:
    def __init__(self) -> None:
        self._listings: dict[int, list[Any]] = {}

    def of(self, dataset: Any, index: int) -> str:
        if id(dataset) not in self._listings:
            size = loaders.length(dataset) or -1
            stores = stored.stores(dataset, {size}).values()
            self._listings[id(dataset)] = [one for one in stores if stored.length(one) == size]
        return stored.name_of(self._listings[id(dataset)], index)


def _collated(fetcher: Any, indices: Any, frames: list[FrameType]) -> list[SampleForm]:
    fetches = (frame.f_locals for frame in frames if frame.f_code.co_name == "fetch")
    samples = next((names["data"] for names in fetches if "data" in names), None)
    if not fetcher.auto_collation or not isinstance(samples, list):
        return []
    numbers = list(map(stored.as_index, indices)) if len(indices) == len(samples) else [None] * len(samples)
    found, names = [], _Names()
    for number, sample in zip(numbers[:_MOST_SAMPLES], samples):
        place = None if number is None else stored.innermost(fetcher.dataset, number)
        index, name = (place[1], names.of(*place)) if place else (None, "")
        found.append(SampleForm(index=index, name=name, parts=forms_of(sample)))
    return found


def _being_read(frames: list[FrameType]) -> list[SampleForm]:
    """By the index that the outermost dataset was given, apart from torch's wrappers."""
    for frame in frames:
        code = frame.f_code
        is_wrapper = frame.f_globals.get("__name__") == "torch.utils.data.dataset"
        if code.co_name == "__getitem__" and code.co_argcount >= 2 and not is_wrapper:
            dataset, given = (frame.f_locals.get(name) for name in code.co_varnames[:2])
            index = stored.as_index(given)
            is_called_by_torch = frame.f_back is None or not is_user_file(frame.f_back.f_code.co_filename)
            if index is None or not is_called_by_torch:
                break
            return [SampleForm(index=index, name=_Names().of(dataset, index), parts=[])]
    return []
