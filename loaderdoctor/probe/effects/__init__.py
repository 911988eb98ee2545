"""Finds what a loader's fetch reads, and each line that may change it before a later fetch.

Workers, persistent workers and cures all freeze something, and no short run shows a change in epoch 80.
So the rest of the script is followed in its source, beginning with the live objects that its names hold now.
None of the user's code is run.
"""

from __future__ import annotations

import ast
import contextlib
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from ..core import sites
from ..protocol.parts import OutsideUse, Site, Use
from ..script import script_text
from ..script.scopes import site_in
from ..values import graph
from .expressions import Frame, TooLong
from .fetches import ANY_FETCH, Fetching
from .ledger import Change, FileWrite, Reader
from .resuming import Resuming
from .things import ANY, Arguments, Partial, Place, Thing, given, union

_MOST_USES = 64
_DEEPEST_PYTHON = 6000


class Stages(NamedTuple):
    """A dataset's transform, whose steps are to be judged one by one."""

    datasets: Sequence[Any]  # which all hold the same one
    attribute: str
    steps: Sequence[Any]


class Effects:
    """The answers. `doubt` says why there are none, if the source could not be followed to its end."""

    def __init__(self) -> None:
        self.doubt = ""
        self.uses: list[OutsideUse] = []
        self.changed_arguments: list[str] = []  # of a task
        self.unread: list[str] = []
        self.changed_nodes: dict[tuple[str, ast.expr | ast.stmt], Change] = {}
        self.changed_fetch: Change | None = None  # of anything that it reads, the loader's own parts too
        self.changed_stages: list[Change | None] = []  # the reading, and then each step
        self.file_writes: list[FileWrite] = []
        self.files_read: set[str] = set()
        self.runs_for_later_objects = self.is_loader_rebuilt = self.builds_other_loaders = False


def analyse(
    loader: Any,
    created: Site | None,
    sampler: Any = None,
    seen: Sequence[FunctionType] = (),
    stages: Stages | None = None,
    is_in_a_pass: bool = True,
    reads_the_past: bool = False,
) -> Effects:
    """To be called while the script takes a batch from `loader`, which the line `created` has built.

    `sampler` stands for the loader's own, and `seen` are the user's functions that a fetch was seen to run.
    `is_in_a_pass` is False where the probe takes the batch, and the script's own loop is another loader's.
    `reads_the_past` follows the set-up too, where a cure would already keep what a sample has read.
    """
    effects = Effects()
    walk = Resuming({one for function in seen for one in script_text.definitions_of(function.__code__)})
    with _following(walk, effects):
        walk.is_in_the_pass = is_in_a_pass
        if reads_the_past:
            walk.go_through_the_past(stacks()[0])
        _follow(effects, walk, loader, created, sampler, seen, stages)
    return effects


def analyse_task(function: Any, arguments: dict[str, Any]) -> Effects:
    """To be called while the script sends a pool's task. Its `uses` are the writes to the task's globals."""
    effects, walk, pool = Effects(), Resuming(set()), Thing()
    with _following(walk, effects):
        task, fetching = walk.heap.value(function), walk.fetching_of(pool)
        walk.tasks.update(union(task, *(one.function for one in task if isinstance(one, Partial))))
        bound = union(*(one.arguments.everything for one in task if isinstance(one, Partial)))
        readers = {name: Reader(fetching, in_workers=True) for name in ("", *arguments)}
        for name, reader in readers.items():
            with walk.having(readers=[reader]):
                walk.read_all(walk.heap.value(arguments[name]) if name else bound)
        with walk.having(readers=[fetching.of_samples]):
            walk.call(task, Arguments(rest=(Thing(),)))
        stack, *others = stacks()
        walk.is_in_the_pass = True
        walk.go_on(pool, stack, others)
        walk.fetch(pool)
        for sent_anew in readers.pop("").changes:  # as a bound method's object is, with each task
            fetching.of_samples.changes.pop(sent_anew, None)
        effects.uses = [use for use in _uses(walk, [fetching]) if use["use"].startswith("writes")]
        effects.changed_arguments = [name for name, reader in readers.items() if reader.changes]
    return effects


@contextlib.contextmanager
def _following(walk: Resuming, effects: Effects) -> Iterator[None]:
    """Whatever stops the walk leaves the answers in doubt."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _DEEPEST_PYTHON))
    walk.frame = Frame(Place("", Thing()), None)
    try:
        yield
    except (TooLong, RecursionError):
        effects.doubt = "The script's source is too large for loaderdoctor to follow to its end"
    except Exception as fault:
        kind, place = type(fault).__name__, traceback.extract_tb(fault.__traceback__)[-1]
        effects.doubt = f"loaderdoctor could not read the source: it has a fault ({kind} in {place.name})"
    finally:
        sys.setrecursionlimit(limit)
        walk.heap.let_go()
        walk.ledger.let_go()


def stacks() -> list[list[FrameType]]:
    """Returns the frames of each thread, innermost first, and this thread's before the others."""
    others = (frame for number, frame in sys._current_frames().items() if number != threading.get_ident())
    return [list(sites.stack()), *([frame for frame, _ in traceback.walk_stack(one)] for one in others)]


