"""What the hooks of one process share."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Callable

from .core.affinity import MaskWatch
from .core.hooks import Hooks
from .core.imports import ImportWatch
from .core.plans import Plans
from .protocol.plan import Plan

if TYPE_CHECKING:
    from .tuning.overrides import Tuning
    from .watch.watcher import Watcher


class Probe:
    """The watcher and the tuning are built on first use, to keep start-up short."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.imports = ImportWatch()
        self.masks = MaskWatch()
        self.plans = Plans(plan)
        self.hooks = Hooks()
        self.at_next_phase: list[Callable[[], None]] = []

    def enter(self, plan: Plan) -> None:
        """Goes on under another plan."""
        self.hooks.retire()
        self.plan, self.hooks = plan, Hooks()
        vars(self).pop("tuning", None)
        if "watcher" in vars(self):
            self.watcher.next_phase(plan)
        for callback in self.at_next_phase:
            callback()

    @functools.cached_property
    def watcher(self) -> Watcher:
        from .watch.watcher import Watcher

        return Watcher(self.plan, self.masks)

    @functools.cached_property
    def tuning(self) -> Tuning:
        from .tuning.overrides import Tuning

        return Tuning(self.plan)


probe: Probe | None = None  # set as the process starts
