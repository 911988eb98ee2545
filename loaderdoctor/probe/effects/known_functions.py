"""Library functions whose results are known exactly. A method `_package_name` stands for that function."""

from __future__ import annotations

import ast
import os
import types
from typing import Any, Callable

from ..values import graph
from ..values.kinds import is_a, is_array, is_table
from . import live, texts
from .heap import is_users_class
from .ledger import ROWS
from .libraries import KEEP_A_PATH, OF_ARRAYS, Libraries
from .things import ANY, UNKNOWN, WILD, Arguments, Cells, Lazy, Member, Partial, Thing, Value, given, union

_GIVE_A_NUMBER = (
    "int",
    "float",
    "bool",
    "round",
    "abs",
    "sum",
    "any",
    "all",
    "divmod",
    "print",
    "repr",
    "format",
)
_ONLY_ASK = ("isinstance", "issubclass", "callable", "id", "range")
_GIVE_AN_ITEM = ("min", "max", "choice")
_GIVE_A_LIST = ("list", "tuple", "set", "frozenset", "sorted", "deque", "sample", "choices")
_PASS_ITEMS_ON = (
    "iter",
    "reversed",
    "tqdm",
    "track",
    "cycle",
    "islice",
    "chain",
    "filter",
    "dropwhile",
    "takewhile",
)
_JOIN_A_PATH = ("join", "joinpath", "Path", "PosixPath", "PurePath")


