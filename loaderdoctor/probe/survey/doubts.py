"""Reads the source for reasons why code may not be a plain function of its inputs. Unknown means random.

A rare branch escapes any few samples, so what never ran is judged by the values that its names have now.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import sys
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ..core.stand_ins import is_a_stand_in
from ..effects.live import module_of
from ..protocol.calls import changes_its_object
from ..protocol.marks import is_user_file
from ..protocol.survey import UNSEEN_EFFECT, WHOLE_SELF, hands_self_on, is_for_its_effect
from ..values import graph
from ..values.graph import attribute_of
from ..values.naming import is_code
from . import libraries
from .instrument import definition_of
from .observer import Observer

_NEW_ARRAYS = ("zeros", "ones", "full", "zeros_like", "ones_like", "full_like")
UNKNOWN = object()
_CHANGES = "it changes"


class Verdict:
    def __init__(self, doubt: str = "") -> None:
        self.doubt = doubt
        self._change = ""
        self.reads: set[str] = set()

    @property
    def change(self) -> str:
        """The first of its doubts that is about something which outlives the call."""
        return self.doubt if self.doubt.startswith(_CHANGES) else self._change

    def add(self, other: Verdict) -> Verdict:
        self.doubt, self._change = self.doubt or other.doubt, self.change or other.change
        self.reads |= other.reads
        return self


class Doubts:
    def __init__(self, observer: Observer, roots: dict[str, Any]) -> None:
        self._tallies = observer.tallies
        held = [value for _, value in graph.walk(roots) if graph.is_users(type(value))]
        self._instances = {kind: value for value in reversed(held) for kind in type(value).__mro__}
        self._judged: dict[tuple[FunctionType, int], Verdict] = {}
        self._excused: Any = UNKNOWN

    @contextlib.contextmanager
    def apart_from(self, step: Any) -> Any:
        """A transform that is judged step by step."""
        self._excused, self._judged = step, {}
        try:
            yield
        finally:
            self._excused, self._judged = UNKNOWN, {}

    def of_node(self, node: ast.AST, function: FunctionType, owner: Any = UNKNOWN) -> Verdict:
        """Of that node alone, without those inside it."""
        tally, verdict = self._tallies[node], Verdict()
        is_stored = isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))
        if isinstance(node, ast.Call):
            verdict = self._of_call(node, function, owner)
        elif isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Delete, ast.For)):
            targets = getattr(node, "targets", None) or [node.target]  # type: ignore[union-attr]
            stored = (one for target in targets for one in ast.walk(target) if _is_a_store(one))
            verdict.doubt = next(filter(None, (_changes(one, function) for one in stored)), "")
        elif isinstance(node, ast.Attribute) and not is_stored:
            found = self._value(node, function, owner)
            if isinstance(found, (property, functools.cached_property)):
                getter = found.fget if isinstance(found, property) else found.func
                verdict.add(self.of_callee(getter, True, self._value(node.value, function, owner)))
        if is_for_its_effect(node) and not tally.runs and not _fills_its_own(node, function):
            verdict.reads.add(UNSEEN_EFFECT)
        if tally.draws and not verdict.doubt and self._excused is UNKNOWN:
            verdict.doubt = "it draws at random"
        return verdict

    def _of_call(self, call: ast.Call, function: FunctionType, owner: Any) -> Verdict:
        verdict, name = Verdict(), getattr(call.func, "attr", "")
        if isinstance(call.func, ast.Attribute) and changes_its_object(name):
            holder = self._value(call.func.value, function, owner)
            verdict.doubt = "" if is_code(holder) else _changes(call.func, function)
        if getattr(call.func, "id", "") == "next" and call.args:  # it moves its argument on
            return Verdict(_changes(ast.Attribute(call.args[0], "position"), function))
        for argument in (*call.args, *(one.value for one in call.keywords)):  # as for map()
            if isinstance(given := self._value(argument, function, owner), (FunctionType, MethodType)):
                verdict.add(self.of_callee(given, False))
        if seen := list(self._tallies[call.func].examples.values()):
            return functools.reduce(Verdict.add, (self.of_callee(one, True) for one in seen), verdict)
        callee = self._value(call.func, function, owner)
        if callee is not UNKNOWN:
            holder = self._value(call.func.value, function, owner) if name else UNKNOWN  # type: ignore[attr-defined]
            return verdict.add(self.of_callee(callee, False, holder))
        if not name:
            return verdict.add(Verdict(f"it is not known what {ast.unparse(call.func)} does"))
        is_own = False
        for kind, instance in self._instances.items():  # a method of a value that only a run would show
            if graph.is_users(kind) and name in vars(kind):
                is_own = True
                verdict.add(self.of_callee(vars(kind)[name], False, instance))
        return verdict.add(Verdict(libraries.doubt_about_name(name, has_run=is_own)))

    def _value(self, node: ast.AST, function: FunctionType, owner: Any) -> Any:
        code = function.__code__
        if isinstance(node, ast.Attribute):
            holder = self._value(node.value, function, owner)
            if isinstance(holder, (ModuleType, type)):
                return getattr(holder, node.attr, UNKNOWN)
            found = None if holder is UNKNOWN else attribute_of(holder, node.attr)
            return UNKNOWN if found is None else found
        if not isinstance(node, ast.Name):
            return UNKNOWN
        if node.id == "self":
            kinds = (kind for kind in self._instances if function in vars(kind).values())
            return owner if owner is not UNKNOWN else self._instances.get(next(kinds, None), UNKNOWN)  # type: ignore[arg-type]
        if node.id in code.co_freevars:
            with contextlib.suppress(ValueError):
                return (function.__closure__ or ())[code.co_freevars.index(node.id)].cell_contents
        if node.id in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            return sys.modules.get(node.id, UNKNOWN)  # it may be imported in the function
        return function.__globals__.get(node.id, getattr(builtins, node.id, UNKNOWN))

    def of_callee(self, callee: Any, has_run: bool, owner: Any = UNKNOWN) -> Verdict:
        """A library's object is trusted only if it was seen to run without drawing."""
        if callee is self._excused:
            return Verdict()
        if isinstance(callee, MethodType) and is_a_stand_in(callee):  # the write guard's
            return self.of_callee(vars(callee.__func__)["__wrapped__"], has_run)
        if isinstance(callee, MethodType):
            if not _is_users(callee.__func__):
                module = type(callee.__self__).__module__ if not graph.is_users(type(callee.__self__)) else ""
                return Verdict(self._about(module or callee.__module__, callee.__name__, has_run))
            return self.of_callee(callee.__func__, has_run, callee.__self__)
        inner = _wrapped(callee)
        if inner is not None:
            return functools.reduce(
                Verdict.add, (self.of_callee(one, has_run, owner) for one in inner), Verdict()
            )
        if _is_users(callee):
            return self.of_function(callee, owner)
        kind = callee if isinstance(callee, type) else type(callee)
        if graph.is_users(kind):
            methods = (attribute_of(kind, name) or getattr(kind, name, None) for name in _methods_of(callee))
            own: list[Any] = [one for one in methods if _is_users(one)]
            doubt = "" if own or kind is callee else f"it is not known what {kind.__name__} does"
            return functools.reduce(
                Verdict.add, (self.of_function(one, callee) for one in own), Verdict(doubt)
            )
        name = getattr(callee, "__name__", kind.__name__)
        if not has_run and not hasattr(callee, "__name__"):
            return Verdict(f"{name} was not seen to run")
        return Verdict(self._about(module_of(callee), name, has_run))

    def _about(self, module: str, name: str, has_run: bool) -> str:
        return libraries.doubt_about(module, name, has_run)

    def _nodes_of(self, function: FunctionType, definition: ast.AST) -> Iterator[ast.AST]:
        return ast.walk(definition)

    def of_function(self, function: FunctionType, owner: Any = UNKNOWN) -> Verdict:
        key = function, id(owner)
        if key not in self._judged:
            verdict = self._judged[key] = Verdict()
            definition = definition_of(function)
            if definition is None:
                verdict.doubt = f"the source of {function.__name__} could not be read"
            elif hands_self_on(definition):
                verdict.reads.add(WHOLE_SELF)
            for node in self._nodes_of(function, definition) if definition else ():
                verdict.add(self.of_node(node, function, owner))
                if isinstance(node, (ast.Global, ast.Nonlocal)):
                    verdict.add(Verdict(f"{_CHANGES} {node.names[0]}"))
                elif isinstance(node, ast.Attribute):
                    verdict.reads.add(node.attr)
                elif isinstance(node, ast.Name) and node.id not in function.__code__.co_varnames:
                    verdict.reads.add(node.id)
        return self._judged[key]


