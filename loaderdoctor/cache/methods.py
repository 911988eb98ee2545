"""What a cached method depends on, beside its arguments: the attributes of `self` that its code names."""

import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from loaderdoctor.cache.entries import key_of_contents

_SCALARS = (bool, int, float, type(None))  # these may be made anew all the time
_READ_ANY = {"__dict__", "getattr", "vars"}


class _Named(NamedTuple):
    on_the_instance: list[str] | None  # they count where the instance has them. None stands for all.
    on_the_class: list[str]  # values and slots


def state_of(instance: Any, method: Any) -> str | None:
    """Equal for two instances for which `method` does the same. None if that cannot be told."""
    kind: Any = type(instance)
    named, own = _named_by(kind, method), getattr(instance, "__dict__", {})
    values = {name: getattr(instance, name, None) for name in named.on_the_class}
    values.update((name, own[name]) for name in named.on_the_instance or sorted(own) if name in own)
    keys = {
        name: repr(one) if type(one) in _SCALARS else key_of_contents(one) for name, one in values.items()
    }
    if None in keys.values():
        return None
    # A spawned worker knows the script's classes under another module's name.
    return repr((kind.__module__.replace("__mp_main__", "__main__"), kind.__qualname__, keys))


@functools.cache
def _named_by(kind: type, method: FunctionType) -> _Named:
    """Also by the methods and properties that it names, in any base class."""
    names, derived, values = set[str](), set[str](), set[str]()
    waiting = ["__getattr__", *_names_in(method.__code__)]
    while waiting:
        if (name := waiting.pop()) in names:
            continue
        names.add(name)
        for member in (vars(base)[name] for base in kind.__mro__[:-1] if name in vars(base)):
            codes = _codes_of(member)
            waiting += (one for code in codes for one in _names_in(code))
            if isinstance(member, functools.cached_property):
                derived.add(name)  # an instance has it only after the first use
            elif not codes and not name.startswith("__"):
                values.add(name)
    return _Named(None if names & _READ_ANY else sorted(names - derived), sorted(values))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    yield from (name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names_in(inner))


def _codes_of(member: Any) -> list[CodeType]:
    """Of a method or a property, through its decorators."""
    found = [member]
    for one in found:
        inner = [getattr(one, name, None) for name in ("fget", "func", "__wrapped__")]
        if isinstance(one, FunctionType):
            inner += inspect.getclosurevars(one).nonlocals.values()
        found += [
            held for held in inner if isinstance(held, FunctionType) and all(held is not old for old in found)
        ]
    return [one.__code__ for one in found if isinstance(one, FunctionType)]