class KnownFunctions(Libraries):
    def of_a_known_function(self, package: str, name: str, arguments: Arguments) -> Value | None:
        own: Callable[[Arguments], Value] | None = getattr(self, f"_{package}_{name}", None)
        return own(arguments) if own else self._of_the_language(package, name, arguments)

    def _of_the_language(self, package: str, name: str, arguments: Arguments) -> Value | None:
        """Returns the result of one of Python's own helpers, and None for any other function."""
        first, everything = arguments.at(0), arguments.everything
        if package in OF_ARRAYS:
            return None
        if name in _ONLY_ASK:
            return UNKNOWN
        if name in _PASS_ITEMS_ON:
            sources = (
                arguments.at(1)
                if name in ("filter", "dropwhile", "takewhile")
                else union(first, *arguments.positional[1:] if name == "chain" else ())
            )
            self.call_back(arguments)
            passed_on = Lazy(lambda: self.all_elements(sources), sources)
            passed_on.starts_anew = name == "tqdm"
            return (passed_on,)
        if name in (*_GIVE_AN_ITEM, *_GIVE_A_LIST):
            self.call_back(arguments)
            items = (
                self.all_elements(first)
                if name in _GIVE_A_LIST or len(arguments.positional) < 2
                else everything
            )
            self.read_all(items if name in ("sorted", "min", "max") else ())
            return items if name in _GIVE_AN_ITEM else (self.heap.made(list, items),)
        if name in _GIVE_A_NUMBER:
            self.use(package, name, arguments)
            return UNKNOWN
        if name in KEEP_A_PATH:
            self.read_all(everything)
            return self.heap.texts(texts.patterns_of(first))
        if name in _JOIN_A_PATH:
            self.read_all(everything)
            return self.heap.texts(
                texts.combined((*arguments.positional, *[UNKNOWN] * bool(arguments.rest)), texts.as_a_path)
            )
        return None

    def _builtins_getattr(self, arguments: Arguments) -> Value:
        found = (
            self.attribute(thing, name)
            for thing in arguments.at(0)
            for name in self._names(thing, arguments.at(1))
        )
        return union(*found, arguments.at(2))

    def _builtins_hasattr(self, arguments: Arguments) -> Value:
        for thing in arguments.at(0):
            for key in self.keys_for(thing, arguments.at(1)):
                self.read(thing, key)
        return UNKNOWN

    def _names(self, thing: Thing, wanted: Value) -> list[str]:
        """Returns those of its attributes that the texts may name."""
        patterns = texts.patterns_of(wanted)
        if all(WILD not in one for one in patterns):
            return patterns
        self.read(thing)
        tables = [
            table
            for one in (thing, *thing.classes, *thing.bases)
            if one is thing or is_users_class(one)
            for table in (live.attributes_of(one.live), one.fields)
        ]
        names = dict.fromkeys(
            name for table in tables for name in table if isinstance(name, str) and name[:2] != "__"
        )
        is_a_library = is_a(thing.live, types.ModuleType) and not graph.is_users(thing.live)
        return (
            ["?"]
            if is_a_library
            else [name for name in names if any(texts.matches(one, name) for one in patterns)] or ["?"]
        )

    def _builtins_setattr(self, arguments: Arguments) -> Value:
        for thing in arguments.at(0):
            for name in self._names(thing, arguments.at(1)):
                self.set_attribute(thing, name, arguments.at(2), replaces=False)
            if thing.is_container and ANY in self.keys_for(thing, arguments.at(1)):
                self.change(thing)
        return ()

    _builtins_delattr = _builtins_setattr

    def _builtins_vars(self, arguments: Arguments) -> Value:
        return tuple(map(self.view_of, arguments.at(0)))

    def _builtins_type(self, arguments: Arguments) -> Value:
        return union(*(one.classes[:1] for one in arguments.at(0)))

    def _builtins_len(self, arguments: Arguments) -> Value:
        for thing in arguments.at(0):
            if own := self.users_method(thing, "__len__"):
                self.call(own, given())
            elif not is_array(thing.live):
                self.read(thing, ROWS if isinstance(thing, Cells) or is_table(thing.live) else ANY)
        return UNKNOWN

    def _builtins_next(self, arguments: Arguments) -> Value:
        """The pass goes on for as long as the loop around it, unless the iterator is only for this batch."""
        call, mark = self.target, len(self.taken_from)
        found = self.all_elements(arguments.at(0))
        if not is_a_peek(call):
            self.ledger.under_way += self.taken_from[mark:]
        return union(found, arguments.at(1))

    def _builtins_enumerate(self, arguments: Arguments) -> Value:
        return (Lazy(lambda: (self.heap.row(UNKNOWN, self.all_elements(arguments.at(0))),), arguments.at(0)),)

    def _builtins_zip(self, arguments: Arguments) -> Value:
        def produce() -> Value:
            if arguments.rest:
                return (self.heap.made(tuple, self.all_elements(arguments.everything)),)
            return (self.heap.row(*map(self.all_elements, arguments.positional)),)

        return (Lazy(produce, arguments.everything),)

    _itertools_product = _itertools_zip_longest = _builtins_zip

    def _builtins_map(self, arguments: Arguments) -> Value:
        def produce() -> Value:
            return self.call(arguments.at(0), given(*map(self.all_elements, arguments.positional[1:])))

        return (Lazy(produce, arguments.everything),)

    def _builtins_dict(self, arguments: Arguments) -> Value:
        made = self.heap.made(dict)
        self.update(made, arguments)
        return (made,)

    _collections_OrderedDict = _builtins_dict

    def _builtins_open(self, arguments: Arguments) -> Value:
        self.read_all(arguments.everything)
        self.note_files("io", "open", given(arguments.at(0, "file"), arguments.at(1, "mode")))
        return (self.opened(),)

    _io_open = _gzip_open = _builtins_open

    def _glob_glob(self, arguments: Arguments) -> Value:
        patterns = [texts.from_a_glob(one) for one in texts.patterns_of(arguments.at(0))]
        for pattern in patterns:
            self.ledger.read_file(pattern, self.readers)
        return (self.heap.made(list, self.heap.texts(patterns)),)

    def _os_getenv(self, arguments: Arguments) -> Value:
        return self.call((Member(self.heap.thing(os.environ), "get"),), arguments) or UNKNOWN

    def _copy_copy(self, arguments: Arguments, is_deep: bool = False) -> Value:
        for thing in arguments.at(0):
            self.read(thing)
        return tuple(self.heap.copy(one, is_deep) for one in arguments.at(0))

    def _copy_deepcopy(self, arguments: Arguments) -> Value:
        self.read_all(arguments.at(0))
        return self._copy_copy(arguments, is_deep=True)

    _dataclasses_asdict = _omegaconf_to_container = _omegaconf_merge = _copy_deepcopy

    def _dataclasses_replace(self, arguments: Arguments) -> Value:
        copies = self._copy_copy(arguments)
        for copy in copies:
            copy.fields.update(arguments.named.items())
        return copies

    def _functools_partial(self, arguments: Arguments) -> Value:
        return (Partial(arguments.at(0), arguments._replace(positional=arguments.positional[1:])),)

    def _functools_reduce(self, arguments: Arguments) -> Value:
        """As in `reduce(getattr, path.split("."), config)`."""
        found = union(arguments.at(2), () if arguments.at(2) else self.all_elements(arguments.at(1)))
        for _ in range(3):
            found = union(found, self.call(arguments.at(0), given(found, self.all_elements(arguments.at(1)))))
        return found

    def _omegaconf_select(self, arguments: Arguments, writes: bool = False) -> Value:
        found: list[Value] = []
        for path in texts.patterns_of(arguments.at(1, "key")):
            holders = arguments.at(0, "cfg")
            *way, last = (self.heap.texts([one]) for one in path.split("."))
            for key in way:
                holders = union(*(self.item(one, key) for one in holders))
            for holder in holders if writes else ():
                self.set_item(holder, last, arguments.at(2, "value"), replaces=False)
                if WILD in path:
                    self.change_all(holder)
            found += [self.item(one, last) for one in holders]
        return union(*found)

    def _omegaconf_update(self, arguments: Arguments) -> Value:
        for merged_into in self._omegaconf_select(arguments, writes=True):
            self.change_all(merged_into)
        return ()

    def _omegaconf_merge_with(self, arguments: Arguments) -> Value:
        for config in arguments.at(0):
            for other in union(*arguments.positional[1:]):
                keys = self.keys_for(other, self.heap.keys(other)) if self.is_a_mapping(other) else [ANY]
                for key in keys:
                    nested = tuple(filter(self.is_a_mapping, self.entries(config, [key])))
                    if key is ANY:
                        self.change_all(config)
                    elif nested:
                        self._omegaconf_merge_with(given(nested, self.entries(other, [key])))
                    else:
                        self.store(config, key, self.entries(other, [key]), replaces=False)
        return ()

    def _omegaconf_merge_with_dotlist(self, arguments: Arguments) -> Value:
        lines = texts.patterns_of(self.all_elements(arguments.at(1)))
        paths = self.heap.texts(one.partition("=")[0] for one in lines)
        return self._omegaconf_update(given(arguments.at(0), paths, UNKNOWN))

    def _torch_get_worker_info(self, arguments: Arguments) -> Value:
        info = Thing(holds=self.dataset)
        info.fields.update(dataset=self.dataset, id=UNKNOWN, num_workers=UNKNOWN, seed=UNKNOWN)
        return (info,)

    def _torch_compile(self, arguments: Arguments) -> Value:
        return arguments.at(0, "model") or (Thing(),)


def is_a_peek(call: ast.AST) -> bool:
    """Whether it is `next(iter(...))`."""
    inner: Any = next(iter(getattr(call, "args", ())), None)
    return isinstance(inner, ast.Call) and getattr(inner.func, "id", "") == "iter"
