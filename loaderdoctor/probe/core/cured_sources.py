"""For `run --with`: Python reads the cured text of a file, which itself stays as it is."""

from __future__ import annotations

import hashlib
import importlib.machinery
import importlib.util
import io
import linecache
import os
import sys
import traceback
from typing import Any

from ..protocol.plan import CuredFile


def _cured(file: CuredFile) -> bytes | None:
    """None if it has been edited since the run began, and is then taken as it is."""
    with open(file["path"], "rb") as source:
        original = source.read()
    if hashlib.sha256(original).hexdigest() != file["digest"]:
        return None
    lines = original.splitlines(keepends=True)
    for start, end, text in reversed(file["edits"]):
        lines[start:end] = [text.encode()]
    return b"".join(lines)


def install(files: list[CuredFile]) -> None:
    by_path = {file["path"]: file for file in files}
    loader = importlib.machinery.SourceFileLoader
    get_code, open_code = loader.get_code, io.open_code

    def text_of(path: str) -> bytes | None:
        file = by_path.get(os.path.realpath(path))
        text = _cured(file) if file else None
        if text is not None:  # tracebacks and `inspect` then show the lines that run
            lines = io.StringIO(importlib.util.decode_source(text)).readlines()
            linecache.cache[path] = len(text), None, lines, path
            if sys.excepthook is sys.__excepthook__:  # which reads the file itself
                sys.excepthook = traceback.print_exception
        return text

    def of_a_module(self: Any, name: str) -> Any:
        text = text_of(self.path)
        return get_code(self, name) if text is None else self.source_to_code(text, self.path)

    def of_a_spawned_script(path: str) -> Any:
        text = text_of(path)
        return open_code(path) if text is None else io.BytesIO(text)

    def of_the_script(event: str, arguments: tuple[Any, ...]) -> None:
        """Python reads the script in C, and this event is the last moment before it does."""
        if event == "cpython.run_file" and (text := text_of(arguments[0])) is not None:
            main = vars(sys.modules["__main__"])
            main.update(__file__=arguments[0], __cached__=None, __loader__=loader("__main__", arguments[0]))
            code = compile(text, arguments[0], "exec", dont_inherit=True)
            # Only for code that is given as text does Python end by SIGINT after a Ctrl-C.
            exec("exec(code, main)", {"code": code, "main": main})
            raise SystemExit

    vars(of_the_script)["__cantrace__"] = True  # debuggers and profilers go on working
    loader.get_code, io.open_code = of_a_module, of_a_spawned_script  # type: ignore[assignment,method-assign]
    sys.addaudithook(of_the_script)