def _follow(
    effects: Effects,
    walk: Resuming,
    real: Any,
    created: Site | None,
    sampler: Any,
    seen: Sequence[FunctionType],
    stages: Stages | None,
) -> None:
    heap, (stack, *others) = walk.heap, stacks()
    loader = heap.thing(real)
    if sampler is not None:
        loader.fields.update(batch_sampler=heap.value(sampler))
    of_stages = _prime(walk, stages) if stages else []
    walk.fetch(loader)
    _follow_what_was_missed(walk, Thing(holds=heap.value(real.dataset)), seen, of_stages)
    walk.go_on(loader, stack, others)
    from_its_line = [one for one in walk.fetchings.values() if _is_built_at(one, created)]
    effects.uses = list(_uses(walk, [walk.present, *from_its_line]))[:_MOST_USES]
    effects.unread = _unread(walk, real)
    effects.changed_nodes = {
        node: change for node, reader in walk.node_readers.items() if (change := _first(reader))
    }
    effects.changed_fetch = _first(walk.present.of_samples)
    effects.changed_stages = list(map(_first, of_stages))
    effects.file_writes, effects.files_read = (
        list(walk.ledger.file_writes.values()),
        walk.present.of_samples.files,
    )
    effects.runs_for_later_objects, effects.is_loader_rebuilt = (
        walk.runs_for_later_objects,
        walk.is_loader_rebuilt,
    )
    kinds = [
        [one.classes[:1] for one in walk.sources_of(fetching)] for fetching in (walk.present, *from_its_line)
    ]
    effects.builds_other_loaders = any(one != kinds[0] for one in kinds)


def _prime(walk: Resuming, stages: Stages) -> list[Reader]:
    """Follows the reading of a sample, and then each step, on behalf of a reader of its own."""
    heap, readers = walk.heap, [Reader(ANY_FETCH) for _ in range(len(stages.steps) + 1)]
    transform = heap.thing(getattr(stages.datasets[0], stages.attribute))
    for dataset in map(heap.thing, stages.datasets):
        mark = heap.mark()
        heap.store(dataset, stages.attribute, ())
        with walk.for_one_sample(), walk.having(is_fetching=True, readers=readers[:1], skipped=transform):
            walk.read_all(walk.sample_of(dataset))
        heap.undo(mark)
        # The helper looks at the steps for each sample, so another transform is no change.
        for name in (stages.attribute, "transforms"):
            walk.ledger.excuse(dataset, name, readers[0])
    for step, reader in zip(stages.steps, readers[1:]):
        with walk.for_one_sample(), walk.having(is_fetching=True, readers=[reader]):
            walk.call(heap.value(step), given((Thing(),)))
    return readers


def _follow_what_was_missed(
    walk: Resuming, anywhere: Thing, seen: Sequence[FunctionType], of_stages: list[Reader]
) -> None:
    """It is not known who calls such a function, so what it reads counts for every reader."""
    for function in seen:
        if walk.entered.isdisjoint(script_text.definitions_of(function.__code__)):
            readers = [*walk.node_readers.values(), *of_stages]
            with walk.for_one_sample(), walk.having(is_fetching=True, readers=readers):
                methods = walk.attribute(anywhere, function.__name__)
                own = filter(walk.runs_users_code, methods)
                walk.call((*own, *walk.heap.value(function)), Arguments(rest=(anywhere,)))


def _is_built_at(fetching: Fetching, created: Site | None) -> bool:
    """A patch of the loader's line changes every loader that this line builds later, too."""
    if fetching.built_at is None or created is None:
        return False
    file, node = fetching.built_at
    return file == created["file"] and vars(node)["lineno"] <= created["line"] <= vars(node)["end_lineno"]


def _first(reader: Reader) -> Change | None:
    """A change of more than an array's numbers comes first, since it rules out the most."""
    return min(reader.changes.values(), key=lambda change: change.is_in_place, default=None)


def _uses(walk: Resuming, fetchings: list[Fetching]) -> Iterator[OutsideUse]:
    found: list[tuple[Use, str, Any]] = []
    for fetching in fetchings:
        of_the_order = (one for one in fetching.of_the_order.changes.values() if one.in_a_pass)
        for change in (*fetching.of_samples.changes.values(), *of_the_order):
            found.append(
                (
                    "writes in a pass" if change.in_a_pass else "writes between passes",
                    change.name,
                    change.outer,
                )
            )
        found += [("shares", one.name, one.outer) for one in fetching.of_samples.shared_changes.values()]
        kept = fetching.of_kept_results
        found += [
            ("outdates", one.name, one.outer)
            for one in (*kept.changes.values(), *kept.shared_changes.values())
        ]
    datasets = walk.heap.member(walk.present.loader, "dataset") or ()
    is_indexed = not any(walk.heap.is_a(one, "IterableDataset") for one in datasets)  # A stream must count.
    for spot, (readers, change) in walk.counters.items() if is_indexed else ():
        if walk.present.of_samples in readers and not walk.used_by_fetches.isdisjoint((spot, (spot[0], ANY))):
            found.append(("counts", change.name, change.line))
    found += [("reads", name, line) for name, line in walk.read_outside.items()]
    named = set()
    for use, name, line in sorted(found, key=lambda one: one[0] != "writes in a pass"):
        kind = use if use in ("reads", "outdates") else "changes"
        if (kind, name) not in named:
            named.add((kind, name))
            yield OutsideUse(use=use, name=name, site=site_in(*line))


def _unread(walk: Resuming, loader: Any) -> list[str]:
    """Returns the paths of those attributes of the user's objects that no fetch reads."""
    found = []
    for path, value in graph.walk(graph.roots_of(loader.dataset, loader.collate_fn)):
        if graph.is_users(type(value)) or "Namespace" in type(value).__name__:
            thing = walk.heap.thing(value)
            names = getattr(value, "__dict__", ())
            found += [
                f"{path}.{name}"
                for name in names
                if walk.present.of_samples not in walk.ledger.readers_of(thing, name)
            ]
    return found
