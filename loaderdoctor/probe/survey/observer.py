"""Follows samples through instrumented code three times: for time, for values, and under other seeds."""

from __future__ import annotations

import ast
import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

from ..inspect import randomness
from ..protocol.survey import MOSTLY_BLOCKED, Seen, Value, is_self, span_of
from . import timing, values
from .instrument import Code
from .signs import Signs

_MOST_LOOKS = 12  # at one node, in one sample
_MAY_DRAW = (ast.Call, ast.Subscript, ast.stmt)
_OTHER_SEEDS = 1000
_NO_WAIT = "it was not seen to wait"
_DEAREST_LOOK_NS = 10_000  # beyond that, it is the machine that has slowed down
# The node, the time on the clock and on a CPU, and how many looks, draws and opens came before.
_Start = tuple[int, int, int, int, int, int]


class Tally:
    def __init__(self) -> None:
        self.runs = self.computing = 0
        self.times: Counter[int] = Counter()  # by sample
        self.looks: Counter[int] = Counter()  # at the nodes within it, which those times include
        self.results: dict[tuple[int, int], list[int]] = defaultdict(list)  # by round and sample
        self.value: Value | None = None
        self.examples: dict[object, Any] = {}  # of what is called, and of `self`
        self.draws = self.is_changed_later = False
        self.pickled: int | None = 0
        self.paths: set[int] = set()
        self.opened: set[int] = set()

    @property
    def blocked(self) -> float:
        return max(0, 1 - self.computing / max(1, sum(self.times.values()))) if self.computing else 0


class Judges(NamedTuple):
    """Each gives its verdict on a node of a function."""

    to_keep: Callable[[ast.AST, Any], Any]
    in_advance: Callable[[ast.AST, Any], Any]
    in_threads: Callable[[ast.AST, Any], Any]


