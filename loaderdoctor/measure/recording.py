"""All that one run of the script left behind."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar, cast

from loaderdoctor.probe.protocol.events import Bulk, Event, NothingFollows, Rows
from loaderdoctor.probe.protocol.parts import Site
from loaderdoctor.probe.protocol.rows import Row
from loaderdoctor.record.hangs import Hang
from loaderdoctor.record.result import Location

OneEvent = TypeVar("OneEvent", bound=Event)
OneRow = TypeVar("OneRow", bound=Row)
# "done": it had run for long enough. "exited": the script ended by itself.
Ending = Literal["done", "exited", "hang", "memory", "budget", "unwatched"]


class Frame(NamedTuple):
    file: str
    line: int
    function: str


class Stack(NamedTuple):
    pid: int
    frames: tuple[Frame, ...]  # outermost first
    weight: int


class Position(NamedTuple):
    since: int  # when the process entered a call that must not hang, or 0
    pass_id: int
    batches: int
    in_loader: int


class Shortage(NamedTuple):
    resource: str
    free: int


class Obstruction(NamedTuple):
    """The guard's part in a failure."""

    deed: str  # such as "refused a write to logs"
    allow: str  # the path for --allow-write, or the host for --allow-network
    is_certain: bool = True
    is_lifted: bool = False  # the path is allowed, and the next start will find it open
    is_network: bool = False


@dataclass
class Recording:
    events: list[Event] = field(default_factory=list)  # in time order
    ending: Ending = "done"
    exit_status: int | None = None  # negative for a signal
    seconds: float = 0
    stdout: str = ""
    stderr: str = ""
    shortage: Shortage | None = None
    stacks: dict[str, list[Location]] = field(default_factory=dict)
    obstruction: Obstruction | None = None
    hang: Hang | None = None  # also where the budget ran out before the first batch
    positions: dict[int, Position] = field(default_factory=dict)  # by pid, at the end
    restarts: int = 0
    unwatched: str = ""  # why a Python of the trial had no probe in it
    footprints: dict[int, list[tuple[float, int, int]]] = field(default_factory=dict)  # by pid
    copied: dict[tuple[str, str], float] = field(default_factory=dict)  # by loader and attribute, in a worker
    sampled: list[Stack] = field(default_factory=list)
    source_lines: dict[tuple[str, int], str] = field(default_factory=dict)
    tracing_refused: str | None = None
    throttled_share: float = 0
    throttled_seconds: float = 0
    stolen_share: float = 0  # of each CPU's time
    busy_share: float = 0  # of the CPUs, taken by other programs while few stood idle

    @property
    def has_run_through(self) -> bool:
        """Whether the script came to a good end, or was stopped with no loading left."""
        is_left = any(isinstance(one, NothingFollows) for one in self.events)
        return not self.exit_status and (self.ending == "exited" or is_left)

    def of(
        self, kind: type[OneEvent], *, pid: int | None = None, loop: str | None = None, key: str | None = None
    ) -> list[OneEvent]:
        """All events of that kind, or those of one process, loop or loader."""
        wanted = {"pid": pid, "loop": loop, "key": key}
        found = [event for event in self.events if isinstance(event, kind)]
        for name, value in wanted.items():
            found = [event for event in found if value is None or vars(event)[name] == value]
        return found

    def name_as_in(self, copy: str, project: str) -> None:
        """After a run in a copy, so that its lines and errors name the user's own files."""

        def restore(value: object) -> None:
            if isinstance(value, dict) and isinstance(value.get("file"), str):
                value["file"] = value["file"].replace(copy, project)
            elif isinstance(value, dict | list):
                for member in value.values() if isinstance(value, dict) else value:
                    restore(member)

        for event in self.events:
            if not isinstance(event, Bulk):
                restore(vars(event))
        self.stdout, self.stderr = self.stdout.replace(copy, project), self.stderr.replace(copy, project)

    def rows(self, kind: type[OneRow]) -> Iterator[tuple[int, OneRow]]:
        """Each with the pid of the process that wrote it."""
        for event in self.of(Rows):
            if event.row_type == kind.__name__:
                yield from ((event.pid, row) for row in cast(list[OneRow], event.rows))


def first(found: Iterable[OneEvent]) -> OneEvent | None:
    return next(iter(found), None)


def location(site: Site | None) -> Location | None:
    return Location(file=site["file"], line=site["line"], source=site["source"]) if site else None
