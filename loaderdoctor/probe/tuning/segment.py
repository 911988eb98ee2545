"""One candidate's turn: real torch iterators over a shallow copy of the script's loader."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any, Callable

from ..inspect.loaders import is_stream, loader_settings
from ..protocol.plan import Plan
from .overrides import Overrides, apply_for_now
from .snapshot import Snapshot
from .threaded import ThreadedIterator


class Indices:
    """The script's own order, epoch after epoch. Each segment goes on where the last one stopped,
    so that none finds its samples in the page cache merely for coming later.
    """

    def __init__(self, sampler: Any, skipped: int = 0) -> None:
        self.sampler = sampler
        self.pass_length = 0
        self._rest: Iterator[Any] = iter(sampler if skipped else ())
        deque(itertools.islice(self._rest, skipped), 0)

    def __iter__(self) -> Iterator[Any]:
        left = self.pass_length
        while left:
            for batch in itertools.islice(self._rest, left):
                left -= 1
                yield batch
            if left:
                again = iter(self.sampler)
                first = list(itertools.islice(again, 1))
                if not first:
                    return
                self._rest = itertools.chain(first, again)

    def __len__(self) -> int:
        return self.pass_length


class _Held:
    """A dataset of one batch. Each is a copy, since the loop may change it in place."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __getitem__(self, _: int) -> Any:
        return copy.deepcopy(self._batch)

    def __len__(self) -> int:
        return sys.maxsize


class Segment:
    def __init__(self, plan: Plan, loader: Any, order: Any) -> None:
        self.plan = plan
        self.iterator: Any = None
        self.is_holding = False
        self.spans_epochs = False  # of the script's own
        self.shadow = Overrides(plan).shadow(loader)
        # Each new iterator draws a seed, which must not come from the script's own generator.
        vars(self.shadow)["generator"] = sys.modules["torch"].Generator()
        if not is_stream(loader):
            vars(self.shadow)["batch_sampler" if loader._auto_collation else "sampler"] = order
        if plan.settings.get("executor") == "thread":
            vars(self.shadow)["_get_iterator"] = functools.partial(ThreadedIterator, self.shadow)
        in_threads = plan.settings.get("executor", loader_settings(loader)["executor"]) == "thread"
        self.fetches_here = in_threads or not self.shadow.num_workers
        self._snapshot = Snapshot(loader, may_undo=self.fetches_here)
        self._undo = contextlib.ExitStack()
        apply_for_now(plan, self._undo)

    def begin_pass(self, iterate: Callable[[Any], Any]) -> None:
        self.iterator = iterate(self.shadow)

    def hold(self, batch: Any) -> None:
        self.leave_pass(keep_workers=False)
        self.is_holding, attributes = True, vars(self.shadow)
        attributes.pop("_get_iterator", None)
        attributes.update(num_workers=0, persistent_workers=False, prefetch_factor=None, timeout=0)
        attributes.update(dataset=_Held(batch), _dataset_kind=0, collate_fn=lambda held: held)
        attributes.update(batch_sampler=None, sampler=range(self.plan.epoch_batches))

    def leave_pass(self, keep_workers: bool) -> None:
        """As when a script leaves its loop early."""
        if not (keep_workers and self.shadow.persistent_workers):
            self.stop_workers()
            vars(self.shadow)["_iterator"] = None
        self.iterator = None

    def stop_workers(self) -> None:
        iterator = vars(self.shadow).get("_iterator") if self.iterator is None else self.iterator
        getattr(iterator, "_shutdown_workers", lambda: None)()
        if hasattr(iterator, "_pool"):
            iterator._pool.shutdown(wait=True)  # a fetch under way must not outlive its segment

    def changed_in_an_epoch(self) -> list[str]:
        """By the loop. A fetch in this process, or the start of an epoch, could be the cause too."""
        return [] if self.fetches_here or self.spans_epochs else self._snapshot.changed_values()

    def close(self) -> bool:
        """Returns whether it could undo what its fetches did. A real run has the loop's own changes too."""
        self.iterator = None
        vars(self.shadow).clear()
        self._undo.close()
        return not self.fetches_here or self._snapshot.restore()
