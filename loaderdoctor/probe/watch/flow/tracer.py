"""Follows the training thread through the user's statements, and links each to those that it needs."""

from __future__ import annotations

from collections import Counter
from inspect import CO_GENERATOR
from time import perf_counter_ns
from types import CodeType, FrameType, ModuleType
from typing import Any, Callable

from ...core.recorder import Fuse, recorder
from ...core.sites import release_locals, stack
from ...core.tracing import Trace, uncompiled
from ...protocol import events
from ...protocol.marks import PROBE_FOLDER, is_user_file
from ...protocol.parts import TracedLine
from ...values.naming import label_of
from ...values.sizes import data_bytes
from . import graph, statements, values
from .graph import Node
from .statements import Name, Span, Statement

_FORWARDS = frozenset(("_call_impl", "forward"))
_COMPILED = "torch/_dynamo/eval_frame.py"
_CLOSE_LOOKS = 3  # at a statement in one step. Later turns of its loop show nothing new.
_WORTH_SAMPLING = 0.03  # of the traced time
_MAX_LINES = 400
_MOST_LINES = 50_000  # in one call
_MOST_CALLS = 256  # of one function in a step, that are followed
_LONGEST_NS = 8_000_000_000
_UNDISTURBED_SECONDS = 1.0
_FUSE = Fuse()


class _Running:
    """One of the user's frames."""

    def __init__(self, frame: FrameType, called_by: Node, caller: _Running | None) -> None:
        self.frame, self.called_by, self.caller = frame, called_by, caller
        self.file = frame.f_code.co_filename
        self.statements = statements.by_line(self.file)
        self.variables: dict[object, Node] = {}
        self.node: Node | None = None  # the statement under way
        self.call: Node | None = None  # its latest call
        self.calls: set[Node] = set()  # all that this run of it has made
        self.is_close = False  # whether this run of the statement is looked at closely
        self.is_new = False  # it was called while tracing
        self.since = self.lines = 0


