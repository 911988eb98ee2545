"""Looks at the values in a traced frame, without running any of the script's code."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ...values.graph import attribute_of
from ...values.kinds import is_a, is_tensor
from .statements import Name

_MEMBERS_SEEN = 8


def values_along(frame: FrameType, name: Name) -> list[Any]:
    """Of the variable, and of each attribute in turn."""
    found = [frame.f_locals.get(name[0], frame.f_globals.get(name[0]))]
    for attribute in name[1:]:
        found.append(attribute_of(found[-1], attribute))
    return found


def tensors_in(value: Any, depth: int = 2) -> Iterator[Any]:
    if is_tensor(value):
        yield value
    elif depth and issubclass(type(value), (tuple, list, dict)):
        base: Any = next(kind for kind in (tuple, list, dict) if issubclass(type(value), kind))
        members = dict.values(value) if base is dict else base.__iter__(value)
        for member in itertools.islice(members, _MEMBERS_SEEN):
            yield from tensors_in(member, depth - 1)


def has_gradient(value: Any) -> bool:
    return any(tensor.requires_grad for tensor in tensors_in(value))


def is_a_model(value: Any) -> bool:
    """A module with no parameters is a transform or a loss."""
    return next(_parameters(value), None) is not None


def is_trained(value: Any) -> bool:
    return any(parameter.requires_grad for parameter in _parameters(value))


def _parameters(value: Any) -> Iterator[Any]:
    module_class = getattr(getattr(sys.modules.get("torch"), "nn", None), "Module", ())
    if is_a(value, module_class) and attribute_of(value, "_parameters") is not None:
        yield from sys.modules["torch"].nn.Module.parameters(value)
