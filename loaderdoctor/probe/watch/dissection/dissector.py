"""Decides which fetches are traced, and records what they did."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ...core.recorder import observer, recorder
from ...inspect import randomness, state
from ...inspect.holders import content_size
from ...protocol import events
from ...values.fingerprint import leaves
from ...values.sizes import data_bytes
from .skipped import lines_after_a_skipped_call
from .store_facts import StoreFacts
from .tracer import FetchTracer

_MOST_FETCHES, _ENOUGH_NS, _FEWEST_ENTRIES = 4, 150_000_000, 3
_LINES_KEPT, _WEIGHED = 20, 8
_FEWEST_JOINED = 5  # an image has up to four channels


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
        return self._fetches < _MOST_FETCHES and tracer.trace.is_free and not (has_enough or tracer.gave_up)

    @contextlib.contextmanager
    def fetch(self, dataset: Any) -> Iterator[None]:
        self._fetches += 1
        self._entries_before, self._generators = self._tracer.entries, _generators(dataset)
        with self._tracer.tracing():
            yield

    def record(self, fetcher: Any, pass_id: int, indices: Any, samples: Any, one_by_one: bool) -> None:
        """After any fetch. It does nothing if that one was not traced."""
        before, self._generators, tracer = self._generators, None, self._tracer
        if before is None or tracer.gave_up or tracer.entries == self._entries_before:
            return
        samples = samples if fetcher.auto_collation and type(samples) in (list, tuple) else [samples]
        count, weighed = len(samples), samples[:_WEIGHED]
        entries = tracer.entries - self._entries_before
        joined = 1 if fetcher.auto_collation else self._samples_joined(samples[0], indices)
        self._draws |= tracer.draws > 0 or before != _generators(fetcher.dataset)
        self._samples += len(weighed) * max(1, joined)
        self._delivered += sum(max(data_bytes(one), content_size(one)) for one in weighed)
        self._traced += joined if joined > 1 else entries if one_by_one else count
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
                is_of_batches=not joined,
                counts=dict(tracer.counts),
                draws=self._draws,
                lines=[
                    line.as_work((self._draws and not tracer.draws) or line in in_doubt) for line in dearest
                ],
                stores=tracer.facts.seen,
            )
        )

    def _samples_joined(self, batch: Any, indices: Any) -> int:
        """Counts the samples in a batch that the dataset made itself, or gives 0 where that is unsure.

        A first dimension may count channels or tokens, so a line must also have run that often.
        """
        if type(indices) is list:
            return len(indices)
        shapes: list[Any] = [getattr(leaf, "shape", ()) for leaf in leaves(batch)]
        rows = next((int(shape[0]) for shape in shapes if len(shape) > 1), 0)
        turns = (line.turns / self._tracer.entries for line in self._tracer.lines.values())
        return rows if rows >= _FEWEST_JOINED and any(rows <= one <= rows + 2 for one in turns) else 0


@observer
def _generators(dataset: Any) -> dict[str, int]:
    return {**state.summarise(dataset, None)["generators"], **randomness.global_states()}
