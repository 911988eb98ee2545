"""Questions that only the text of the running script can answer."""

from __future__ import annotations

import ast
import functools
import linecache
import re
import sys
import warnings

from ..core.sites import stack
from ..protocol.marks import is_user_file

_TRAINING_CALL = re.compile(r"^[^#\n]*(\.backward|\.fit|rainer\.train)\(", re.MULTILINE)
_LOADER_CALL = re.compile(r"^[^#\n]*DataLoader\(", re.MULTILINE)
_ANY_LOADING = re.compile(
    r"^[^#\n]*(Loader|_(data)?loaders?|Pool|Executor|Trainer|\.fit|\.watch)\(", re.MULTILINE
)


def _text(file: str) -> str:
    return "".join(linecache.getlines(file))


@functools.lru_cache(maxsize=64)
def tree(file: str) -> ast.Module:
    """An empty one where the source is gone, or has changed for the worse."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(_text(file))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def expects_later_loop(after_a_pool: bool) -> bool:
    """Whether the user's code has a backward pass still to come, or a DataLoader that a pool prepares for."""
    return _is_in_user_code([_TRAINING_CALL, _LOADER_CALL] if after_a_pool else [_TRAINING_CALL])


def mentions_loading() -> bool:
    """Whether a loop that can be watched may still come, as after a warm-up on made-up batches."""
    return _is_in_user_code([_ANY_LOADING])


def _is_in_user_code(patterns: list[re.Pattern[str]]) -> bool:
    files = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
    return any(
        pattern.search(_text(file))
        for pattern in patterns
        for file in files
        if isinstance(file, str) and file.endswith(".py") and is_user_file(file)
    )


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
