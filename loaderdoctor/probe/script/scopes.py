"""The user's statements around the line that is running, and the values that their names have."""

from __future__ import annotations

import ast
import linecache
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.sites import release_locals, stack
from ..libraries import FRAMEWORKS
from ..protocol.marks import is_user_file
from ..protocol.parts import Site
from ..protocol.syntax import nodes_of, place_of
from ..values.graph import attribute_of, package_of

if TYPE_CHECKING:
    from typing import TypeGuard

_IS_A_GENERATOR = 0x20
_RUN_THE_LOOP = {package for framework in FRAMEWORKS for package in framework.packages}


class Scope(NamedTuple):
    """Its names are those of a frame, so that either will do."""

    f_locals: dict[str, Any]
    f_globals: dict[str, Any]
    file: str


class Around(NamedTuple):
    scope: Scope
    body: list[ast.stmt]  # of the function or the module
    of_a_pass: list[ast.stmt]  # the loop that takes the batches, if it is here
    of_the_run: list[ast.stmt]  # the loops around that
    later: list[ast.stmt]  # what follows them


def user_frames() -> list[FrameType]:
    """Outermost first."""
    return [frame for frame in stack() if is_user_file(frame.f_code.co_filename)][::-1]


def around(frame: FrameType) -> list[ast.stmt]:
    """Within the frame's function, outermost first."""
    return place_of(frame.f_code.co_filename, frame.f_lineno)[1]


def is_a_generator(frame: FrameType) -> bool:
    return bool(frame.f_code.co_flags & _IS_A_GENERATOR)


def runs_the_training_loop(frame: FrameType) -> bool:
    """Whether it belongs to a framework that takes the batches itself."""
    return frame.f_globals.get("__name__", "").partition(".")[0] in _RUN_THE_LOOP and not is_a_generator(
        frame
    )


def loops_in_progress() -> list[Around]:
    """While a batch is being taken. Innermost first."""
    found, has_pass = [], False
    for frame in stack():
        code = frame.f_code
        has_pass |= runs_the_training_loop(frame)
        if not is_user_file(code.co_filename):
            continue
        body, statements = place_of(code.co_filename, frame.f_lineno)
        loops = [node for node in statements if isinstance(node, (ast.For, ast.While))]
        own: list[ast.stmt] = [] if has_pass else [*loops[-1:]]
        has_pass |= bool(own) and not is_a_generator(frame)
        scope = Scope(dict(frame.f_locals), frame.f_globals, code.co_filename)
        release_locals(frame)
        end = (loops[0].end_lineno if loops else None) or frame.f_lineno
        later = [node for node in nodes_of(body) if isinstance(node, ast.stmt) and node.lineno > end]
        found.append(Around(scope, body, own, [loop for loop in loops if loop not in own], later))
    return found


def site_in(file: str, node: ast.AST) -> Site:
    line: int = getattr(node, "lineno", 0)
    return Site(file=file, line=line, function="", source=linecache.getline(file, line).strip()[:200])


def value_of(node: ast.expr, scope: Scope | FrameType) -> Any:
    """Of a name, an attribute or an item, and None if unknown. None of the script's own code is run."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return scope.f_locals.get(node.id, scope.f_globals.get(node.id))
    if isinstance(node, ast.Attribute):
        found = attribute_of(holder := value_of(node.value, scope), node.attr)
        return _entry_of(holder, node.attr) if found is None else found
    if _is_getattr(node) and type(name := value_of(node.args[1], scope)) is str:
        return attribute_of(value_of(node.args[0], scope), name)
    if isinstance(node, ast.Subscript):
        holder, key = value_of(node.value, scope), value_of(node.slice, scope)
        if not (isinstance(node.slice, ast.Constant) or type(key) is str):
            return None  # a number is most often a loop's counter, and will soon be another
        if type(holder) in (list, tuple) and type(key) is int:
            return holder[key] if key < len(holder) else None
        return _entry_of(holder, key)
    return None


def _entry_of(holder: Any, key: object) -> Any:
    """A config's entries also pass for attributes. OmegaConf keeps them in a table of nodes."""
    if package_of(holder) != "omegaconf":
        return dict.get(holder, key) if issubclass(type(holder), dict) else None
    node = _entry_of(attribute_of(holder, "_content"), key)
    return vars(node).get("_val", node) if package_of(node) == "omegaconf" else None


def _is_getattr(node: ast.expr) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == "getattr" and len(node.args) > 1
