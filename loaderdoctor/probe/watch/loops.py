"""A loop is one line of the user's that iterates one loader. A pass is one trip through it."""

from __future__ import annotations

import threading
from time import perf_counter_ns
from typing import Any

from ..core.sites import site_key, user_lines
from ..protocol import events
from ..protocol.kinds import KINDS
from ..protocol.parts import Site
from ..protocol.plan import Settings
from ..script.schedule import ScheduleReader
from .rhythm import Rhythm
from .window import Window

_RENEWALS = 2
MANY = ":many"  # ends the key that all later loaders of one line share
PASS_ATTRIBUTE = "_loaderdoctor_pass"  # on a fetcher: the id of the pass that it serves


def main_thread() -> int:
    return threading.main_thread().ident or 0


def thread_number() -> int:
    """As events name the calling thread."""
    return 0 if threading.get_ident() == main_thread() else threading.get_ident()


class KnownLoader:
    """What a loop gets its batches from, of any kind."""

    def __init__(self, key: str, created: Site | None, dataset: str, samples: int | None, kind: str) -> None:
        self.key = key
        self.created = created
        self.built = perf_counter_ns()
        self.dataset = dataset
        self.samples = samples
        self.kind = KINDS[kind]
        self.call = "DataLoader"  # what the user's line calls to build it
        self.fixed: dict[str, str] = {}  # settings that this line cannot express, and why
        self.verify: list[str] = []
        self.iterated = False
        self.asked_for_at: Site | None = None
        self.workers_set_at: Site | None = None
        self.workers_argument = ""
        self.called_from = user_lines() if self.kind.tuned_as else []
        self.settings_class = ""
        self.call_ends_at: list[int] | None = None
        self.built_for: list[Site] = []  # the user's lines that led to `created`

    def seen(self, settings: Settings) -> events.SourceSeen:
        """The event that describes it. Its source adds what only that kind knows."""
        return events.SourceSeen(
            key=self.key,
            kind=self.kind.name,
            call=self.call,
            created=self.created,
            dataset=self.dataset,
            samples=self.samples,
            fixed=self.fixed,
            verify=self.verify,
            settings=settings,
            asked_for_at=self.asked_for_at,
            workers_set_at=self.workers_set_at,
            workers_argument=self.workers_argument,
            called_from=self.called_from,
            settings_class=self.settings_class,
            call_ends_at=self.call_ends_at,
        )


def key_of_loop(loader: KnownLoader, site: Site | None) -> str:
    return f"{loader.key}@{site_key(site)}"


class Loop:
    def __init__(self, key: str, loader: KnownLoader, site: Site | None, chosen: bool) -> None:
        self.key = key
        self.loader = loader
        self.site = site
        self.chosen = chosen  # named by the plan or by --loader
        self.window: Window | None = None
        self.current: Pass | None = None
        self.backward_passes = 0
        self.fed_step = 0  # the last step that came right after one of its batches
        self.trains = self.is_renewed = False
        self.renewals = 0  # passes in a row that each began within a few steps of the last
        self.settings: Settings = {}
        self.thread = 0  # that takes its batches
        self.takes_with_gradients = False
        self.was_cut = self.was_searched_for_keeping = False
        self.first_descriptors = 0
        self.rhythm = Rhythm()
        self.schedule = ScheduleReader()
        self.endless_epoch: int | None = None  # batches, where one iterator serves all epochs
        self.check_due = 0  # nanoseconds
        self.full_at: float | None = None
        self.waited = 0  # nanoseconds
        self.waves = 0  # how often a pool's caller went from taking results back to sending tasks

    @property
    def is_under_way(self) -> bool:
        return self.current is not None and not self.current.ended

    @property
    def is_within_steps(self) -> bool:
        """Whether its passes come so often that they are part of the steps, and no evaluations."""
        return self.renewals >= _RENEWALS


class Pass:
    def __init__(self, number: int, loop: Loop, length: int | None) -> None:
        self.id = number
        self.loop = loop
        self.length = length
        self.began = self.entered = 0
        self.entered_on_cuda: Any = None
        self.started = False  # whether iter() has returned
        self.in_processes = False
        self.may_hang = True  # whether a long wait with no progress is a hang
        self.is_a_loaders = loop.loader.kind.has_dataset
        self.calls = self.batches = 0
        self.began_at_step = 0
        self.calls_before_backward = 0  # as of the last backward pass that its batches fed
        self.ended = False
        self.may_be_cut = self.is_cut = self.is_drained = False
