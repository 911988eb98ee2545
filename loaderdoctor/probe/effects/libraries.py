"""What a call of library code reads, changes and returns."""

from __future__ import annotations

import abc
import inspect
import os
import pathlib
import sys

from ..inspect import randomness
from ..protocol import calls
from ..values import graph
from ..values.kinds import is_a, is_array, is_table
from . import live, texts
from .heap import is_users_class
from .ledger import FileWrite
from .things import (
    ANY,
    KEYS,
    UNKNOWN,
    WILD,
    Arguments,
    Cells,
    Code,
    Lazy,
    Member,
    Partial,
    Text,
    Thing,
    Value,
    given,
    union,
)
from .trainers import Trainers

OF_ARRAYS = ("numpy", "scipy", "pandas", "torch", "sklearn", "cv2", "PIL", "einops")
KEEP_A_PATH = (
    "str",
    "fspath",
    "abspath",
    "realpath",
    "expanduser",
    "normpath",
    "resolve",
    "absolute",
    "as_posix",
)
_TAKE_AN_ENTRY = ("get", "pop", "setdefault", "__getitem__")
_TAKE_A_SAMPLE = ("__getitem__", "__getitems__", "__iter__", "__next__")
_SPLITS = ("split", "rsplit", "partition", "rpartition")
_RESEEDS = ("seed", "setstate", "set_state", "manual_seed")
_ONLY_WRAP = (
    "torch",
    "torchvision",
    "functools",
    "contextlib",
    "builtins",
    "collections",
    "types",
    "argparse",
)


