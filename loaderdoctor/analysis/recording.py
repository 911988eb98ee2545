"""All that one run of the script left behind."""

from dataclasses import dataclass, field
from typing import Any, Literal

from loaderdoctor.result import Location

Event = dict[str, Any]
# "done": it had run for long enough. "exited": the script ended by itself.
Ending = Literal["done", "exited", "hang", "memory", "budget"]


@dataclass
class Recording:
    events: list[Event] = field(default_factory=list)  # in time order, each with its process's pid
    ending: Ending = "done"
    exit_status: int | None = None  # negative for a signal
    seconds: float = 0
    stdout: str = ""
    stderr: str = ""
    shortage: str = ""
    stacks: dict[str, list[Location]] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)
    private_memory: dict[int, int] = field(default_factory=dict)
    throttled_share: float = 0
    throttled_seconds: float = 0
    stolen_share: float = 0  # of each CPU's time

    def of(self, kind: str, **fields: Any) -> list[Event]:
        return [
            event
            for event in self.events
            if event["kind"] == kind and all(event.get(name) == value for name, value in fields.items())
        ]


def location(site: Event | None) -> Location | None:
    return (site and Location(file=site["file"], line=site["line"], source=site["source"])) or None
