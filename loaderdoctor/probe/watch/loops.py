"""A loop is one line of the user's that iterates one loader. A pass is one trip through it."""

from __future__ import annotations

from typing import Any

from ..core.recorder import recorder
from ..protocol.kinds import LOADER
from .window import Window

PASS_ATTRIBUTE = "_loaderdoctor_pass"  # on a fetcher: the id of the pass that it serves
_BACKWARD_PASSES_TO_TRAIN = 2


class KnownLoader:
    """A DataLoader, a pool or a watched iterable."""

    def __init__(
        self, key: str, created: dict[str, Any] | None, dataset: str, samples: int | None, kind: str = LOADER
    ) -> None:
        self.key = key
        self.created = created
        self.dataset = dataset
        self.samples = samples
        self.kind = kind
        self.call = "DataLoader"  # what the user's line calls to build it
        self.fixed: dict[str, str] = {}  # settings that this line cannot express, and why
        self.verify: list[str] = []
        self.iterated = False

    def describe(self, **facts: Any) -> None:
        own = {
            name: vars(self)[name]
            for name in ("key", "created", "dataset", "samples", "call", "fixed", "verify")
        }
        recorder.emit("loader", **{"source": self.kind, "stream": False, "fetch": None, **own, **facts})


class Loop:
    def __init__(self, key: str, loader: KnownLoader, site: dict[str, Any] | None, chosen: bool) -> None:
        self.key = key
        self.loader = loader
        self.site = site
        self.chosen = chosen  # named by the plan or by --loader
        self.window: Window | None = None
        self.current: Pass | None = None
        self.backward_passes = 0
        self.awaits_backward = False
        self.check_due = 0  # nanoseconds
        self.full_at: float | None = None
        self.waited = 0  # nanoseconds
        self.waves = 0  # how often a pool's caller went from taking results back to sending tasks

    @property
    def trains(self) -> bool:
        return self.backward_passes >= _BACKWARD_PASSES_TO_TRAIN


class Pass:
    def __init__(self, number: int, loop: Loop, length: int | None) -> None:
        self.id = number
        self.loop = loop
        self.length = length
        self.entered = 0
        self.entered_on_cuda: Any = None
        self.started = False  # whether iter() has returned
        self.in_processes = False
        self.may_hang = True  # whether a long wait with no progress is a hang
        self.is_a_loaders = loop.loader.kind == LOADER
        self.calls = self.batches = 0
        self.ended = False
