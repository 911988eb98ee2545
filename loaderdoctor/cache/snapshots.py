"""Walks from some code to the values that it names: globals, closures, attributes and their contents."""

import contextlib
import enum
import functools
import hashlib
import itertools
import os
from collections.abc import Iterable
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from loaderdoctor.cache.arena import KEY_BYTES
from loaderdoctor.cache.methods import READ_ANY, functions_of, name_of_class
from loaderdoctor.cache.packing import key_of
from loaderdoctor.probe.effects import live
from loaderdoctor.probe.inspect import randomness
from loaderdoctor.probe.protocol.marks import is_user_file
from loaderdoctor.probe.values import graph
from loaderdoctor.probe.values.kinds import is_a, is_array, is_table

_PLAIN = (str, bytes, int, float, complex, type(None), range, slice, enum.Enum, os.PathLike, np.generic)
_ENTRIES = ("__getitem__", "__call__", "forward", "__getattr__")
_ONLY_DECLARE = ("builtins", "typing", "abc", "argparse", "types", "torch.utils.data.dataset")
_SHORT, _MOST_WATCHED, _MOST_OBJECTS = 32, 256, 2000
_MOST_ITEMS, _MOST_NUMBERS = 512, 1 << 16  # Of a longer list or a larger array, an even spread is looked at.


