"""Follows the columns of pandas tables, so that a write to one is not taken for a write to another."""

from __future__ import annotations

from . import live
from .access import Access
from .ledger import ROW_TYPE, ROWS
from .things import ANY, UNKNOWN, Cells, Member, Thing, Value, union

DESCRIBE_AN_ARRAY = (
    "shape",
    "ndim",
    "size",
    "dtype",
    "dtypes",
    "device",
    "nbytes",
    "columns",
    "index",
    "empty",
)
_INDEXERS = ("loc", "iloc", "at", "iat")


class Tables(Access):
    def is_a_copy(self, thing: Thing) -> bool:
        """Whether it is a part of a table that pandas copies before anything is written to it."""
        is_a_part = isinstance(thing, Cells) and thing.how != "array" and not thing.is_whole
        return is_a_part and live.copies_on_write()

    def set_cells(self, thing: Thing, index: Value | int) -> None:
        for cells in () if self.is_a_copy(thing) else self.cells_at(thing, index, is_written=True):
            self.change(cells)
            if isinstance(cells, Cells) and live.may_set_the_type_of_rows(cells.table.live, cells.column):
                self.change(cells.table, ROW_TYPE)

    def cells(
        self, thing: Thing, column: object = ANY, how: str | None = None, is_whole: bool = False
    ) -> Cells:
        if not isinstance(thing, Cells):
            thing = Cells(thing)
            thing.is_whole = True
        if column is ANY and how is None:
            return thing
        found = Cells(
            thing.table,
            thing.column if column is ANY else column,
            "array" if thing.how == "array" else how or "",
        )
        found.is_whole, found.taken_by = is_whole, {*thing.taken_by, *self.readers}
        return found

    def of_a_table(self, thing: Thing, name: str) -> Value:
        cells = self.cells(thing)
        if name in DESCRIBE_AN_ARRAY:
            self.read(cells, ROWS)
            return UNKNOWN
        if name in _INDEXERS:
            return (self.cells(thing, how=cells.how or "indexer", is_whole=cells.is_whole),)
        if name in ("values", "array"):
            return (self.cells(thing, how="array"),)
        is_a_column = (
            cells.column is ANY
            and live.has_column(cells.table.live, name)
            and not hasattr(type(cells.table.live), name)
        )
        return (self.cells(thing, name),) if is_a_column else (Member(cells, name),)

    def cells_at(self, thing: Thing, index: Value | int, is_written: bool) -> Value:
        cells = self.cells(thing)
        parts = () if isinstance(index, int) else index
        pairs = [
            one.fields[1] for one in parts if one.is_container and len(one.fields) == 2 and 1 in one.fields
        ]
        self.read_all(parts)
        if cells.how == "indexer":
            parts = pairs[0] if pairs else ()
            if not pairs and not is_written:
                self.read(cells.table, ROW_TYPE)
        names = self.keys_for(
            thing, union(*(self.heap.items(one) if one.is_container else (one,) for one in parts))
        )
        are_columns = all(is_written or live.has_column(cells.table.live, name) for name in names)
        if cells.column is not ANY or cells.how == "array" or cells.table.live.ndim == 1 or not are_columns:
            names = [ANY]
        return tuple(self.cells(cells, name, how="") for name in names)
