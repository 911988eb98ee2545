"""Questions that only the text of the running script can answer."""

from __future__ import annotations

import ast
import functools
import re
import sys
from types import CodeType, ModuleType
from typing import Union

from ..core.sites import stack
from ..protocol.marks import is_user_file
from ..protocol.syntax import FUNCTIONS, text_of, tree
from ..values.kinds import is_a

Definition = Union[ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda]
_TRAINING_CALL = re.compile(r"^[^#\n]*(\.backward|\.fit|rainer\.train)\(", re.MULTILINE)
_LOADER_CALL = re.compile(r"^[^#\n]*DataLoader\(", re.MULTILINE)
_ANY_LOADING = re.compile(
    r"^[^#\n]*(Loader|_(data)?loaders?|Pool|Executor|Trainer|\.fit|\.watch)\(", re.MULTILINE
)


@functools.cache
def _surroundings(file: str) -> dict[Definition, tuple[list[Definition], str]]:
    found: dict[Definition, tuple[list[Definition], str]] = {}
    waiting: list[tuple[ast.AST, list[Definition], str]] = [(tree(file), [], "")]
    for node, functions, class_name in waiting:
        if isinstance(node, (*FUNCTIONS, ast.Lambda)):
            found[node] = functions, class_name
            functions = [node, *functions]
        class_name = node.name if isinstance(node, ast.ClassDef) else class_name
        waiting += ((child, functions, class_name) for child in ast.iter_child_nodes(node))
    return found


def surroundings(file: str, definition: Definition) -> tuple[list[Definition], str]:
    """Returns the functions around it, innermost first, and the name of its class."""
    return _surroundings(file)[definition]


def definitions_of(code: CodeType) -> list[Definition]:
    """Returns its one definition, or all the lambdas of its line."""
    named = (
        one for one in _surroundings(code.co_filename) if getattr(one, "name", "<lambda>") == code.co_name
    )
    return [
        one for one in named if [*getattr(one, "decorator_list", ()), one][0].lineno == code.co_firstlineno
    ]


def expects_later_loop(after_a_pool: bool) -> bool:
    """Whether the user's code has a backward pass still to come, or a DataLoader that a pool prepares for."""
    return mentions(_TRAINING_CALL) or (after_a_pool and mentions(_LOADER_CALL))


def mentions_loading() -> bool:
    """Whether a loop that can be watched may still come, as after a warm-up on made-up batches."""
    return mentions(_ANY_LOADING)


def mentions(pattern: str | re.Pattern[str]) -> bool:
    """Returns whether any of the user's imported files matches it."""
    modules = (module for module in list(sys.modules.values()) if is_a(module, ModuleType))
    # getattr would make a lazy module import things.
    files = {object.__getattribute__(module, "__dict__").get("__file__") for module in modules}
    own = (file for file in files if isinstance(file, str) and file.endswith(".py") and is_user_file(file))
    return any(re.search(pattern, text_of(file)) for file in own)


def has_main_guard() -> bool:
    """Whether a spawned child, which imports the script again, would stop short of the current line."""
    for frame in stack():
        if frame.f_code.co_name != "<module>" or frame.f_globals.get("__name__") != "__main__":
            continue
        if getattr(frame.f_globals.get("__spec__"), "name", "").endswith("__main__"):
            return True  # multiprocessing never runs a package's __main__ again
        return any(
            isinstance(node, ast.If)
            and "__name__" in ast.dump(node.test)
            and node.lineno <= frame.f_lineno <= (node.end_lineno or 0)
            for node in ast.walk(tree(frame.f_code.co_filename))
        )
    return True
