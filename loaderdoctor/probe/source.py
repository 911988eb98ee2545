"""Two questions that only the text of the running script can answer."""

from __future__ import annotations

import ast
import linecache
import re
import sys

from .protocol import is_user_file
from .sites import stack

_TRAINING_CALL = re.compile(r"^[^#\n]*\.(backward|fit)\(", re.MULTILINE)


def _text(file: str) -> str:
    return "".join(linecache.getlines(file))


def mentions_training() -> bool:
    """Whether the user's code has a backward pass that a later loop may run."""
    files = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
    return any(
        _TRAINING_CALL.search(_text(file))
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
            for node in ast.walk(ast.parse(_text(frame.f_code.co_filename)))
        )
    return True