def _is_users(function: Any) -> bool:
    return isinstance(function, FunctionType) and is_user_file(function.__code__.co_filename)


def _methods_of(callee: Any) -> tuple[str, ...]:
    return ("__init__", "__post_init__") if isinstance(callee, type) else ("__call__", "forward")


def _wrapped(callee: Any) -> list[Any] | None:
    """What a library's object only passes the call on to."""
    if _is_users(callee) or isinstance(callee, (type, ModuleType)) or graph.is_users(type(callee)):
        return None
    name = type(callee).__name__
    if name in ("Compose", "Sequential") and graph.package_of(callee) in ("torch", "torchvision"):
        return list(callee.transforms if name == "Compose" else callee)
    if isinstance(callee, functools.partial):
        return [callee.func]
    held = (getattr(callee, one, None) for one in ("lambd", "__func__", "__wrapped__"))
    return next(([one] for one in held if one is not None), None)


def _fills_its_own(statement: Any, function: FunctionType) -> bool:
    """As `mask[where] = 1` does, if the function only ever makes `mask` anew."""
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    names = {getattr(one.value, "id", None) if isinstance(one, ast.Subscript) else None for one in targets}
    code, definition = function.__code__, definition_of(function)
    if definition is None or len(names) != 1 or not names <= set(code.co_varnames):
        return False
    nodes = list(ast.walk(definition))
    made = {
        one.targets[0]
        for one in nodes
        if isinstance(one, ast.Assign) and isinstance(one.value, ast.Call)
        if getattr(one.value.func, "attr", "") in _NEW_ARRAYS
    }
    stored = (one for one in nodes if isinstance(one, ast.Name) and not isinstance(one.ctx, ast.Load))
    is_an_argument = any(isinstance(one, ast.arg) and one.arg in names for one in nodes)
    return not is_an_argument and all(one in made for one in stored if one.id in names)


def _is_a_store(node: ast.AST) -> bool:
    return isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load)


def _changes(target: Any, function: FunctionType) -> str:
    """Whether it belongs to something that outlives the call."""
    root = target
    while isinstance(root, (ast.Attribute, ast.Subscript)):
        root = root.value
    if not isinstance(root, ast.Name) or function.__name__ in ("__init__", "__post_init__"):
        return ""
    code = function.__code__
    is_own = root.id != "self" and root.id in (*code.co_varnames, *code.co_cellvars)
    return "" if is_own else f"{_CHANGES} {ast.unparse(target.value if root.id != 'self' else target)}"
