"""What a cached method depends on, beside its arguments: the attributes of `self` that its code names."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from loaderdoctor.cache.packing import key_of

READ_ANY = {"__dict__", "getattr", "vars"}
_HOLD_A_FUNCTION = {
    property: "fget",
    functools.cached_property: "func",
    staticmethod: "__func__",
    classmethod: "__func__",
}


class _Named(NamedTuple):
    on_the_instance: list[str] | None  # they count where the instance has them. None stands for all.
    on_the_class: list[str]  # values and slots


def state_of(instance: Any, method: Any) -> bytes | None:
    """Equal for two instances for which `method` does the same. None if that cannot be told.

    It is read anew for each call, so that a change in place is noticed too.
    """
    kind: Any = type(instance)
    named, own = _named_by(kind, method), getattr(instance, "__dict__", {})
    values = {name: getattr(instance, name, None) for name in named.on_the_class}
    values.update((name, own[name]) for name in named.on_the_instance or sorted(own) if name in own)
    try:
        return key_of((name_of_class(kind), " ".join(values), list(map(_with_its_values, values.values()))))
    except Exception:  # an object's own pickling may raise anything
        return None


def name_of_class(kind: type) -> str:
    """A spawned worker knows the script's classes under another module's name."""
    return f"{kind.__module__.replace('__mp_main__', '__main__')}.{kind.__qualname__}"


def _with_its_values(held: Any) -> Any:
    """A class is pickled by its name alone, but it may serve as a config."""
    if not isinstance(held, type):
        return held
    members = (pair for base in held.__mro__ for pair in vars(base).items() if not pair[0].startswith("_"))
    return held, [pair for pair in members if not hasattr(type(pair[1]), "__get__")]


@functools.cache
def _named_by(kind: type, method: FunctionType) -> _Named:
    """Also by the methods and properties that it names, in any base class."""
    names, values = set[str](), set[str]()
    waiting = ["__getattr__", *_names_in(method.__code__)]
    while waiting:
        if (name := waiting.pop()) in names:
            continue
        names.add(name)
        for member in (vars(base)[name] for base in kind.__mro__[:-1] if name in vars(base)):
            functions = functions_of(member)
            waiting += (one for function in functions for one in _names_in(function.__code__))
            if not functions and not name.startswith("__"):
                values.add(name)
    return _Named(None if names & READ_ANY else sorted(names), sorted(values))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    yield from (name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names_in(inner))


def functions_of(member: Any) -> list[FunctionType]:
    """Returns the functions of a method or a property, through its decorators."""
    place = next((name for kind, name in _HOLD_A_FUNCTION.items() if isinstance(member, kind)), None)
    outermost = getattr(member, place) if place else member
    if not isinstance(outermost, FunctionType):  # as under lru_cache
        outermost = inspect.getattr_static(outermost, "__wrapped__", None)
    found = [outermost] if isinstance(outermost, FunctionType) else []
    for function in found:
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # it is empty
                if isinstance(held := cell.cell_contents, FunctionType) and held not in found:
                    found.append(held)
    return found
