"""Decides which fetches are traced, and records what they did."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from ...core.recorder import observer, recorder
from ...inspect import randomness, state
from ...inspect.holders import content_size
from ...inspect.sizes import data_bytes
from ...protocol import events
from .skipped import lines_after_a_skipped_call
from .store_facts import StoreFacts
from .tracer import FetchTracer

_MOST_FETCHES, _ENOUGH_NS, _FEWEST_ENTRIES = 4, 150_000_000, 3
_LINES_KEPT, _WEIGHED = 20, 8


class Dissector:
    """Of one dataset, in one process."""

    def __init__(self, wanted: dict[str, list[str]]) -> None:
        self._tracer = FetchTracer(StoreFacts(wanted))
        self._fetches = self._samples = self._delivered = 0
        self._traced = 0.0  # samples
        self._entries_before = 0
        self._generators: dict[str, int] | None = None
        self._draws = False

    @property
    def is_due(self) -> bool:
        """Never beside a debugger, or another tracer of ours."""
        tracer = self._tracer
        has_enough = tracer.nanoseconds + tracer.own > _ENOUGH_NS and tracer.entries >= _FEWEST_ENTRIES
        is_free = sys.gettrace() is None and sys.getprofile() is None
        return self._fetches < _MOST_FETCHES and is_free and not (has_enough or tracer.gave_up)

    @contextlib.contextmanager
    def fetch(self, dataset: Any) -> Iterator[None]:
        self._fetches += 1
        self._entries_before, self._generators = self._tracer.entries, _generators(dataset)
        with self._tracer.tracing():
            yield

    def record(self, fetcher: Any, pass_id: int, samples: Any, one_by_one: bool) -> None:
        """After any fetch. It does nothing if that one was not traced."""
        before, self._generators, tracer = self._generators, None, self._tracer
        if before is None or tracer.gave_up or tracer.entries == self._entries_before:
            return
        samples = samples if fetcher.auto_collation and type(samples) in (list, tuple) else [samples]
        count, weighed = len(samples), samples[:_WEIGHED]
        self._draws |= tracer.draws > 0 or before != _generators(fetcher.dataset)
        self._samples += len(weighed)
        self._delivered += sum(max(data_bytes(one), content_size(one)) for one in weighed)
        self._traced += tracer.entries - self._entries_before if one_by_one else count
        dearest = sorted(tracer.lines.values(), key=lambda line: -line.nanoseconds)[:_LINES_KEPT]
        in_doubt = lines_after_a_skipped_call(tracer)
        recorder.emit(
            events.Dissected(
                pass_id=pass_id,
                samples=int(self._traced),
                entries=tracer.entries,
                nanoseconds=tracer.nanoseconds,
                read=tracer.read,
                delivered=self._delivered // max(1, self._samples),
                counts=dict(tracer.counts),
                draws=self._draws,
                lines=[
                    line.as_work((self._draws and not tracer.draws) or line in in_doubt) for line in dearest
                ],
                stores=tracer.facts.seen,
            )
        )


@observer
def _generators(dataset: Any) -> dict[str, int]:
    return {**state.summarise(dataset, None)["generators"], **randomness.global_states()}
