"""What is known of one store or library, and the form of its advice."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from loaderdoctor.record.base import Location
from loaderdoctor.stores.evidence import Evidence

# What following a piece of advice does to the data.
SAME = "The values stay the same."
KEPT = "The values stay the same, unless the source changes during the run or you change a sample in place."
ROUNDING = "The values stay the same, to rounding."
OTHER_DRAWS = "The odds stay the same, but a seeded run draws other numbers."
CHANGES = "That changes the values."


class Advice(NamedTuple):
    change: str
    effect: str  # on the data. It has no default, so that every piece of advice states it.
    set_up_by: tuple[str, ...] = ()  # the user's calls that brought it about, if the time is inside a library
    at: Location | None = None  # the line to change, where that is not the slowest
    saves_waiting: bool = False  # it makes fewer reads or requests, and so helps a fetch that is blocked
    source: str = ""  # the name of the store that knew it

    @property
    def text(self) -> str:
        return f"{self.change} {self.effect}"


@dataclass(frozen=True)
class Store:
    """Patterns are searched for in functions' and classes' full names."""

    name: str
    signs: str
    typed_as: str = ""  # a pattern of the names that the line calls, where it was not traced
    advise: Callable[[Evidence], Advice | None] | None = None  # for what only this store can suffer from
    opening: str = ""  # the calls that open it
    keep_open: str = ""  # how to, where that is not once in each process
    read_less: Advice | None = None  # how to read only the part that a sample needs
    otherwise: Advice | None = None  # where it is dear whatever else was seen
    facts: dict[str, list[str]] = field(default_factory=dict)  # attributes that `advise` asks for, by class
    set_up_by: tuple[str, ...] = ()
    is_waited_for: bool = False  # its own advice is about time for which a fetch is blocked
    calls_back: bool = False  # it runs the user's functions, and may be why they run so often
    must_be_called_directly: bool = False  # its advice is to replace the call, which a library may have made

    def share_in(self, seen: Evidence) -> float:
        if self.must_be_called_directly and seen.is_beneath_a_library(self.signs):
            return 0
        is_typed = not seen.line and self.typed_as and seen.code.calls_name(self.typed_as)
        is_named = (seen.names(self.signs) or is_typed) and seen.is_unexplained
        is_around = self.calls_back and re.search(self.signs, seen.called_through)
        return max(seen.share(self.signs), 0.5 if is_around or is_named else 0)
