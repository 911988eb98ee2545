"""Reads from the running script's `range` loops and `%` conditions how long it is, and what recurs."""

from __future__ import annotations

import ast
import math
import operator
from types import FrameType
from typing import Callable, NamedTuple

from ..core.sites import release_locals, site_at, stack
from ..libraries import FRAMEWORKS
from ..protocol import events
from ..protocol.parts import Recurring
from ..protocol.syntax import called_name
from .scopes import around, user_frames, value_of

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_MAX_RECURRING = 8


class _Counter(NamedTuple):
    """A `for` over a range, that is under way."""

    frame: int
    line: int
    turns: range
    value: int


class ScheduleReader:
    """It looks twice in one pass. Counters that have moved meanwhile count steps, and the others epochs."""

    def __init__(self) -> None:
        self.recurring: list[Recurring] = []
        self.batches: int | None = None
        self.is_only_pass = False  # no other loop is around it
        self.turns: int | None = None  # of that only pass, if it is over a range
        self._stands_alone = False
        self._first: list[_Counter] | None = None
        self._runs_every: int | None = None
        self._batches_at_first = 0
        self._is_done = False

    def begin(self, batches: int) -> None:
        """`batches` have been taken so far."""
        if self._is_done:
            return
        frames = user_frames()
        self._first, self._batches_at_first = _counters(frames), batches
        self.recurring = [one for frame in frames for one in _recurring(frame)][-_MAX_RECURRING:]
        loops = [node for frame in frames for node in around(frame) if isinstance(node, (ast.For, ast.While))]
        self.is_only_pass = len(loops) == 1
        self.turns = len(self._first[0].turns) if self.is_only_pass and self._first else None
        # A lone `while`, or a `for` over a range, may begin the loader again and again.
        self._stands_alone = self.is_only_pass and isinstance(loops[0], ast.For) and not self._first
        self._runs_every = runs_every()

    def finish(self, loop: str, batches: int) -> events.Schedule | None:
        first, self._first = self._first, None
        if first is None or batches < 2:
            return None
        self._is_done = True
        frames = user_frames()
        now = {(one.frame, one.line): one.value for one in _counters(frames)}
        _release(frames)
        epochs = None
        for counter in first:
            moved = (
                now.get((counter.frame, counter.line), counter.value) - counter.value
            ) / counter.turns.step
            if moved > 0:
                each_turn = round((batches - self._batches_at_first) / moved, 1)
                self.batches = math.ceil((epochs or 1) * len(counter.turns) * each_turn)
                break
            if (counter.frame, counter.line) in now:
                epochs = len(counter.turns)
        return events.Schedule(
            loop=loop,
            epochs=epochs or _frameworks_epochs(),
            batches=self.batches,
            recurring=self.recurring,
            runs_every=self._runs_every,
            stands_alone=self._stands_alone,
        )


def _frameworks_epochs() -> int | None:
    told = (framework.epochs_in(frame) for frame in stack() for framework in FRAMEWORKS)
    return next((epochs for epochs in told if type(epochs) is int and epochs > 0), None)


def runs_every() -> int | None:
    """By a `%` condition around the line that is running."""
    frames = user_frames()
    conditions = [(frame, node) for frame in frames for node in around(frame) if isinstance(node, ast.If)]
    every = max(filter(None, (_divisor(node, frame) for frame, node in conditions)), default=None)
    _release(frames)
    return every


def _release(frames: list[FrameType]) -> None:
    for frame in frames:
        release_locals(frame)


def _counters(frames: list[FrameType]) -> list[_Counter]:
    found = []
    for frame in frames:
        for node in around(frame):
            if isinstance(node, ast.For) and (turns := _range(node.iter, frame)):
                value = _number(
                    node.target.elts[0] if isinstance(node.target, ast.Tuple) else node.target, frame
                )
                if value is not None and value in turns:
                    found.append(_Counter(id(frame), node.lineno, turns, value))
    return found


def is_the_last_epoch() -> bool:
    """Whether every loop around the one that takes the batches is over a range, and in its last turn."""
    frames = user_frames()
    loops = [
        (one, frame) for frame in frames for one in around(frame) if isinstance(one, (ast.For, ast.While))
    ]
    is_the_last = bool(loops[1:]) and all(is_in_its_last_turn(*one) for one in loops[:-1])
    _release(frames)
    return is_the_last


def is_in_its_last_turn(loop: ast.stmt, frame: FrameType) -> bool:
    return any(one.line == loop.lineno and one.value == one.turns[-1] for one in _counters([frame]))


def _range(node: ast.expr, frame: FrameType) -> range | None:
    if not isinstance(node, ast.Call) or not node.args:
        return None
    name = called_name(node)
    if name in ("tqdm", "track", "zip"):
        return _range(node.args[0], frame)
    numbers = [number for argument in node.args if (number := _number(argument, frame)) is not None]
    is_range = name in ("range", "trange") and len(numbers) == len(node.args) <= 3 and 0 not in numbers[2:]
    return range(*numbers) if is_range else None


def _recurring(frame: FrameType) -> list[Recurring]:
    loops = [node for node in around(frame) if isinstance(node, (ast.For, ast.While))]
    conditions = (node for loop in loops[-1:] for node in ast.walk(loop) if isinstance(node, ast.If))
    return [
        Recurring(every=every, site=site_at(frame.f_code, node.lineno))
        for node in conditions
        if (every := _divisor(node, frame))
    ]


def _divisor(condition: ast.If, frame: FrameType) -> int | None:
    for node in ast.walk(condition.test):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
            every = _number(node.right, frame)
            return every if every and every > 1 else None
    return None


def _number(node: ast.expr, frame: FrameType) -> int | None:
    value = value_of(node, frame)
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        left, right = _number(node.left, frame), _number(node.right, frame)
        if left is not None and right is not None and (right or not isinstance(node.op, ast.FloorDiv)):
            value = _OPERATORS[type(node.op)](left, right)
    return value if type(value) is int and abs(value) < 2**53 else None
