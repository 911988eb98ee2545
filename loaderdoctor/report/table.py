"""A table, whatever the markup."""

from dataclasses import dataclass, field


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]
    numeric: set[int] = field(default_factory=set)
    caption: str = ""
    keys: list[list[float | str]] = field(default_factory=list)  # what each cell sorts by, if it sorts
