"""What a cure is, and what it proposes."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.editing import Rewrite
from loaderdoctor.record.base import Location

WORTH_A_CURE = 0.1  # of a sample's time
SHARE_OF_FREE_MEMORY = 0.4  # that what a cure keeps may take


class LeftOut(Exception):
    """Its text says why the cure would not be safe."""


@dataclass
class Proposal:
    summary: str
    location: Location | None
    share: float  # of a sample's time, that it would save at most
    covers: list[ast.AST] = field(default_factory=list)  # the code that it rewrites
    write: Rewrite | None = None
    left_out_because: str | None = None
    caveats: list[str] = field(default_factory=list)
    cache_bytes: int | None = None
    kept_share: float = 1  # of the samples, for which its cache has room
    is_for_memory: bool = False
    hides_waiting: bool = False  # It begins every sample twice, which a cache would turn into whole samples.
    needs_a_helper: bool = False  # from loaderdoctor, at training time

    def made_by(self, plan: Callable[["Proposal"], Rewrite]) -> "Proposal":
        try:
            self.write = plan(self)
        except LeftOut as reason:
            self.left_out_because = str(reason)
        return self


@dataclass(frozen=True)
class Cure:
    id: str
    propose: Callable[[Survey], Iterator[Proposal]]  # the best first. They may overlap.
    findings: tuple[str, ...] = ("slow-sample-code", "discarded-work", "io-wait")  # that it answers
