"""What every stored record builds on."""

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
