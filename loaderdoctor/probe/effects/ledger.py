"""Notes who reads what, and finds the writes that fall between two runs of a reader."""

from __future__ import annotations

import ast
import collections
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..protocol.syntax import holder_of
from ..values.kinds import is_table
from . import live, texts
from .memory import Span, spans_of
from .things import ANY, WILD, Thing

ROWS, ROW_TYPE = "<its number of rows>", "<the one type that pandas gives a row>"


class Line(NamedTuple):
    file: str
    node: ast.AST


class Change(NamedTuple):
    target: ast.AST  # what the line changes
    attribute: str  # of the target, where a call such as `setattr` names it
    line: Line
    outer: Line  # the line of a running loop or of a hook that leads there
    in_a_pass: bool = False
    is_in_place: bool = False  # It changes an array's numbers, and nothing else.
    is_of_a_file: bool = False

    @property
    def name(self) -> str:
        """What it changes, as the line spells it."""
        if self.is_of_a_file:
            return "a file that the dataset reads"
        spelt = (
            getattr(self.target, "name", None)
            or ast.unparse(_without_indexers(self.target)).partition("\n")[0][:80]
        )
        return f"{spelt}.{self.attribute}" if self.attribute else spelt


class FileWrite(NamedTuple):
    patterns: list[str]
    call: str
    change: Change


class Reader:
    """Something that would be frozen: a loader's fetch, its sampler, or a piece of the dataset's code."""

    def __init__(self, runs_with: object, in_workers: bool = False) -> None:
        self.runs_with = runs_with  # the loader or the function whose every run is a run of this reader
        self.in_workers = in_workers
        self.files: set[str] = set()
        self.keeps_state = False
        self.changes: dict[tuple[ast.AST, bool], Change] = {}
        self.shared_changes: dict[ast.AST, Change] = {}  # Workers see these, since the memory is shared.

    def note(self, change: Change) -> None:
        self.changes.setdefault((change.target, change.in_a_pass), change)


class Ledger:
    def __init__(self) -> None:
        self._readers: dict[int, dict[object, set[Reader]]] = collections.defaultdict(dict)
        self._spans: list[tuple[Span, bool, set[Reader]]] = []  # The flag says that it is a table's.
        self._read_things: set[Thing] = set()  # Their tables must live on, since they are known by address.
        self._pending: dict[object, list[tuple[Reader, Change]]] = collections.defaultdict(list)
        self._excused: set[tuple[int, object, Reader]] = set()
        self._read_files: set[Reader] = set()
        self.under_way: list[object] = []  # the loaders that are in the middle of a pass
        self.file_writes: dict[ast.AST, FileWrite] = {}
        self.activity = 0  # It grows whenever something happens that could lead to a finding.

    def read(self, thing: Thing, key: object, readers: Collection[Reader]) -> None:
        known = self._readers[id(thing.fields)].setdefault(key, set())
        if known.issuperset(readers):
            return
        is_new = not known
        known.update(readers)
        self._read_things.add(thing)
        if is_new and thing.is_live and key not in (ROWS, ROW_TYPE):
            self._spans += ((span, is_table(thing.live), known) for span in spans_of(thing.live, key))

    def read_file(self, pattern: str, readers: Iterable[Reader]) -> None:
        for reader in readers:
            reader.files.add(pattern)
            self._read_files.add(reader)

    def readers_of(self, thing: Thing, key: object) -> set[Reader]:
        by_key = self._readers.get(id(thing.fields), {})
        wanted = by_key.values() if key is ANY else (by_key.get(one, ()) for one in (key, ANY))
        found = set[Reader]().union(*wanted)
        has_numbers = thing.is_live and self._spans and key is not ROW_TYPE
        for written in spans_of(thing.live, key) if has_numbers else ():
            spares_tables = is_table(thing.live) and live.copies_on_write()
            for span, is_of_a_table, readers in self._spans:
                if not (spares_tables and is_of_a_table) and span.overlaps(written):
                    found |= readers
        return {one for one in found if (id(thing.fields), key, one) not in self._excused}

    def let_go(self) -> None:
        self._spans.clear()

    def excuse(self, thing: Thing, key: object, reader: Reader) -> None:
        """No write to that one place counts for the reader."""
        self._excused.add((id(thing.fields), key, reader))

    def is_read(self, thing: Thing, key: object = None) -> bool:
        """With a key, it says whether code has asked for that one by name."""
        by_key = self._readers.get(id(thing.fields))
        return by_key is not None and (key is None or key in by_key)

    def write(self, readers: Iterable[Reader], change: Change) -> None:
        for reader in readers:
            self.activity += 1
            if reader.runs_with in self.under_way:
                reader.note(change._replace(in_a_pass=True))
            else:
                self._pending[reader.runs_with].append((reader, change))

    def write_file(self, write: FileWrite) -> None:
        """A worker reads a file anew for each sample, unless the fetch keeps what it has read."""
        self.file_writes.setdefault(write.change.target, write)
        named = [one for one in write.patterns if _says_much(one)]
        for reader in self._read_files:
            is_at_risk = reader.in_workers and (reader.keeps_state or reader.runs_with in self.under_way)
            if is_at_risk and any(texts.may_be_one_file(one, read) for one in named for read in reader.files):
                self.write([reader], write.change._replace(is_of_a_file=True))

    def run(self, runs_with: object, continues_a_pass: bool = False) -> None:
        self.activity += 1
        for reader, change in self._pending.pop(runs_with, ()):
            reader.note(change._replace(in_a_pass=continues_a_pass))


def _without_indexers(node: ast.AST) -> ast.AST:
    return holder_of(node) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load) else node


def _says_much(pattern: str) -> bool:
    return bool(pattern.strip(f"{WILD}/"))
