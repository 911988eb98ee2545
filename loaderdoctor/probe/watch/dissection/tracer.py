"""Traces the user's lines in a fetch, and the calls that they make."""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import inspect
import os
from collections import Counter
from collections.abc import Iterator
from time import perf_counter_ns
from types import CodeType, FrameType
from typing import Any

from ...core.recorder import Fuse
from ...core.sites import site_at
from ...core.tracing import Trace
from ...protocol import syntax
from ...protocol.marks import CONNECTING, OWN_WORK, PROBE_FOLDER, is_user_file, marked
from ...values.naming import label_of, name_of
from ...values.sizes import data_bytes
from ..flow.statements import Statement, by_line
from .origins import MISSING, Origins, look_up
from .store_facts import StoreFacts
from .tally import LineTally

_MOST_SAMPLES, _MOST_NS = 12, 120_000_000  # of one fetch
_UNDISTURBED_SECONDS = 0.1
_BYTES_A_NS = 20  # no memory is filled faster, so a larger value was there before
_MAY_HAVE_READ_NS = 20_000
_FETCHERS = ("torch/utils/data/_utils/fetch.py", "torch/utils/data/dataset.py")
_COUNTED = {"open": "opens", "seek": "seeks", "lseek": "seeks", "connect": "connections"}
_DRAWS = {
    "random",
    "getrandbits",
    "rand",
    "randn",
    "randint",
    "randperm",
    "uniform_",
    "normal_",
    "randn_like",
}
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
_fuse = Fuse()


class _Run:
    """Of one statement, or of one call that it makes."""

    def __init__(self, line: LineTally, inputs: int, began: int, draws: int, name: str = "") -> None:
        self.draws = draws  # before it
        self.line, self.inputs, self.began, self.name = line, inputs, began, name
        self.statement: Statement | None = None
        self.largest = 0


