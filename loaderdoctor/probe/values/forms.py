"""Describes a sample by its types and shapes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from ..protocol.samples import Form
from . import cells, graph

_MOST_PARTS, _MOST_LISTED, _DEEPEST = 48, 8, 4


def forms_of(sample: Any) -> list[Form]:
    return list(itertools.islice(_forms(sample, "sample", 0), _MOST_PARTS))


def _forms(value: Any, path: str, depth: int) -> Iterator[Form]:
    form = Form(path=path[:200], type=type(value).__name__, dtype="", shape=None)
    members: Any = ()
    if graph.package_of(value) == "PIL":
        form["type"] = "PIL image"
    elif hasattr(type(value), "dtype") and not getattr(value, "is_nested", False):
        form["dtype"], form["shape"] = cells.dtype_name(value), list(map(int, getattr(value, "shape", ())))
    elif isinstance(value, Mapping):
        members = ((f"[{key!r}]", member) for key, member in value.items())
    elif isinstance(value, (list, tuple)):
        form["shape"] = [len(value)]
        members = ((f"[{number}]", member) for number, member in enumerate(value[:_MOST_LISTED]))
    elif graph.package_of(value) == "torch_geometric" and hasattr(type(value), "to_dict"):
        members = ((f"[{key!r}]", member) for key, member in value.to_dict().items())
    yield form
    for name, member in members if depth < _DEEPEST else ():
        yield from _forms(member, path + name, depth + 1)
