"""Tells, as a pass ends, whether all that is left of the script is to sum up, print and save."""

from __future__ import annotations

import ast
import sys
from types import FrameType, FunctionType, ModuleType
from typing import Any

from ..core.sites import release_locals, stack
from ..protocol.calls import any_of
from ..protocol.marks import is_user_file
from ..protocol.syntax import called_name, names_in, nodes_of, place_of
from . import script_text
from .schedule import is_in_its_last_turn
from .scopes import is_a_generator, runs_the_training_loop, user_frames

_WINDS_UP = any_of(
    r"""print info log write format join len round float int str sum max min mean item hexdigest time
    perf_counter monotonic synchronize save save_pretrained state_dict dumps? makedirs mkdir open close flush
    terminate wait finish append step save\w+ to_\w+ write_\w+"""
)
_OF_PLAIN_DATA = {"torch", "numpy", "pandas", "math", "statistics", "hashlib", "json", "pickle"}
_PLAIN_VALUES = (("builtins", "str"), ("numpy", "ndarray"), ("torch", "Tensor"))
_DEEPEST = 2  # calls of the user's own functions
_REPEATS = (ast.For, ast.While, ast.comprehension, ast.Raise, ast.Assert)


def nothing_follows() -> bool:
    frames = user_frames()
    if not frames or any(map(runs_the_training_loop, stack())) or any(map(is_a_generator, frames)):
        return False
    loop = next(iter(place_of(frames[-1].f_code.co_filename, frames[-1].f_lineno)[1][-1:]), None)
    if not isinstance(loop, ast.For):
        return False
    return all(_only_winds_up(frame, loop) for frame in frames)


def _only_winds_up(frame: FrameType, of_the_pass: ast.For) -> bool:
    body, around = place_of(frame.f_code.co_filename, frame.f_lineno)
    loops = [one for one in around if isinstance(one, (ast.For, ast.While)) and one is not of_the_pass]
    are_over = all(is_in_its_last_turn(one, frame) for one in loops)
    release_locals(frame)
    if not (around and are_over):
        return False
    statements = (one for one in nodes_of(body) if isinstance(one, ast.stmt))
    later = list(nodes_of(one for one in statements if one.lineno > (around[-1].end_lineno or 0)))
    return _is_plain(later, frame.f_globals, names_in(of_the_pass.iter))


def _is_plain(nodes: list[ast.AST], names: dict[str, Any], of_the_loader: set[str], depth: int = 0) -> bool:
    """A function of the user's is judged by its own lines."""
    if any(isinstance(one, _REPEATS) or names_in(one) & of_the_loader for one in nodes):
        return False
    for call in (one for one in nodes if isinstance(one, ast.Call)):
        name, function = called_name(call), names.get(getattr(call.func, "id", ""))
        if type(function) is FunctionType and is_user_file(function.__code__.co_filename):
            found = script_text.definitions_of(function.__code__)
            body = found[0].body if len(found) == 1 and isinstance(found[0], ast.FunctionDef) else []
            if not body or depth >= _DEEPEST:
                return False
            if not _is_plain(list(nodes_of(body)), function.__globals__, of_the_loader, depth + 1):
                return False
        elif script_text.mentions(rf"def {name}\(") or not (
            _WINDS_UP.fullmatch(name) or _only_computes(call.func, names)
        ):
            return False
    return True


def _only_computes(function: ast.expr, names: dict[str, Any]) -> bool:
    """It is a function of a package for plain data, or a method of a text or an array."""
    if not isinstance(function, ast.Attribute):
        return False
    if type(owner := names.get(getattr(function.value, "id", ""))) is ModuleType:
        return owner.__name__ in _OF_PLAIN_DATA
    kinds = (getattr(sys.modules.get(module), name, None) for module, name in _PLAIN_VALUES)
    return any(kind and hasattr(kind, function.attr) for kind in kinds)