class FetchTracer:
    def __init__(self, facts: StoreFacts) -> None:
        self.facts = facts
        self.lines: dict[tuple[str, int], LineTally] = {}
        self.codes: set[CodeType] = set()  # of the user's functions that ran
        self.counts: Counter[str] = Counter()
        self.entries = self.read = self.nanoseconds = 0  # an entry is one call of the dataset
        self.own = self._charged = self._read_so_far = 0
        self._statements: dict[FrameType, _Run] = {}  # outermost first
        self._calls: dict[FrameType, _Run] = {}  # by the caller
        self._callers: dict[FrameType, FrameType] = {}  # of those that are written in Python
        self._entry: FrameType | None = None
        self._origins = Origins()
        self.draws = self._draws_before_entry = 0
        self._stops_at = self._stops_after = 0
        self.gave_up = False
        self.trace = Trace(self._on_frame, self._on_call, undisturbed_seconds=_UNDISTURBED_SECONDS)

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        self._stops_at, self._stops_after = perf_counter_ns() + _MOST_NS, self.entries + _MOST_SAMPLES
        self.trace.start()
        try:
            yield
        finally:
            self._stop()

    def _stop(self) -> None:
        self.trace.stop()
        self._leave()

    def _leave(self) -> None:
        self._statements, self._calls, self._callers, self._entry = {}, {}, {}, None

    @marked(OWN_WORK)
    def _on_frame(self, frame: FrameType, event: str, value: Any) -> Any:
        return self._on_line if self._entry is not None and is_user_file(frame.f_code.co_filename) else None

    @marked(OWN_WORK)
    def _on_line(self, frame: FrameType, event: str, value: Any) -> Any:
        if self._entry is not None and event != "exception":
            self._timed(self._line_event, frame, event, value)
        return self._on_line

    @marked(OWN_WORK)
    def _on_call(self, frame: FrameType, event: str, value: Any) -> None:
        if event == "call" and _would_suffer(frame.f_code):
            self.gave_up = True
            self._stop()
        elif self._entry is None:
            if event == "call" and _is_entry(frame):
                self._timed(self._enter, frame, event, value)
        elif event == "call":
            # A client's subclass calls on to this one, and must not count again.
            if frame.f_code.co_name == "putrequest" and frame.f_globals.get("__name__") == "http.client":
                self.counts["requests"] += 1
            if frame.f_code.co_name == CONNECTING:
                self.counts["connections"] += 1
            elif _caller_of(frame) in self._statements or self.facts.wants(frame.f_code):
                self._timed(self._call_event, frame, event, value)
        elif event == "return":
            if frame.f_code.co_name == "readinto" and frame.f_globals.get("__name__") == "socket":
                self.counts["received"] += value or 0
            if frame is self._entry or frame in self._callers:
                self._timed(self._return_event, frame, event, value)
        else:
            if event == "c_call" and (counted := _COUNTED.get(value.__name__)):
                self.counts[counted] += 1
            elif event == "c_call" and value.__name__ in _DRAWS:
                self.draws += 1
            if frame in self._statements:
                self._timed(self._compiled_event, frame, event, value)

    def _timed(self, handler: Any, frame: FrameType, event: str, value: Any) -> None:
        """On a clock that stands still while the tracer works."""
        began = perf_counter_ns()
        _handle(handler, frame, event, value, began - self.own)
        if _fuse.is_blown or began > self._stops_at + 4 * _MOST_NS:
            self._stop()
        self.own += perf_counter_ns() - began

    def _enter(self, frame: FrameType, event: str, value: Any, now: int) -> None:
        self._entry, self._origins, self._draws_before_entry = frame, Origins(), self.draws
        self.entries += 1
        self._charged, self._read_so_far = now, bytes_read()
        self.facts.note_owner(frame)
        if is_user_file(frame.f_code.co_filename):
            frame.f_trace = self._on_line

    def _charge(self, now: int) -> None:
        """To the innermost statement."""
        spent, self._charged, read = now - self._charged, now, 0
        if spent > _MAY_HAVE_READ_NS:
            before, self._read_so_far = self._read_so_far, bytes_read()
            read = max(0, self._read_so_far - before)
        self.read += read
        self.nanoseconds += spent
        if self._statements:
            line = next(reversed(self._statements.values())).line
            line.nanoseconds += spent
            line.read += read

    def _line_event(self, frame: FrameType, event: str, value: Any, now: int) -> None:
        code, run = frame.f_code, self._statements.get(frame)
        statement = by_line(code.co_filename).get(frame.f_lineno) if event == "line" else None
        if run is not None and statement is run.statement:
            run.line.turns += frame.f_lineno == run.line.site["line"]
            return
        self._charge(now)
        if run is not None:
            self._end_statement(frame, self._statements.pop(frame), value, now)
        if statement is not None:
            self._statements[frame] = self._begin_statement(frame, statement, now)

    def _begin_statement(self, frame: FrameType, statement: Statement, now: int) -> _Run:
        code = frame.f_code
        key = code.co_filename, statement.first
        if key not in self.lines:
            self.lines[key] = LineTally(site_at(code, statement.first), statement.last)
            self.codes.add(code)
        line, inputs, draws = self.lines[key], [], self.draws
        for name, _ in statement.reads:
            value, lasts = look_up(frame, name)
            if value is not MISSING:
                inputs.append(self._origins.of(value, lasts))
                if self.entries not in line.origins:
                    line.names.add(label_of(value))
                    self.facts.note(value)
                self.draws += "random" in name or name_of(value).startswith(("random.", "numpy.random"))
        run = _Run(line, hash((key, *inputs)), now, draws)
        run.statement = statement
        line.turns += 1
        return run

    def _end_statement(self, frame: FrameType, run: _Run, returned: Any, now: int) -> None:
        assert run.statement is not None
        if frame.f_code.co_name in _COMPREHENSIONS:  # a part of the statement that holds it
            return
        results = [look_up(frame, name)[0] for name in run.statement.binds]
        results = [one for one in (*results, returned) if one is not MISSING and one is not None]
        for name in (*run.statement.calls_on, *run.statement.stores_in):
            changed = look_up(frame, name)[0]
            if not inspect.ismodule(changed):
                self._origins.note(changed, run.inputs)
        run.line.add_run(self.entries, self._origin_of(results, run))
        run.line.follows_a_draw |= self.draws > self._draws_before_entry
        run.line.made += max(run.largest, _made(results, now - run.began))

    def _origin_of(self, results: list[Any], run: _Run) -> int:
        """What gives nothing is there for its effect, and so never counts as a repeat."""
        inputs = run.inputs if run.draws == self.draws else self._origins.unknown()
        origins = tuple(self._origins.note(result, inputs) for result in results)
        return hash(origins) if origins else self._origins.unknown()

    def _call_event(self, frame: FrameType, event: str, value: Any, now: int) -> None:
        self.facts.note_owner(frame)
        code, caller = frame.f_code, _caller_of(frame)
        if caller not in self._statements or caller in self._calls or is_user_file(code.co_filename):
            return
        count = code.co_argcount + code.co_kwonlyargcount
        count += bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
        arguments = [frame.f_locals.get(name) for name in code.co_varnames[:count]]
        is_method = code.co_varnames[:1] == ("self",) and arguments
        owner = name_of(arguments[0]) if is_method else frame.f_globals.get("__name__")
        inputs = arguments[1:] if code.co_name == "__init__" else arguments
        origins = map(self._origins.of, inputs)
        name, self._callers[frame] = f"{owner}.{code.co_name}", caller
        self._calls[caller] = _Run(
            self._statements[caller].line, hash((name, *origins)), now, self.draws, name
        )

    def _return_event(self, frame: FrameType, event: str, value: Any, now: int) -> None:
        if caller := self._callers.pop(frame, None):
            result = frame.f_locals.get("self") if frame.f_code.co_name == "__init__" else value
            self.facts.note(result)
            self._end_call(caller, [] if result is None else [result], now)
        if frame is self._entry:
            self._line_event(frame, event, value, now)
            self._leave()
            if self.entries >= self._stops_after or perf_counter_ns() > self._stops_at:
                self._stop()

    def _compiled_event(self, frame: FrameType, event: str, function: Any, now: int) -> None:
        """Neither the arguments nor the result of a compiled function can be seen."""
        if event == "c_call":
            self._calls[frame] = _Run(self._statements[frame].line, 0, now, self.draws, name_of(function))
        elif frame in self._calls:
            self._end_call(frame, [], now)

    def _end_call(self, caller: FrameType, results: list[Any], now: int) -> None:
        call = self._calls.pop(caller)
        tally = call.line.calls[call.name]
        tally.nanoseconds += now - call.began
        tally.add_run(self.entries, self._origin_of(results, call))
        if statement := self._statements.get(caller):
            statement.largest = max(statement.largest, _made(results, now - call.began))


