"""Finds, among the options and files that the script was seen to read, the one that holds a key."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from loaderdoctor.fix.config_files import ConfigFile, Keys
from loaderdoctor.fix.origins.kinds import Flag, InFile, Missing, Origin, Unknown
from loaderdoctor.record.options import Option
from loaderdoctor.record.result import Loader
from loaderdoctor.source.refusal import NoSafeEdit

Fits = Callable[[object], bool]  # whether the loader would have been as it was, given that value
_TYPED, _PARSED, _IN_A_FILE = range(3)


class _Held(NamedTuple):
    keys: Keys
    value: object
    kind: int
    origin: Callable[[], Origin]


class Outside:
    def __init__(self, typed: list[str]) -> None:
        self._typed = typed
        self.files: dict[Path, ConfigFile] = {}

    def find(self, loader: Loader, keys: Keys, fits: Fits, files_first: bool = False) -> Origin:
        """`keys` are those that the script asks for, outermost first."""
        every = [*self._parsed(loader), *self._in_files(loader, keys[-1]), *self._as_typed()]
        depth = max((_shared(keys, one.keys) for one in every), default=0)
        if not depth:
            return Missing(name=".".join(keys))
        named = [one for one in every if _shared(keys, one.keys) == depth]
        if not (fitting := [one for one in named if fits(one.value)]):
            return Unknown(
                f"is not the {named[0].value} of {named[0].origin().name}, so the script changes it"
            )
        order = [_TYPED, _IN_A_FILE, _PARSED] if files_first else [_PARSED, _TYPED, _IN_A_FILE]
        if any(one.kind == _PARSED for one in named):  # which knows better how its words are typed
            order.append(order.pop(order.index(_TYPED)))

        def rank(one: _Held) -> tuple[int, bool]:
            return order.index(one.kind), len(one.keys) != depth

        best = min(map(rank, fitting))
        # Of two files with the same key, the later is laid over the earlier.
        last = {one.keys: one for one in fitting if rank(one) == best}
        found = list(dict.fromkeys(one.origin() for one in last.values()))
        if len(found) > 1:
            return Unknown(f"may come from {' or '.join(one.name for one in found)}")
        return found[0]

    def typed_for(self, name: str, fits: Fits) -> Origin | None:
        """For a script that sets its globals from the command line."""
        return next(
            (one.origin() for one in self._as_typed() if one.keys == (name,) and fits(one.value)), None
        )

    def _parsed(self, loader: Loader) -> Iterator[_Held]:
        return (_held(option, _PARSED, self._typed) for option in loader.options)

    def _as_typed(self) -> Iterator[_Held]:
        """For parsers that the probe does not know: `--a.b 0`, `a.b=0` and `A.B 0`."""
        for word, following in itertools.pairwise([*self._typed, ""]):
            flag, equals, value = word.partition("=")
            value = value if equals else following
            if re.fullmatch(r"[-+]*[\w.-]+", flag) and re.fullmatch(r"\d+|[Tt]rue|[Ff]alse", value):
                parsed = int(value) if value.isdecimal() else value.lower() == "true"
                option = Option(name=flag.lstrip("-+"), value=parsed, flags=[flag], on=[], off=[], before=0)
                yield _held(option, _TYPED, self._typed)

    def _in_files(self, loader: Loader, key: str) -> Iterator[_Held]:
        for place in loader.config_files:
            path = Path(os.path.realpath(place.file))
            if path not in self.files:
                with contextlib.suppress(NoSafeEdit):
                    self.files[path] = ConfigFile(path)
            if file := self.files.get(path):
                yield from (_entry(file, keys) for keys in file.entries if _shared((key,), keys))


def _held(option: Option, kind: int, typed: list[str]) -> _Held:
    flags = (*option.flags, *option.on, *option.off)
    in_use = [flag for flag in flags if any(word.partition("=")[0] == flag for word in typed)]
    name = next(iter(in_use), None) or next(
        (one for one in flags if one[:2] == "--"), (*flags, option.name)[0]
    )
    return _Held(tuple(option.name.split(".")), option.value, kind, lambda: Flag(flags, option, name=name))


def _entry(file: ConfigFile, keys: Keys) -> _Held:
    entry = file.entries[keys]
    name = ".".join(entry.keys)
    return _Held(
        keys, entry.value, _IN_A_FILE, lambda: InFile(file.path, entry.keys, file.line_of(entry), name=name)
    )


def _shared(one: Keys, other: Keys) -> int:
    """How many keys at their ends are the same."""
    pairs = zip(reversed(one), reversed(other), strict=False)
    same = (a.replace("-", "_") == b.replace("-", "_") for a, b in pairs)
    return len(list(itertools.takewhile(bool, same)))
