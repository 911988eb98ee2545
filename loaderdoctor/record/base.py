"""What every stored record builds on."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # Fields that a later release added survive a load and a save.
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class Location(Record):
    file: str
    line: int
    source: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def locations_in(value: Any) -> Iterator[Location]:
    if isinstance(value, Location):
        yield value
    elif isinstance(value, (BaseModel, dict, list)):
        held = vars(value) if isinstance(value, BaseModel) else value
        for member in held.values() if isinstance(held, dict) else held:
            yield from locations_in(member)