@_fuse.observer
def _handle(handler: Any, frame: FrameType, event: str, value: Any, now: int) -> None:
    handler(frame, event, value, now)


@functools.lru_cache(maxsize=4096)
def _would_suffer(code: CodeType) -> bool:
    """Tracing copies a frame's variables, which can undo another thread's write, and stops a resize."""
    if not is_user_file(code.co_filename):
        return False
    nodes = ast.walk(syntax.tree(code.co_filename))
    rebound = {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}
    own = filter(None, (by_line(code.co_filename).get(line) for _, line in dis.findlinestarts(code)))
    resizes = any(name[-1] == "resize" for one in own if one.calls_on for name, _ in one.reads)
    return resizes or not rebound.isdisjoint(code.co_freevars + code.co_cellvars)


def _caller_of(frame: FrameType) -> FrameType | None:
    """The write guard stands between the script and some libraries. Its own calls are not the script's."""
    caller, file = frame.f_back, frame.f_code.co_filename
    while caller and "-packages" in file and caller.f_code.co_filename.startswith(PROBE_FOLDER):
        caller = caller.f_back
    return None if file.startswith(PROBE_FOLDER) else caller


def _is_entry(frame: FrameType) -> bool:
    """Whether torch has just asked the dataset for a sample, or for a batch."""
    code, caller = frame.f_code, frame.f_back
    is_plumbing = code.co_filename.startswith(PROBE_FOLDER) or code.co_filename.endswith(_FETCHERS)
    is_asked = caller is not None and caller.f_code.co_filename.endswith(_FETCHERS)
    return is_asked and (code.co_name == "__getitem__" or not is_plumbing)


def _made(results: list[Any], nanoseconds: int) -> int:
    return max((size for size in map(data_bytes, results) if size <= _BYTES_A_NS * nanoseconds), default=0)


def bytes_read() -> int:
    """By the whole process, since libraries read in threads of their own. This very reading is left out."""
    global _own_reads
    try:
        descriptor = os.open("/proc/self/io", os.O_RDONLY)
    except OSError:
        return 0
    try:
        text = os.read(descriptor, 40)
    finally:
        os.close(descriptor)
    before, _own_reads = _own_reads, _own_reads + len(text)
    return int(text.split()[1]) - before


_own_reads = 0
