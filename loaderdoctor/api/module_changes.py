"""Finds what a notebook's cells may have changed in imported modules. A new import would lack it."""

import linecache
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

from loaderdoctor.probe.protocol.marks import is_user_file

Change = tuple[str, str | None, str, Any]  # a module, a class in it, an attribute and its value
_MOST_MEMBERS = 1000


def module_changes() -> Iterator[Change]:
    """Yields each function that a cell put into a module or a class, and your own modules' settings."""
    for name, module in list(sys.modules.items()):
        if type(module) is not types.ModuleType or module is sys.modules["__main__"]:
            continue
        members = dict(vars(module))
        file = members.get("__file__")
        is_own = isinstance(file, str) and is_user_file(file)
        # What a module assigns by itself may belong with state that cannot be copied.
        rebound = (
            " ".join(re.findall(r"\bglobal (.*)", "".join(linecache.getlines(file))))
            if is_own and file
            else ""
        )
        for owner, attributes in [(None, members), *_classes_in(name, members)]:
            for attribute, value in attributes.items():
                is_public = not attribute.startswith("_") and attribute not in re.findall(r"\w+", rebound)
                if _is_from_a_cell(value) or (is_own and is_public and _is_plain(value)):
                    yield name, owner, attribute, value


def _classes_in(module: str, members: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, value in members.items():
        if issubclass(type(value), type) and vars(value).get("__module__") == module:
            yield name, dict(vars(value))


def _is_from_a_cell(value: Any) -> bool:
    return type(value) is types.FunctionType and value.__globals__ is vars(sys.modules["__main__"])


def _is_plain(value: Any, depth: int = 3) -> bool:
    if type(value) in (list, tuple, dict) and depth and len(value) <= _MOST_MEMBERS:
        members = value.items() if type(value) is dict else value
        return all(_is_plain(member, depth - 1) for member in members)
    return value is None or type(value) in (bool, int, float, str)