class Libraries(Trainers):
    def __init__(self) -> None:
        super().__init__()
        self.keywords: set[str] = set()  # of the present call, that are switched on

    @abc.abstractmethod
    def of_a_known_function(self, package: str, name: str, arguments: Arguments) -> Value | None: ...

    def call_a_function(
        self, module: str, name: str, arguments: Arguments, kind: Thing | None = None
    ) -> Value:
        """`kind` is the class, if one is called."""
        package = module.partition(".")[0].lstrip("_")
        is_known = bool(calls.LEAVE_ARGUMENTS_ALONE.fullmatch(package))
        if is_known and (found := self.of_a_known_function(package, name, arguments)) is not None:
            return found
        self.use(package, name, arguments)
        if calls.changes_its_first_argument(name, self.keywords):
            for thing in arguments.at(0, "a", "x", "tensor"):
                self.change(thing)
        if kind is not None:
            return (
                self.built(Thing(classes=kind.bases), kind, arguments, calls_back=package not in _ONLY_WRAP),
            )
        self.call_back(arguments)
        if not is_known or calls.RUNS_A_LOOP.fullmatch(name):
            self.run_a_trainer(Thing(holds=arguments.everything), name, arguments.everything)
        is_of_arrays = package in OF_ARRAYS and not module.startswith("torch.utils")
        if is_of_arrays and (
            calls.MAY_SHARE_MEMORY.fullmatch(name) or "copy" in arguments.named.keys() - self.keywords
        ):
            return union((one for one in arguments.at(0) if not one.is_container), (Thing(),))
        return (Thing() if name == "dumps" else self._made_from(arguments.everything, not is_of_arrays),)

    def use(self, package: str, name: str, arguments: Arguments) -> None:
        """Notes what any library call does to its arguments."""
        everything, is_known = arguments.everything, calls.LEAVE_ARGUMENTS_ALONE.fullmatch(package)
        self.read_all(everything)
        for thing in everything:
            if isinstance(thing, Lazy):
                self.read_all(thing.produce())
            elif not is_known and not isinstance(thing, (Code, Partial)) and not self.is_a_loader(thing):
                self.change_all(thing)
        for thing in union(*(arguments.named.get(one, ()) for one in calls.OUTPUTS)):
            self.change(thing)
        self.note_files(package, name, arguments)

    def note_files(self, package: str, name: str, arguments: Arguments) -> None:
        words = [one.pattern for one in arguments.everything if isinstance(one, Text)]
        if not calls.writes_a_file(package, name, words):
            self.read_files(words)
            return
        is_open = any(
            "opened" in one.fields or graph.package_of(one.live) == "_io" for one in arguments.everything
        )
        if self.is_fetching:  # The file may be a cache, which a later fetch reads.
            self.keeping.kept_reads += self.keeping.reads
        if self.is_fetching or is_open:  # An open file counted when it was opened.
            return
        places = arguments.positional or (arguments.everything,)
        is_a_command = package == "subprocess" or name == "system"
        named = union(*places[name.startswith("copy") :])
        parts = union(
            *(self.heap.items(one) if is_a_command and one.is_container else (one,) for one in named)
        )
        words = [one.pattern for one in parts if isinstance(one, Text) and one.pattern != WILD]
        paths = " ".join(words).split() if is_a_command else words
        self.ledger.write_file(
            FileWrite(
                [one for one in paths if not calls.is_a_writing_mode(one)] or [WILD],
                name,
                self.present_change(),
            )
        )

    def read_files(self, words: list[str]) -> None:
        for word in words if self.readers else ():
            start = word.partition(WILD)[0]
            if (start and os.path.exists(os.path.dirname(start) if WILD in word else start)) or (
                WILD in word and "." in word[-6:]
            ):
                self.ledger.read_file(word, self.readers)

    def call_back(self, arguments: Arguments, owner: Value = ()) -> None:
        """A function that is handed to a library may be called with anything else that the call was given."""
        functions = tuple(
            one
            for one in arguments.everything
            if isinstance(one, (Code, Partial))
            or (isinstance(one, Member) and calls.changes_its_object(one.name))
        )
        others = union((one for one in arguments.everything if one not in functions), owner)
        if functions:
            items = (
                self.heap.items(one) if one.is_container else (Member(one, ""),)
                for one in others
                if not isinstance(one, Text)
            )
            self.call(functions, Arguments(rest=union(*items, UNKNOWN)))

    def _made_from(self, parts: Value, keeps_containers: bool = True) -> Thing:
        def is_worth_holding(part: Thing) -> bool:
            root = part.owner if isinstance(part, Member) else part
            is_data = (
                isinstance(root, (Text, Cells)) or root.is_blank or is_array(root.live) or is_table(root.live)
            )
            return not is_data and (keeps_containers or not root.is_container)

        flat = union(*(one.holds if one.only_holds else (one,) for one in parts))
        return Thing(holds=tuple(filter(is_worth_holding, flat)))

    def built(self, thing: Thing, kind: Thing, arguments: Arguments, calls_back: bool = False) -> Thing:
        """A library's constructor is taken to store each argument under its parameter's name."""
        code = getattr(inspect.unwrap(kind.live.__init__), "__code__", None)
        names = code.co_varnames[1 : code.co_argcount] if code else getattr(kind.live, "_fields", ())
        thing.is_container |= is_a(kind.live, type) and issubclass(kind.live, (dict, list))
        for name, value in (*zip(names, arguments.positional), *arguments.named.items()):
            self.heap.store(thing, name, value)
        thing.holds = union(thing.holds, arguments.everything)
        self.built_at.setdefault(thing, self.line)
        if calls_back:
            self.call_back(arguments)
        return thing

    def call_a_method(self, member: Member, arguments: Arguments) -> Value:
        owner, name = member.owner, member.name
        if name == "__init__":
            base = next((one for one in owner.classes if not is_users_class(one)), None)
            return (self.built(owner, base, arguments),) if base else ()
        if isinstance(owner, Text):
            return self._of_a_text(owner, name, arguments)
        if name in ("__setattr__", "__setitem__") and not member.is_of_a_part:
            for key in self.keys_for(owner, arguments.at(0)):
                self.store(owner, key, arguments.at(1), replaces=False)
            return ()
        if (
            owner.is_container
            and not member.is_of_a_part
            and (found := self._of_a_container(owner, name, arguments)) is not None
        ):
            return found
        self.use(_package_of_its_methods(owner), name, arguments)
        if isinstance(owner, Cells) or owner.is_blank or is_array(owner.live):
            return self._of_an_array(member, arguments)
        return self._of_any_object(member, arguments)

    def _of_a_text(self, text: Text, name: str, arguments: Arguments) -> Value:
        self.read_all(arguments.everything)
        words = [one.pattern for value in arguments.positional for one in value if isinstance(one, Text)]
        if (
            name in _SPLITS
            and WILD not in "".join((text.pattern, *words[:1]))
            and len(words) == len(arguments.positional) > 0
        ):
            pieces = text.pattern.split(words[0])
            rests = [
                words[0].join(part) for cut in range(len(pieces)) for part in (pieces[:cut], pieces[cut:])
            ]
            is_whole = name == "split" and len(words) == 1
            return (self.heap.made(list, self.heap.texts(pieces if is_whole else [*pieces, *rests])),)
        if name == "format":
            return self.heap.texts([texts.with_fields_open(text.pattern)])
        if name in ("joinpath", "glob", "rglob", "iterdir"):
            paths = texts.combined(((text,), *(arguments.positional or [UNKNOWN])), texts.as_a_path)
            if name == "joinpath":
                return self.heap.texts(paths)
            return self.call_a_function("glob", "glob", given(self.heap.texts(paths)))
        if name in KEEP_A_PATH:
            return (text,)
        is_of_a_string = name == "replace" and len(arguments.positional) > 1
        if hasattr(pathlib.Path, name) and not is_of_a_string:
            is_content = name.startswith("write_")
            self.note_files(
                "pathlib", name, given((text,)) if is_content else arguments.after(given((text,)))
            )
        return (self.opened(),) if name == "open" else UNKNOWN

    def _of_a_container(self, thing: Thing, name: str, arguments: Arguments) -> Value | None:
        heap, is_a_mapping = self.heap, self.is_a_mapping(thing)
        keys: list[object] = self.keys_for(thing, arguments.at(0)) if is_a_mapping else [ANY]
        if name in (*_TAKE_AN_ENTRY, "popleft"):
            found = union(self.entries(thing, keys), arguments.at(1, "default"))
            for key in keys if name in ("pop", "popleft", "setdefault") else ():
                self.store(thing, key, union(arguments.at(1), UNKNOWN), replaces=False)
            return found
        if name in ("keys", "values", "items"):
            items = self.entries(thing, [ANY])
            row = (heap.row(heap.keys(thing), items),)
            return (heap.made(list, {"keys": heap.keys(thing), "values": items, "items": row}[name]),)
        if name in ("merge_with", "merge_with_dotlist") and graph.package_of(thing.live) == "omegaconf":
            return self.call_a_function("omegaconf", name, arguments.after(given((thing,))))
        if name == "copy":
            return self.call_a_function("copy", "copy", given((thing,)))
        if name == "update" and is_a_mapping:
            self.update(thing, arguments)
        elif name in ("extend", "extendleft", "update"):
            self.store(thing, ANY, self.all_elements(arguments.everything))
        elif calls.STORES.fullmatch(name):
            self.store(thing, ANY, arguments.everything)
        else:
            return None
        return ()

    def update(self, mapping: Thing, arguments: Arguments) -> None:
        for name, value in arguments.named.items():
            self.store(mapping, name, value, replaces=False)
        for other in union(*arguments.positional, arguments.rest):
            if not self.is_a_mapping(other):
                self.store(mapping, ANY, self.all_elements(self.elements(other)))
                self.heap.store(mapping, KEYS, UNKNOWN)
                continue
            for key in self.keys_for(other, self.heap.keys(other)) if self.heap.keys(other) else ():
                self.store(mapping, key, self.entries(other, [key]), replaces=False)

    def _of_an_array(self, member: Member, arguments: Arguments) -> Value:
        """Arrays, tables and images say by a method's name or keywords when it works in place."""
        owner, name = member.owner, member.name
        self.call_back(arguments, (owner,))
        if name in ("size", "dim", "numel"):
            return UNKNOWN
        if name not in _TAKE_A_SAMPLE and not (
            isinstance(owner, Cells) and calls.MAY_SHARE_MEMORY.fullmatch(name)
        ):
            self.read(owner)
        is_of_pandas = (
            isinstance(owner, Cells)
            and owner.how != "array"
            and hasattr(sys.modules["pandas"].DataFrame, name)
        )
        is_a_change = (
            "inplace" in self.keywords or name in ("insert", "pop", "update")
            if is_of_pandas
            else calls.changes_its_object(name, self.keywords) and name != "add"
        )
        if is_a_change or (name == "resize" and is_array(owner.live)):
            if not (is_of_pandas and self.is_a_copy(owner)):
                self.change(owner)
                self.written_through(owner)
            if owner.is_blank and calls.STORES.fullmatch(name):
                owner.holds = self._made_from(arguments.everything).holds
        is_told_not_to_copy = "copy" in arguments.named.keys() - self.keywords
        takes_a_part = name in (*_TAKE_A_SAMPLE, "get", "iterrows", "itertuples")
        if takes_a_part or is_told_not_to_copy or calls.MAY_SHARE_MEMORY.fullmatch(name):
            is_a_view = "copy" not in self.keywords
            shared = (
                self.cells(owner, how="array" if name == "to_numpy" else "")
                if isinstance(owner, Cells)
                else owner
            )
            if not is_a_view:
                self.read(owner)
            return (shared,) if is_a_view else (Thing(),)
        return (Thing(),)

    def _of_any_object(self, member: Member, arguments: Arguments) -> Value:
        owner, name, everything = member.owner, member.name, arguments.everything
        if name in _TAKE_A_SAMPLE:
            return self._taken_from(owner, name, everything)
        if name == "_get_iterator" and self.is_a_loader(owner):
            return self._taken_from(owner, "__iter__", ())
        if name in ("__call__", "forward"):
            found = self.run_parts(owner, everything, takes_samples=False)
            return union(
                found, (one for one in everything if isinstance(one, Code)), (Thing(),)
            )  # It may decorate.
        if "opened" in owner.fields or live.is_inert(owner.live):
            return (Thing(),)
        self.read_all((owner,))
        self.call_back(arguments, (owner,))
        owner.holds = union(
            owner.holds, (one for one in everything if not owner.is_live and self.runs_users_code(one))
        )
        is_a_model = self.class_member(owner.classes, "forward") is not None
        if calls.RUNS_A_LOOP.fullmatch(name) and not is_a_model and not member.is_of_a_part:
            self.run_a_trainer(Thing(holds=(owner, *everything)), name, everything)
        elif name == "step":  # as of a scheduler that was given a function
            self.call(
                tuple(one for one in self.users_parts(owner) if isinstance(one, Code)),
                Arguments(rest=UNKNOWN),
            )
        self._changed_by(member)
        for thing in arguments.at(0) if name in ("shuffle", "at") else ():  # of a generator, and of a ufunc
            self.change(thing)
        for override in self.overrides_behind(owner, name):
            self.call(self.users_method(owner, override), Arguments(rest=union(everything, UNKNOWN)))
        if name in ("copy", "clone") and not member.is_of_a_part:
            return (self.heap.copy(owner, is_deep=True),)
        if name.startswith("get"):
            return (Member(owner, name),)
        return (self._made_from((owner, *everything)),)

    def _changed_by(self, member: Member) -> None:
        owner, name = member.owner, member.name
        if randomness.generator_state(owner.live) is not None:  # The rehearsal judges shared draws.
            if name in _RESEEDS:
                self.change(owner)
        elif calls.changes_its_object(name, self.keywords) and name != "set_epoch":
            self.change(owner)
            self.change_all(owner)
            if name.endswith("_"):
                self.change_its_tensors(owner)
            self.written_through(owner)
        elif not calls.ONLY_READS.fullmatch(name):
            self.change_all(owner)
            self.written_through(owner)

    def _taken_from(self, thing: Thing, name: str, index: Value) -> Value:
        if self.is_a_loader(thing):
            return (Lazy(lambda: self.fetch(thing), (thing,)),) if name == "__iter__" else self.fetch(thing)
        if name == "__iter__":
            return (Lazy(lambda: self._taken_from(thing, "__next__", ()), (thing,)),)
        if graph.package_of(thing.live) == "os":
            return self.entries(thing, self.keys_for(thing, index)) or UNKNOWN
        if name == "__next__" and graph.package_of(thing.live) == "itertools" and self.is_fetching:
            with self.having(is_only_counting=True):
                self.change(thing)
        if thing.is_live and self.readers:
            self.read_files([one.pattern for one in self.heap.items(thing) if isinstance(one, Text)])
        with self.as_a_fetch(thing):
            found = self.run_parts(thing, (), takes_samples=True)
        if self.heap.is_a(thing, "Dataset"):
            return union(found, (Thing(),))
        containers = (one for one in (*thing.holds, *self.heap.items(thing)) if one.is_container)
        return union(
            found, (Member(thing, name),) if thing.classes else (thing,), *map(self.heap.items, containers)
        )

    def opened(self) -> Thing:
        file = Thing()
        file.fields["opened"] = ()
        return file


def _package_of_its_methods(thing: Thing) -> str:
    modules = (one.live.__module__ for one in thing.classes if not is_users_class(one))
    return str(next(modules, "builtins").partition(".")[0].lstrip("_"))