class Observer:
    def __init__(self, signs: Signs) -> None:
        self._signs = signs
        self._nodes: list[ast.AST] = []
        self.tallies: dict[ast.AST, Tally] = defaultdict(Tally)
        self._where: tuple[int, int] | None = None  # round and sample, once values are looked at
        self._draws, self._generators = 0, signs.generators()
        self._held: list[tuple[Tally, Any, int]] = []
        self._whole = Tally()  # of each sample
        self.samples = self._looks = 0

    def number(self, node: ast.AST) -> int:
        self._nodes.append(node)
        return len(self._nodes) - 1

    def follow(self, dataset: Any, indices: list[Any]) -> None:
        began = timing.now()
        for index in indices:  # Python's own loops are far slower here
            self._looks = 0
            self._whole.times[self.samples] = timing.each(dataset.__getitem__, [index])[1]
            self._whole.looks[self.samples] = self._looks
            self.samples += 1
            if timing.has_enough(self.samples, began):
                break
        indices = indices[: self.samples]
        for turn, some in enumerate((indices, indices[: len(indices) // 2])):
            for sample, index in enumerate(some):
                with randomness.pinned(sample + turn * _OTHER_SEEDS), self._signs.listening():
                    self._where, self._generators = (turn, sample), self._signs.generators()
                    dataset[index]
                    self._look_again()

    def _look_again(self) -> None:
        now = {id(value): value for _, value, _ in self._held}
        digests = {key: values.digest(value) for key, value in now.items()}
        for tally, value, digest in self._held:
            tally.is_changed_later |= digests[id(value)] != digest
        self._held.clear()

    def begin(self, number: int) -> _Start:
        self._looks += 1
        return (
            number,
            timing.now(),
            self._computing(number),
            self._looks,
            self._draws,
            len(self._signs.opened),
        )

    def _computing(self, number: int) -> int:
        """This clock is dearer to read, and only a call can wait."""
        return time.thread_time_ns() if isinstance(self._nodes[number], ast.Call) else 0

    def end(self, start: _Start, value: Any) -> Any:
        number, began, computing, looks, draws, opens = start
        node = self._nodes[number]
        tally = self.tallies[node]
        if self._where is None:
            tally.runs += 1
            tally.computing += self._computing(number) - computing
            tally.times[self.samples] += timing.now() - began
            tally.looks[self.samples] += self._looks - looks
            return value
        results = tally.results[self._where]
        tally.opened.update(self._signs.opened[opens:])
        if tally.value is None and isinstance(node, ast.Attribute) and is_self(node.value):
            tally.pickled = values.pickled_size(value)
        if len(results) < _MOST_LOOKS:
            if isinstance(node, _MAY_DRAW) and (now := self._signs.generators()) != self._generators:
                self._draws, self._generators = self._draws + 1, now
            results.append(0 if isinstance(node, ast.stmt) else self._look_at(value, tally))
        tally.draws |= self._draws != draws
        return value

    @contextlib.contextmanager
    def statement(self, number: int) -> Iterator[None]:
        start = self.begin(number)
        try:
            yield
        finally:
            self.end(start, None)

    def _look_at(self, value: Any, tally: Tally) -> int:
        kind, digest = values.kind_of(value), values.digest(value)
        if tally.value is None:
            tally.value = values.describe(value)
        elif tally.value["kind"] != kind:
            tally.value["kind"] = "data" if {kind, tally.value["kind"]} == {"plain", "data"} else "other"
        elif kind == "data":
            tally.value["size"] += (values.size_of(value) - tally.value["size"]) // len(tally.results)
        if kind in ("data", "step"):
            self._held.append((tally, value, digest))
        if kind in ("code", "step", "other") and len(tally.examples) < _MOST_LOOKS:
            tally.examples.setdefault(id(getattr(value, "__func__", value)), value)
        if (path := self._signs.named_by(value)) is not None:
            tally.paths.add(path)
        return digest

    def _unobserved(self, tally: Tally, plain: int) -> int:
        """Its usual time, if a sample takes `plain` with nobody looking.

        Looking makes a loop of Python many times slower, which would hide whatever else is slow.
        """
        times = []
        for sample, spent in tally.times.items():
            whole, looks = self._whole.times[sample], self._whole.looks[sample]
            a_look = min(_DEAREST_LOOK_NS, max(0, whole - plain) / max(1, looks))
            share = (spent - a_look * tally.looks[sample]) / max(1, whole - a_look * looks)
            times.append(round(plain * min(1, max(0, share))))
        return timing.usual(times or [0]) * len(times) // self.samples

    def report(self, code: Code, judges: Judges, nanoseconds: int) -> list[Seen]:
        """Times are scaled to those of the code as it is."""
        found, watched = [], set(self._nodes)
        waits = any(one.blocked >= MOSTLY_BLOCKED for one in self.tallies.values())
        for definition, function in code.items():
            for node in filter(watched.__contains__, ast.walk(definition)):
                assert isinstance(node, (ast.expr, ast.stmt))
                tally, verdict = self.tallies[node], judges.to_keep(node, function)
                results = [tally.results.get((0, sample)) for sample in range(self.samples)]
                again = ((sample, seen) for (turn, sample), seen in tally.results.items() if turn)
                found.append(
                    Seen(
                        file=function.__code__.co_filename,
                        span=span_of(node),
                        is_statement=isinstance(node, ast.stmt),
                        doubt=verdict.doubt,
                        in_advance=judges.in_advance(node, function).doubt if waits else _NO_WAIT,
                        in_threads=judges.in_threads(node, function).doubt if waits else _NO_WAIT,
                        blocked=tally.blocked,
                        reads=sorted(verdict.reads),
                        runs=tally.runs,
                        nanoseconds=self._unobserved(tally, nanoseconds),
                        value=tally.value,
                        results=[(seen and hash(frozenset(seen))) or None for seen in results],
                        repeats=all(results[sample] in (None, seen) for sample, seen in again),
                        is_changed_later=tally.is_changed_later,
                        pickled=tally.pickled,
                        paths=sorted(tally.paths),
                        opened=sorted(tally.opened),
                    )
                )
        return found
