"""Gives the user's functions code that shows each expression and statement to an observer."""

from __future__ import annotations

import ast
import contextlib
import copy
import gc
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, Callable

from ..core.tracing import Trace
from ..protocol.marks import is_user_file
from ..protocol.syntax import SCOPES
from ..script import script_text

_OBSERVER = "_loaderdoctor_observer_"
_WATCHED = (
    ast.Call,
    ast.Subscript,
    ast.Attribute,
    ast.Name,
    ast.BinOp,
    ast.JoinedStr,
    ast.ListComp,
    ast.DictComp,
)
_SUSPENDS = 0x20 | 0x80 | 0x200  # a generator or a coroutine
Code = dict[ast.FunctionDef, FunctionType]


def functions_run_by(work: Callable[[], object]) -> list[FunctionType]:
    codes: dict[CodeType, None] = {}

    def note(frame: Any, event: str, _: Any) -> None:
        if event == "call" and is_user_file(frame.f_code.co_filename):
            codes[frame.f_code] = None

    # A collection would run the finalisers of unrelated garbage, which would pass for the work's own code.
    collects = gc.isenabled()
    gc.disable()
    try:
        with Trace(on_call=note).running():
            work()
    finally:
        if collects:
            gc.enable()
    holders = gc.get_referrers(*codes) if codes else []
    return [one for one in holders if type(one) is FunctionType and one.__code__ in codes]


def definition_of(function: FunctionType) -> script_text.Definition | None:
    found = script_text.definitions_of(function.__code__)
    return found[0] if len(found) == 1 else None


@contextlib.contextmanager
def instrumented(functions: Iterable[FunctionType], observer: Any) -> Iterator[Code]:
    code: Code = {}
    originals = []
    for function in functions:
        definition = definition_of(function)
        if isinstance(definition, ast.FunctionDef) and not function.__code__.co_flags & _SUSPENDS:
            watched = _compiled(function, _Watching(observer.number).function(definition))
            if watched.co_freevars == function.__code__.co_freevars:
                originals.append((function, function.__code__))
                function.__code__, function.__globals__[_OBSERVER] = watched, observer
                code[definition] = function
    try:
        yield code
    finally:
        for function, original in originals:
            function.__code__ = original


def _compiled(function: FunctionType, definition: ast.FunctionDef) -> CodeType:
    """Inside a class of the same name and a function with the same cells, so that its names mean the same."""
    original = function.__code__
    cells = ", ".join(name for name in original.co_freevars if name != "__class__")
    owner = (["_", *function.__qualname__.split(".")][-2]).replace("<locals>", "_")
    module: Any = ast.parse(f"def outer({cells}):\n class {owner}: pass")
    module.body[0].body[0].body = [definition]
    module.body[0].body.insert(0, ast.Global([owner]) if owner not in original.co_freevars else ast.Pass())
    code = compile(ast.fix_missing_locations(module), original.co_filename, "exec", dont_inherit=True)
    for name in ("outer", owner, definition.name):
        code = next(one for one in code.co_consts if isinstance(one, CodeType) and one.co_name == name)
    return code


def _may_be_a_path(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip(".")) and ("." in value or "/" in value)


class _Watching:
    def __init__(self, number: Callable[[ast.AST], int]) -> None:
        self._number = number

    def function(self, definition: ast.FunctionDef) -> ast.FunctionDef:
        watched = copy.copy(definition)
        watched.body, watched.decorator_list = [self._node(one) for one in definition.body], []
        return watched

    def _node(self, node: Any) -> Any:
        """A copy. The original stays in its tree, and is the observer's name for it."""
        is_apart = isinstance(node, SCOPES)
        if not isinstance(node, ast.AST) or is_apart or type(node).__name__.startswith("Match"):
            return node
        watched: Any = copy.copy(node)
        for name, value in ast.iter_fields(node):
            if isinstance(node, ast.JoinedStr):  # its fixed pieces must stay constants
                watched.values = [one if isinstance(one, ast.Constant) else self._node(one) for one in value]
                continue
            if name == "format_spec" or name == "annotation":
                continue
            setattr(
                watched, name, list(map(self._node, value)) if isinstance(value, list) else self._node(value)
            )
        if isinstance(node, ast.stmt) and not isinstance(node, (ast.Global, ast.Nonlocal)):
            item = ast.withitem(self._call("statement", ast.Constant(self._number(node))))
            return ast.copy_location(ast.With([item], [watched]), node)
        is_read = isinstance(node, _WATCHED) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if is_read or (isinstance(node, ast.Constant) and _may_be_a_path(node.value)):
            began = self._call("begin", ast.Constant(self._number(node)))
            return ast.copy_location(self._call("end", began, watched), node)
        return watched

    def _call(self, method: str, *arguments: ast.expr) -> ast.Call:
        return ast.Call(
            ast.Attribute(ast.Name(_OBSERVER, ast.Load()), method, ast.Load()), list(arguments), []
        )