class Snapshot:
    def __init__(
        self, own: set[tuple[int, object]], tells_twins_apart: bool, earlier: "Snapshot | None" = None
    ) -> None:
        """`own` are places to leave out. With `earlier`, a tokenizer and its kin are not pickled again."""
        self._own, self._tells_twins_apart = own, tells_twins_apart
        self._compiled: dict[int, tuple[object, object]] = earlier._compiled if earlier else {}
        self.digest = b""
        self.is_all_watched = False  # `is_current` would show any change
        self._has_unwatched = False
        self.generators: list[object] = []
        self._hash = hashlib.sha256()
        self._seen: dict[int, object] = {}
        self._names = set[object]()  # of attributes and keys, as the code spells them
        self._by_name: list[tuple[Any, set[object]]] = []  # tables, each with the entries that were taken
        self._entries: list[tuple[Any, object, object]] = []  # each a table, a key and its value
        self._lengths: list[tuple[Any, int]] = []
        self._cells: list[tuple[CellType, object]] = []

    def is_current(self) -> bool:
        """This runs for each sample, and plain loops are the quickest way through a few entries."""
        try:
            for table, key, value in self._entries:
                if table[key] is not value:
                    return False
            for sized, length in self._lengths:
                if len(sized) != length:
                    return False
            for cell, value in self._cells:
                if cell.cell_contents is not value:
                    return False
        except (LookupError, ValueError):  # An entry or a variable was deleted.
            return False
        return True

    def changed_places(self) -> Iterable[tuple[int, object]]:
        for table, key, value in self._entries:
            with contextlib.suppress(LookupError):
                if table[key] is not value:
                    yield id(table), key
        yield from ((id(sized), len) for sized, length in self._lengths if len(sized) != length)
        yield from ((id(cell), None) for cell, value in self._cells if cell.cell_contents is not value)

    def leave_out(self, value: object) -> None:
        self._seen[id(value)] = value

    def finished(self) -> "Snapshot":
        """A function that was found late may name an attribute of an object that was found early."""
        while wanted := [
            (table, taken, key)
            for table, taken in self._by_name
            for key in self._named_in(table)
            if key not in taken
        ]:
            for table, taken, key in wanted:
                taken.add(key)
                self._add_entry(table, key)
        self.digest = self._hash.digest()[:KEY_BYTES]
        self._seen.clear()
        self.is_all_watched = not self._has_unwatched and len(self._entries) < _MOST_WATCHED
        return self

    def _named_in(self, table: Any) -> list[object]:
        if not self._names.isdisjoint(READ_ANY):
            return [key for key in table if not str(key).startswith("__")]
        return [key for key in table if key in self._names]

    def _note(self, *facts: object) -> None:
        self._hash.update(repr(facts).encode())

    def _add_entry(self, table: Any, key: object) -> None:
        if (id(table), key) not in self._own:
            if len(self._entries) < _MOST_WATCHED:
                self._entries.append((table, key, table[key]))
            self._note(key)
            self.add(table[key])

    def _watch_length(self, sized: Any) -> None:
        if len(self._lengths) < _MOST_WATCHED and (id(sized), len) not in self._own:
            self._lengths.append((sized, len(sized)))

    def add(self, value: Any) -> None:
        value = live.config_value(value)
        if is_a(value, _PLAIN):
            self._note(value)
        elif id(value) not in self._seen and not live.is_inert(value):
            self._seen[id(value)] = value
            if len(self._seen) < _MOST_OBJECTS:
                self._add_object(value)
            else:
                self._note_as_unseen(value)

    def _note_as_unseen(self, value: object) -> None:
        self._note(id(value) if self._tells_twins_apart else None)

    def _add_object(self, value: Any) -> None:
        if randomness.generator_state(value) is not None:
            self.generators.append(value)
        elif is_a(value, (type, ModuleType)):
            self._add_namespace(value)
        elif is_a(value, (MethodType, functools.partial)):
            for name in ("__func__", "__self__") if is_a(value, MethodType) else ("func", "args", "keywords"):
                self.add(getattr(value, name))
        elif is_a(value, BuiltinFunctionType):
            self._note(value.__qualname__)
            self.add(value.__self__)
        elif functions := functions_of(value):
            for function in functions:
                self._add_function(function)
        elif is_array(value) or is_table(value):
            self._add_numbers(value)
        elif (contents := live.contents_of(value)) is not None and "_modules" not in live.attributes_of(
            value
        ):
            self._add_container(contents)
        elif live.attributes_of(value) and not live.file_behind(value):
            self._add_instance(value)
        else:
            self._add_compiled(value)

    def _add_namespace(self, value: Any) -> None:
        is_a_class = is_a(value, type)
        self._note(name_of_class(value) if is_a_class else value.__name__)
        owners = value.__mro__ if is_a_class else [value]
        self._by_name += [(vars(owner), set()) for owner in owners if graph.is_users(owner)]

    def _add_class_of(self, instance: Any) -> None:
        """Code may call or index an object without naming the method that does it."""
        self.add(type(instance))
        for table in (vars(kind) for kind in type(instance).__mro__ if graph.is_users(kind)):
            for name in (one for one in _ENTRIES if one in table):
                self._add_entry(table, name)

    def _add_function(self, function: FunctionType) -> None:
        code = function.__code__
        self._note(code.co_filename, code.co_firstlineno, code.co_name)
        if function.__globals__.get("__package__") == __package__:  # the wrapper of another cached function
            return
        if not is_user_file(code.co_filename) and "<locals>" not in function.__qualname__:
            return
        for inner in _codes_in(code):
            constants = [one for one in inner.co_consts if not isinstance(one, CodeType | frozenset)]
            self._note(inner.co_code, constants)  # Two lambdas may share a line.
            self._names.update(inner.co_names, (one for one in constants if isinstance(one, str)))
        for name in graph.globals_of(code) if is_user_file(code.co_filename) else ():
            if name in function.__globals__:
                self._add_entry(function.__globals__, name)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # It has no value yet.
                if (id(cell), None) not in self._own:
                    self._cells.append((cell, cell.cell_contents))
                    self.add(cell.cell_contents)
        self.add(function.__defaults__)
        self.add(function.__kwdefaults__)

    def _add_instance(self, value: Any) -> None:
        """The user's code says which attributes it reads. A library's code may read any."""
        attributes = live.attributes_of(value)
        self._add_class_of(value)
        self._watch_length(attributes)
        libraries = (kind.__module__ for kind in type(value).__mro__ if not graph.is_users(kind))
        if all(module in _ONLY_DECLARE for module in libraries):
            self._by_name.append((attributes, set()))
            return
        for name, held in list(attributes.items()):
            is_an_empty_registry = name.startswith("_") and is_a(held, (dict, set)) and not held
            if not is_an_empty_registry:  # Each torch module has a dozen, for its hooks.
                self._add_entry(attributes, name)

    def _add_container(self, contents: Any) -> None:
        if (id(contents), len) in self._own:
            return
        self._watch_length(contents)
        is_a_table = is_a(contents, dict)
        if is_a_table and len(contents) <= _MOST_ITEMS and not self._names.isdisjoint(contents):
            self._by_name.append(
                (contents, set())
            )  # The loop may change other keys of a config at each step.
        elif (
            len(contents) <= _SHORT
            and type(contents) in (dict, list, tuple)
            and len(self._entries) < _MOST_WATCHED
        ):
            for key in list(contents) if is_a_table else range(len(contents)):
                self._add_entry(contents, key)
        else:
            self._add_spread(contents)

    def _add_spread(self, contents: Any) -> None:
        self._has_unwatched = True
        stride = len(contents) // _MOST_ITEMS + 1
        self._note(len(contents))
        if stride > 1:
            self._note_as_unseen(contents)
        if is_a(contents, (set, frozenset)):  # Its order differs between processes.
            self._note(sorted(map(repr, contents)) if stride == 1 else None)
            return
        items: Any = dict.items(contents) if is_a(contents, dict) else contents
        some = (
            items[::stride]
            if type(items) in (list, tuple)
            else list(itertools.islice(items, 0, None, stride))
        )
        if _is_plain(some[:1]) and _is_plain(some[-1:]):
            self._note(some)
        else:
            for item in some:
                self.add(item)

    def _add_numbers(self, array: Any) -> None:
        self._has_unwatched = True
        if file := live.file_behind(array):
            self._note(file, array.offset, array.shape, array.strides)
            return
        cells, rows = int(np.prod(array.shape)), array.shape[0] if array.shape else 1
        most = _MOST_ITEMS * 8 if is_table(array) or array.dtype == object else _MOST_NUMBERS
        if cells > most or not getattr(array, "is_cpu", True):  # A worker must not touch a GPU.
            self._note_as_unseen(array)
        if cells > most and cells // rows <= most:
            array = (array.iloc if is_table(array) else array)[:: cells // most + 1]
        is_small = int(np.prod(array.shape)) <= 2 * most and getattr(array, "is_cpu", True)
        self._note(
            rows,
            key_of(array.detach() if hasattr(type(array), "detach") else array)
            if is_small
            else tuple(array.shape),
        )

    def _add_compiled(self, value: Any) -> None:
        self._has_unwatched = True
        if graph.is_users(type(value)):  # It has no attributes, or keeps them in slots.
            self._add_class_of(value)
            for slot in getattr(type(value), "__slots__", ()):
                self.add(live.stored_in(value, slot))
            return
        if graph.package_of(value) == "multiprocessing" or hasattr(type(value), "_type_"):
            self._note(getattr(value, "value", None))
            return
        if id(value) not in self._compiled:
            try:
                self._compiled[id(value)] = value, live.file_behind(value) or key_of(value)
            except Exception:  # Its own pickling may raise anything.
                self._compiled[id(value)] = value, id(value)
        self._note(self._compiled[id(value)][1])


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return len(value) <= _SHORT and all(map(_is_plain, value.values() if type(value) is dict else value))
    return is_a(value, _PLAIN)


def _codes_in(code: CodeType) -> list[CodeType]:
    return [code, *(inner for one in code.co_consts if isinstance(one, CodeType) for inner in _codes_in(one))]