class Tracer:
    def __init__(self, is_in_loader: Callable[[], bool]) -> None:
        self._is_in_loader = is_in_loader
        self._root = Node("", None)
        self._running: dict[FrameType, _Running] = {}
        self._shared: dict[object, Node] = {}  # globals and attributes, by their holder's id
        self._stores: dict[int, set[Node]] = {}  # by the container's id
        self._looks: Counter[Node] = Counter()
        self._lines: Counter[tuple[CodeType, int]] = Counter()
        self._calls: dict[CodeType, int] = {}  # in this step
        self._runs_model: set[CodeType] = set()
        self._devices: dict[tuple[str, int], str] = {}
        self._operands: dict[tuple[str, int], dict[str, int]] = {}  # the largest of each kind, by line
        self._forward: FrameType | None = None
        self._steps = self._began = 0
        self._suspended: dict[tuple[int, CodeType], dict[object, Node]] = {}  # variables of generators
        on_frame, self._on_event, self._on_result = (
            uncompiled(_FUSE.observer(hook)) for hook in (self._call, self._event, self._result)
        )
        self._trace = Trace(on_frame, on_line=self._on_event, undisturbed_seconds=_UNDISTURBED_SECONDS)

    def begin_step(self) -> None:
        self._steps += 1
        self._looks.clear()
        self._calls.clear()
        if not self._trace.is_free or (self._began and perf_counter_ns() - self._began > _LONGEST_NS):
            return
        self._began, caller = self._began or perf_counter_ns(), None
        for frame in reversed(list(stack())):
            if is_user_file(frame.f_code.co_filename):
                called_by = self._note_call(caller, frame) if caller else self._root
                caller = self._running[frame] = _Running(frame, called_by, caller)
                self._begin_statement(caller)
        self._trace.start()

    def stop(self) -> None:
        self._trace.stop()
        for frame in self._running:
            frame.f_trace = None
            release_locals(frame)
        self._forward = None
        self._running.clear()

    def finish(self) -> bool:
        """Whether what builds the inputs may be a noticeable part of the step."""
        took = perf_counter_ns() - self._began
        self.stop()
        if not self._began or _FUSE.is_blown:
            return False
        data, outermost = graph.data_nodes(self._root), list(stack())[-1].f_code
        lines = [
            TracedLine(
                file=code.co_filename,
                line=line,
                function=getattr(code, "co_qualname", code.co_name).rpartition("<locals>.")[2],
                runs=runs / self._steps,
                is_invariant=statements.is_invariant(code, line),
                operands=self._operands.get((code.co_filename, line), {}),
                device=self._devices.get((code.co_filename, line), "cpu"),
            )
            for (code, line), runs in self._lines.most_common(_MAX_LINES)
        ]
        root = outermost.co_filename, outermost.co_name
        recorder.emit(events.DataFlow(root=root, statements=graph.describe(self._root, data), lines=lines))
        return sum(node.nanoseconds for node in data) >= _WORTH_SAMPLING * took

    def note_model(self) -> None:
        """The innermost of the user's calls under way runs the model, and so do all around it."""
        running = next(filter(None, map(self._running.get, stack())), None)
        self._mark_as_model(running)

    def _mark_as_model(self, running: _Running | None) -> None:
        while running is not None:
            for node in filter(None, (running.node, running.call)):
                node.is_model = True
            self._runs_model.add(running.frame.f_code)
            running = running.caller

    def _call(self, frame: FrameType, _event: str, _value: Any) -> Any:
        code = frame.f_code
        if self._forward is not None or self._is_in_loader():
            return None
        calls = self._calls[code] = self._calls.get(code, 0) + 1
        if calls > _MOST_CALLS and code not in self._runs_model and code.co_name not in _FORWARDS:
            self._pass_over(frame, calls)
            return None
        caller, is_users = self._running.get(frame.f_back), is_user_file(code.co_filename)  # type: ignore[arg-type]
        call = self._note_call(caller, frame) if caller else None
        if code.co_filename.endswith(_COMPILED) or (
            code.co_name in _FORWARDS and values.is_a_model(frame.f_locals.get("self"))
        ):
            self.note_model()
            self._forward, frame.f_trace_lines = frame, False
            return self._on_result
        if is_users:
            caller = caller or next(filter(None, map(self._running.get, stack())), None)
            self._enter(frame, caller)
            return self._on_event
        if caller is None or call is None or not caller.is_close or code.co_filename.startswith(PROBE_FOLDER):
            return None
        frame.f_trace_lines = False
        return self._on_result

    def _pass_over(self, frame: FrameType, calls: int) -> None:
        """Tracing each turn of an inner loop would make a step last minutes."""
        frame.f_trace = None
        if is_user_file(frame.f_code.co_filename):
            self._lines[frame.f_code, frame.f_lineno] += 1
        if not calls % _MOST_CALLS and perf_counter_ns() - self._began > _LONGEST_NS:
            self.stop()

    def _result(self, frame: FrameType, event: str, value: Any) -> Any:
        """Of a call whose lines are not followed."""
        if event == "return" and frame is self._forward:
            self._forward = None
        elif event == "return" and values.has_gradient(value):
            self._mark_as_model(self._running.get(frame.f_back))  # type: ignore[arg-type]
        return self._on_result

    def _note_call(self, caller: _Running, frame: FrameType) -> Node:
        statement, name = caller.node, frame.f_code.co_name
        if statement is None:
            return self._root
        key = name, caller.frame.f_lasti
        call = caller.call = statement.inner.get(key) or Node(caller.file, statement.statement, name)
        if key not in statement.inner or caller.is_close:
            statement.inner[key], call.span = call, statements.running_span(caller.frame)
            self._link_arguments(caller, call, call.span)
            caller.calls.add(call)
        return call

    def _link_arguments(self, running: _Running, node: Node, span: Span) -> None:
        statement = running.node
        assert statement is not None and statement.statement is not None
        arguments = node.arguments = node.arguments or Node(running.file, None)
        node.needs.add(arguments)
        arguments.needs.update(call for call in running.calls if call is not node and span.holds(call.span))
        is_exact = node is statement or span is not statements.EVERYTHING
        for name, place in statement.statement.reads:
            if span.holds(place):
                found = values.values_along(running.frame, name)
                arguments.needs.update(self._bound(running, name, found))
                node.touches_model |= values.has_gradient(found[-1]) or (
                    is_exact and values.is_a_model(found[-1])
                )
                node.reads.update(map(id, found))
                if name not in statement.statement.picks_from:  # which may pick what was stored long ago
                    arguments.may_need.update(self._stores.get(id(found[0]), ()))
                self._note_device(running, found)
                if node is statement and hasattr(found[-1], "__class__"):
                    self._note_operand(running, statement.statement, found[-1])

    def _note_operand(self, running: _Running, statement: Statement, value: Any) -> None:
        label, size = label_of(value), data_bytes(value)
        for line in range(statement.first, statement.last + 1):
            sizes = self._operands.setdefault((running.file, line), {})
            sizes[label] = max(size, sizes.get(label, 0))

    def _note_device(self, running: _Running, found: list[Any]) -> None:
        assert running.node is not None and running.node.statement is not None
        statement = running.node.statement
        for tensor in (tensor for value in found for tensor in values.tensors_in(value)):
            if tensor.device.type != "cpu":
                lines = ((running.file, line) for line in range(statement.first, statement.last + 1))
                self._devices.update(dict.fromkeys(lines, str(tensor.device)))

    def _enter(self, frame: FrameType, caller: _Running | None) -> None:
        call = caller.call if caller else None
        running = self._running[frame] = _Running(frame, call or self._root, caller)
        running.is_new = True
        if frame.f_code.co_flags & CO_GENERATOR:
            running.variables = self._suspended.setdefault((id(frame), frame.f_code), {})
        if (
            running.variables
            or caller is None
            or call is None
            or call.statement is None
            or not caller.is_close
        ):
            return
        passed = {}
        for name, _ in call.statement.reads:
            found = values.values_along(caller.frame, name)
            passed[id(found[-1])] = next(iter(self._bound(caller, name, found)), None)
        for parameter, value in frame.f_locals.items():
            if parameter in frame.f_code.co_freevars:
                continue
            source = passed.get(id(value), None if parameter == "self" else call.arguments)
            if source is not None:
                running.variables[parameter] = source

    def _event(self, frame: FrameType, event: str, value: Any) -> Any:
        running = self._running.get(frame)
        if running is None:
            return None
        if event == "line":
            self._lines[frame.f_code, frame.f_lineno] += 1
            running.lines += 1
            if running.lines == _MOST_LINES and running.is_new and frame.f_code not in self._runs_model:
                frame.f_trace_lines = False
            if running.node is None or running.statements.get(frame.f_lineno) is not running.node.statement:
                self._end_statement(running)
                self._begin_statement(running)
        elif event == "return":
            if running.is_close and values.has_gradient(value):
                self._mark_as_model(running)
            last = running.node
            self._end_statement(running)
            if last is not None and running.called_by.is_model:
                running.called_by.may_need.add(last)
            del self._running[frame]  # of a generator too, or it would keep the step's tensors alive
        return self._on_event

    def _begin_statement(self, running: _Running) -> None:
        statement = running.statements.get(running.frame.f_lineno)
        if statement is None:
            return
        node = running.called_by.inner.get(statement)
        if node is None:  # the statements that follow may now depend on something else
            node = running.called_by.inner[statement] = Node(running.file, statement)
            self._looks.clear()
        self._looks[node] += 1
        running.node, running.is_close = node, self._looks[node] <= _CLOSE_LOOKS
        if running.is_close:
            self._link_arguments(running, node, statements.EVERYTHING)
        running.since = perf_counter_ns()

    def _end_statement(self, running: _Running) -> None:
        node = running.node
        if node is None:
            return
        took = perf_counter_ns() - running.since
        for one in (node, *node.inner.values()):
            one.nanoseconds += took
        if running.is_close and node.statement is not None:
            assert node.arguments is not None
            node.arguments.needs.update(node.inner.values())
            self._note_effects(running, node, node.statement)
        running.node = running.call = None
        running.calls.clear()

    def _note_effects(self, running: _Running, node: Node, statement: Statement) -> None:
        for name in statement.binds:
            found = values.values_along(running.frame, name)
            self._bind(running, name, found, node)
            if not node.is_model and values.has_gradient(found[-1]):
                running.call = None
                self._mark_as_model(running)
        for name in (*statement.stores_in, *statement.calls_on):
            found = values.values_along(running.frame, name)
            if found[-1] is None or issubclass(type(found[-1]), ModuleType):
                continue
            if self._bound(running, name, found):  # it was made in these steps, and is still being built
                self._bind(running, name, found, node)
            else:
                node.changes.add(id(found[-1]))
                if name in statement.stores_in and len(name) == 1:
                    self._stores.setdefault(id(found[-1]), set()).add(node)

    def _slot(self, running: _Running, name: Name, found: list[Any]) -> tuple[dict[object, Node], object]:
        if len(name) > 1:
            return self._shared, (id(found[len(name) - 2]), name[-1])
        holder: _Running | None = running
        while holder is not None and name[0] in holder.frame.f_code.co_freevars:
            if name[0] in holder.variables or holder.caller is None:
                return holder.variables, name[0]
            holder = holder.caller
        code = (holder or running).frame.f_code
        if name[0] in code.co_varnames or name[0] in code.co_cellvars:
            return (holder or running).variables, name[0]
        return self._shared, (id(running.frame.f_globals), name[0])

    def _bind(self, running: _Running, name: Name, found: list[Any], node: Node) -> None:
        table, key = self._slot(running, name, found)
        table[key] = node

    def _bound(self, running: _Running, name: Name, found: list[Any]) -> list[Node]:
        """The statements that last bound the variable, or one of those attributes of it."""
        slots = (self._slot(running, name[:length], found) for length in range(len(name), 0, -1))
        return [table[key] for table, key in slots if key in table]
