"""Follows a loader's fetch, through the library's datasets and transforms to the user's own code."""

from __future__ import annotations

import inspect
import re
import types

from ..protocol import calls
from . import live
from .access import ENTRIES, Keeping
from .heap import is_users_class, users_function_in
from .items import Items
from .ledger import Line, Reader
from .things import ANY, UNKNOWN, Arguments, Code, Partial, Thing, Value, given, next_number, union

ANY_FETCH = "<a fetch of any loader>"
_IN_WORKERS = ("dataset", "collate_fn", "worker_init_fn")
IS_A_HOOK = re.compile(r"(on|before|after)_\w+|__call__")


class Fetching:
    """One loader, or live ones that fetch alike, as the probe's copy of a loader and its original do."""

    def __init__(self, loader: Thing, built_at: Line | None) -> None:
        self.loader, self.built_at = loader, built_at
        self.of_samples, self.of_the_order = Reader(self, in_workers=True), Reader(self, in_workers=True)
        self.of_kept_results = Reader(self, in_workers=True)
        self.functions: set[object] = set()  # the watched ones that its fetch runs


class Fetches(Items):
    def __init__(self) -> None:
        super().__init__()
        self.built_at: dict[Thing, Line] = {}
        self.fetchings: dict[object, Fetching] = {}
        self.taken_from: list[Fetching] = []  # in the order in which code took batches from them
        self.functions_run: set[object] = set()
        self.dataset: Value = ()  # that is being fetched from
        self._followed: set[Thing] = set()
        self.running: set[Thing] = set()
        self._users_parts: dict[Thing, Value] = {}

    def is_a_loader(self, thing: Thing) -> bool:
        return self.heap.is_a(thing, "DataLoader") or "_dataset_kind" in live.attributes_of(thing.live)

    def _part(self, loader: Thing, name: str) -> Value:
        """An iterator has its loader's attributes, each with an underscore before it."""
        return self.stored(loader, name) or self.stored(loader, f"_{name}") or ()

    def fetching_of(self, loader: Thing) -> Fetching:
        key = (self._part(loader, "dataset") or (loader,))[0].fields if loader.is_live else None
        return self.fetchings.setdefault(
            loader if key is None else id(key), Fetching(loader, self.built_at.get(loader))
        )

    def run_in_workers(self) -> set[Thing]:
        """Returns the user's datasets, collators and transforms that the known loaders hold."""
        loaders = (fetching.loader for fetching in self.fetchings.values())
        held = union(*(self._part(loader, name) for loader in loaders for name in _IN_WORKERS))
        return {
            part for one in held for part in ((one,) if self.runs_users_code(one) else self.users_parts(one))
        }

    def forget_fetches(self) -> None:
        self._followed.clear()
        self.fetchings.clear()
        self.taken_from.clear()

    def fetch(self, loader: Thing) -> Value:
        """Returns a batch, which shares nothing with the dataset."""
        fetching = self.fetching_of(loader)
        self.taken_from.append(fetching)
        kept = (one for name, one in live.attributes_of(loader.live).items() if name != "_iterator")
        keeps_an_iterator = any(
            "_dataset_kind" in live.attributes_of(one) and hasattr(type(one), "__next__") for one in kept
        )
        self.ledger.run(fetching, self.continues_a_pass or keeps_an_iterator)
        for reader in (ANY_FETCH, *fetching.functions):
            self.ledger.run(reader)
        if loader not in self._followed:
            self._followed.add(loader)
            with self.having(functions_run=fetching.functions):
                for _ in range(2):  # The second sample shows what the first one has left behind.
                    self._follow_a_sample(loader, fetching)
            self._follow_the_order(loader, fetching)
        return (Thing(),)

    def _follow_a_sample(self, loader: Thing, fetching: Fetching) -> None:
        keeping = Keeping()
        with self.having(
            readers=[fetching.of_samples], is_fetching=True, transient_from=next_number(), keeping=keeping
        ):
            dataset, collate, set_up = (self._part(loader, name) for name in _IN_WORKERS)
            with self.having(dataset=dataset):
                self.call(set_up, given(UNKNOWN))
                samples = union(*map(self.sample_of, dataset))
                batches = self.call(collate, given((self.heap.made(list, samples),)))
                self.read_all(batches if collate else samples)
        self._note_what_is_kept(keeping, fetching.of_kept_results)

    def _note_what_is_kept(self, keeping: Keeping, reader: Reader) -> None:
        """What a fetch stores, and a later one uses, may be made of anything that it had read by then."""
        read = {(id(thing.fields), key) for thing, key in keeping.reads}
        tables = {table for table, _ in read}
        counts = (
            count
            for (table, key), count in keeping.stores.items()
            if (table in tables if key is ANY else not read.isdisjoint([(table, key), (table, ANY)]))
            and (table, key) not in self.counters
        )
        for thing, key in (*keeping.reads[: max(counts, default=0)], *keeping.kept_reads):
            self.ledger.read(thing, key, [reader])

    def sample_of(self, dataset: Thing) -> Value:
        if self.heap.is_a(dataset, "IterableDataset"):
            return self.elements(dataset)
        whole = self.call(self.users_method(dataset, "__getitems__"), given((self.heap.made(list, UNKNOWN),)))
        return union(self.item(dataset, UNKNOWN), self.all_elements(whole))

    def _follow_the_order(self, loader: Thing, fetching: Fetching) -> None:
        """The sampler runs in the loop's process, so what it writes is a change by the loop."""
        self.ledger.under_way.append(fetching)
        with self.having(readers=[fetching.of_the_order], is_fetching=False, transient_from=next_number()):
            for sampler in self._part(loader, "batch_sampler") or self._part(loader, "sampler"):
                self._follow_a_sampler(sampler)
        self.ledger.under_way.pop()

    def _follow_a_sampler(self, sampler: Thing) -> None:
        if self.heap.is_users(sampler):
            self.read_all(self.elements(sampler))
            return
        self.read(sampler)
        for part in self.heap.items(sampler):
            if self.heap.is_a(part, "Sampler"):
                self._follow_a_sampler(part)
            elif not self.heap.is_a(part, "Dataset"):
                self.read(part)

    def users_parts(self, thing: Thing) -> Value:
        """Returns the user's functions and objects, and the loaders, that a library's object holds."""
        if not thing.is_live:
            parts = self.heap.made_parts(thing)
            inner = (
                self.users_parts(one) for one in parts if one.is_live and not self.heap.ends_the_way(one)
            )
            return union((one for one in parts[1:] if self.runs_users_code(one)), *inner)
        if thing not in self._users_parts:
            self._users_parts[thing] = tuple(filter(self.runs_users_code, self.heap.reach(thing)[1:]))
        return self._users_parts[thing]

    def runs_users_code(self, thing: Thing) -> bool:
        is_a_function = isinstance(thing, (Code, Partial)) or users_function_in(thing.live)
        is_suspended = hasattr(thing, "produce") or type(thing.live).__name__ == "generator"
        return bool(is_a_function or is_suspended or self.heap.is_users(thing) or self.is_a_loader(thing))

    def overrides(self, thing: Thing) -> list[str]:
        """Returns the names of its methods that stand in for those of a library's base class."""
        own = [one for one in thing.classes if is_users_class(one)]
        bases = [one.live for one in thing.classes if one not in own]
        names = dict.fromkeys(
            name
            for one in own
            for name in (*live.attributes_of(one.live), *one.fields)
            if isinstance(name, str)
        )
        return [
            name
            for name in names
            if name in ENTRIES
            or (name[:2] != "__" and (IS_A_HOOK.fullmatch(name) or any(name in vars(base) for base in bases)))
        ]

    def overrides_behind(self, thing: Thing, method: str) -> list[str]:
        """Returns those of its own methods that a library's method of that name may come to call."""
        bases = [vars(one.live) for one in thing.classes if not is_users_class(one)]
        own, names = self.overrides(thing) if self.heap.is_users(thing) else [], [method]
        for name in names if own else ():
            functions = (
                inspect.unwrap(base[name]) for base in bases if type(base.get(name)) is types.FunctionType
            )
            named = (
                one
                for function in functions
                for one in getattr(getattr(function, "__code__", None), "co_names", ())
            )
            names += (
                [one for one in dict.fromkeys(named) if one not in names]
                if name == method or name not in own
                else []
            )
        return [name for name in names[1:] if name in own and not calls.RUNS_A_LOOP.fullmatch(method)]

    def run_parts(self, thing: Thing, arguments: Value, takes_samples: bool) -> Value:
        """A library's dataset or transform runs, and with it whatever of the user's it holds."""
        if thing is self.skipped or thing in self.running:
            return ()
        self.running.add(thing)
        try:
            self.read_all((thing,))
            passed = Arguments(rest=union(arguments, (Thing(),)))
            found = [self._run_a_part(one, passed, takes_samples) for one in self.users_parts(thing)]
            if self.heap.is_users(thing) and not any(self.users_method(thing, name) for name in ENTRIES):
                found += [self.call(self.users_method(thing, name), passed) for name in self.overrides(thing)]
        finally:
            self.running.remove(thing)
        return union(*found)

    def _run_a_part(self, part: Thing, passed: Arguments, takes_samples: bool) -> Value:
        if self.skipped and part in (self.skipped, *self.users_parts(self.skipped)):
            return ()
        is_a_source = (
            self.is_a_loader(part) or hasattr(part, "produce") or type(part.live).__name__ == "generator"
        )
        if is_a_source or self.users_method(part, "__next__"):
            return self.elements(part) if takes_samples else ()
        if self.heap.is_a(part, "Dataset") or self.users_method(part, "__getitem__"):
            return self.sample_of(part) if takes_samples else ()
        is_a_method_of_its_holder = isinstance(part, Partial) and not self.running.isdisjoint(
            part.arguments.at(0)
        )
        is_callable = not self.heap.is_users(part) or self.class_member(part.classes, "__call__")
        return self.call((part,), passed) if is_callable and not is_a_method_of_its_holder else ()
