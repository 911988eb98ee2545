"""Describes a loader before its first batch, outside any timed window."""

from __future__ import annotations

import gc
import os
import re
import signal
import sys
import time
import warnings
from typing import Any, Callable

from ...core.recorder import is_touched, observer, recorder
from ...core.sites import definition_site
from ...inspect import loaders, ordering, randomness
from ...inspect.handles import file_systems, positions_kept
from ...inspect.heaps import find_heaps
from ...inspect.pickles import measure_pickle
from ...inspect.sharing import is_shared
from ...libraries import geometric
from ...protocol import events
from ...protocol.folder import RANKS_FILE
from ...script import script_text, set_up
from ...values import graph
from ...values.fingerprint import checksum, fingerprint
from ...watch.loops import KnownLoader
from . import frameworks

_PATIENCE_SECONDS = 30
_SEEDING = re.compile(r"seed|set_?state|^Random|default_rng|^Generator")


@observer
def describe(known: KnownLoader, loader: Any) -> None:
    seen = known.seen(loaders.loader_settings(loader))
    seen.fetch, seen.stream = loaders.fetch_site(loader), loaders.is_stream(loader)
    size = getattr(loader.batch_sampler, "batch_size", loader.batch_size)
    seen.batch_size = size if isinstance(size, int) else None
    seen.start_method_chosen_by = loaders.start_method(loader)[1]
    seen.keeps_state = hasattr(loader, "load_state_dict")
    seen.has_worker_init = frameworks.has_own_worker_init(loader)
    seen.timeout = float(loader.timeout)
    recorder.emit(seen)


@observer
def inspect(known: KnownLoader, loader: Any, set_up_calls: list[str]) -> None:
    roots = {
        type(loader.dataset).__name__: loader.dataset,
        "collate_fn": loader.collate_fn,
        "worker_init_fn": loader.worker_init_fn,
    }

    def record() -> None:
        guarded = script_text.has_main_guard()
        recorder.emit(events.Inspected(key=known.key, main_guard=guarded, pickle=measure_pickle(roots)))

    def record_graph() -> None:
        collate = getattr(loader.collate_fn, "func", loader.collate_fn)
        recorder.emit(
            events.Graph(
                key=known.key,
                parent=os.getppid(),
                heaps=find_heaps(roots) if loader.num_workers else [],
                file_systems=file_systems(roots),
                may_reseed=any(
                    map(
                        _SEEDING.search, graph.names_in_use(graph.roots_of(loader.dataset, loader.collate_fn))
                    )
                ),
                tracked_objects=len(gc.get_objects()),
                collate=getattr(collate, "__name__", type(collate).__name__),
                collate_site=definition_site(collate) or definition_site(type(collate).__call__),
                ordering=ordering.describe(loader),
            )
        )

    def record_set_up() -> None:
        classes = {type(value).__name__ for _, value in graph.walk(roots)}
        lines, fetch = [*filter(None, [known.created]), *known.called_from], loaders.fetch_site(loader)
        for call, site in set_up.find(
            {*classes, *set_up_calls}, lines, [fetch["file"]] if fetch else []
        ).items():
            recorder.emit(events.SetUp(key=known.key, call=call, site=site))

    def record_stale_files() -> None:
        for argument, stored, given in geometric.stale_steps(roots):
            recorder.emit(events.StaleFiles(key=known.key, argument=argument, stored=stored, given=given))

    in_throwaway_process(*map(observer, (record_graph, record_set_up, record_stale_files, record)))
    if is_touched(RANKS_FILE) and known.samples:
        in_throwaway_process(lambda: _record_content(known.key, loader.dataset, known.samples or 1))


@observer
def record_unseen_change(known: KnownLoader, loader: Any, changed: list[str]) -> None:
    """Only where a line of the loop writes it: a dataset may also fill a cache of its own in this process."""
    from ...effects import analyse  # It takes a while to import.

    roots = graph.roots_of(loader.dataset, loader.collate_fn)
    copied = [path for path, value in graph.walk(roots) if path in changed and not is_shared(value)]
    for use in analyse(loader, known.created).uses:
        name = re.escape(use["name"].rpartition(".")[2])
        path = next((path for path in copied if re.search(rf"(^|\.){name}($|[.\[])", path)), None)
        if path and use["use"].startswith("writes"):
            recorder.emit(events.UnseenChange(key=known.key, path=path, site=use["site"]))
            return


def _some_samples(dataset: Any, length: int) -> list[str]:
    sys.modules["torch"].set_num_threads(1)  # OpenMP hangs after a fork
    prints = []
    with positions_kept():
        for index in (0, length // 2, length - 1):
            randomness.seed_globals(0)
            prints.append(repr(fingerprint(dataset[index])))
    return prints


def _record_content(key: str, dataset: Any, length: int) -> None:
    prints = _some_samples(dataset, length)
    if len(set(prints)) > 1:  # or it draws a sample at random, whatever the index
        recorder.emit(events.Content(key=key, parent=os.getppid(), digest=checksum(repr(prints))))


def in_throwaway_process(*jobs: Callable[[], None]) -> None:
    """Pickling runs the user's `__getstate__`, which may close files or drop caches."""
    if not hasattr(os, "fork"):
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pid = os.fork()
    if pid == 0:
        gc.disable()  # the script's garbage may hold CUDA objects, which a forked child must not free
        try:
            for job in jobs:
                job()
        finally:
            os._exit(0)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while os.waitpid(pid, os.WNOHANG)[0] == 0:
        if time.monotonic() > deadline:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            recorder.emit(events.Fault(message=f"inspecting the dataset took over {_PATIENCE_SECONDS} s"))
            return
        time.sleep(0.005)
