"""Finds the line at which a pass's first fetch spends its time. The look inside comes too late for it."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from ...core.recorder import observer, on_fork, recorder
from ...core.sampling import sampled
from ...core.sites import site_at
from ...protocol import events
from ...protocol.marks import READING, is_user_file
from ...watch.piling import memory_now

_EVERY_SECONDS = 0.04
_MOST_PASSES = 4
_Line = tuple[CodeType, int]


class FirstFetches:
    def __init__(self) -> None:
        self._reset()
        on_fork(self._reset)

    def _reset(self) -> None:
        self._passes = 0

    def watched(self, pass_id: int, context: Any) -> Any:
        self._passes += 1
        return _sampled(pass_id, context) if self._passes <= _MOST_PASSES else context


@contextlib.contextmanager
def _sampled(pass_id: int, context: Any) -> Iterator[None]:
    lines: Counter[tuple[_Line, _Line] | None] = Counter()
    memory = memory_now()[0]
    with sampled(_EVERY_SECONDS, lambda frame: lines.update([_outer_and_inner_line(frame)])), context:
        yield
    lines.pop(None, None)
    outermost: Counter[_Line] = Counter()
    for both, count in lines.items():
        outermost.update({both[0]: count} if both else {})
    for (line, _), (both, _) in zip(outermost.most_common(1), lines.most_common(1)):
        assert both is not None
        grew = memory_now()[0] - memory
        recorder.emit(
            events.FirstFetch(pass_id=pass_id, site=site_at(*line), innermost=site_at(*both[1]), grew=grew)
        )


@observer
def _outer_and_inner_line(frame: FrameType | None) -> tuple[_Line, _Line] | None:
    found = []
    while frame is not None and frame.f_code.co_name != READING:
        if is_user_file(frame.f_code.co_filename) and frame.f_lineno:
            found.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return (found[-1], found[0]) if found and frame is not None else None
