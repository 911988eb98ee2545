"""Plain names for what a cure adds."""

import ast
import keyword
import re
from collections.abc import Container

from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.editing import Editing
from loaderdoctor.probe.protocol.syntax import last_name

_SAY_NOTHING = ("self", "iloc", "loc", "at", "iat", "values")
_CONVERSIONS = ("tensor", "as_tensor", "from_numpy")


def noun_for(node: ast.AST) -> str:
    """`path` for `self.paths[i]` and for `row["path"]`."""
    if isinstance(node, ast.Subscript):
        key = getattr(node.slice, "value", None)
        if isinstance(key, str):
            return as_a_name(key)
        plural = noun_for(node.value)
        if isinstance(node.slice, ast.Slice):
            return plural
        return plural[:-1] if re.search(r"\w[^s_]s$", plural) else f"{plural}_item"
    if isinstance(node, ast.Attribute) and node.attr in _SAY_NOTHING:
        return noun_for(node.value)
    if isinstance(node, ast.Call):
        only_converts = last_name(node.func) in _CONVERSIONS and node.args
        return noun_for(node.args[0] if only_converts else node.func)
    return as_a_name(last_name(node) or "value")


def as_a_name(text: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).lower()).strip("_")
    return (
        name if name.isidentifier() and not keyword.iskeyword(name) else f"{name}_value".lstrip("_0123456789")
    )


def unused(name: str, taken: Container[object]) -> str:
    return next(one for one in (name, *(f"{name}_{number}" for number in range(2, 1000))) if one not in taken)


def new_name(survey: Survey, editing: Editing, wish: str, is_attribute: bool = False) -> str:
    """One that none of the user's files has, and no other cure of this patch."""
    nodes = (one for module in survey.project.modules for one in ast.walk(module))
    fields = ("attr", "name") if is_attribute else ("id", "name", "asname", "arg")
    taken = {getattr(node, field, None) for node in nodes for field in fields} | editing.new_names
    name = unused(f"cached_{wish}" if wish in taken else wish, taken)
    editing.new_names.add(name)
    return name
