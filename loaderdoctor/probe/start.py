"""What happens when a Python process of a run starts. It starts no thread: that makes fork unsafe."""

from __future__ import annotations

import functools
import os
import sys
from typing import TYPE_CHECKING, Any

from . import liveness, protocol, stalls, whereabouts
from .affinity import MaskWatch, current_mask
from .imports import ImportWatch
from .recorder import recorder

if TYPE_CHECKING:
    from .overrides import Tuning
    from .watcher import Watcher

_POOL_MODULES = (
    "concurrent.futures",
    "concurrent.futures.thread",
    "concurrent.futures.process",
    "multiprocessing.pool",
    "ray",
)


class Probe:
    """What the hooks of one process share. The watcher is built late, to keep start-up short."""

    def __init__(self, plan: protocol.Plan) -> None:
        self.plan = plan
        self.imports = ImportWatch()
        self.masks = MaskWatch()

    @functools.cached_property
    def watcher(self) -> Watcher:
        from .watcher import Watcher

        return Watcher(self.plan, self.masks)

    @functools.cached_property
    def tuning(self) -> Tuning:
        from .overrides import Tuning

        return Tuning(self.plan)


probe: Probe | None = None


def start() -> None:
    global probe
    text = os.environ.get(protocol.PLAN_VARIABLE)
    if not text:
        return
    probe = Probe(whereabouts.as_seen_from_here(protocol.Plan.decode(text)))
    if probe.plan.moved:
        from .relocation import Relocation

        Relocation(*probe.plan.moved).install()
    sys.meta_path.insert(0, probe.imports)
    if probe.plan.mode != protocol.APPLY:
        _begin_trial(probe)
    probe.imports.after("torch.utils.data.dataloader", functools.partial(_hook_torch, probe))
    for name in _POOL_MODULES:
        probe.imports.after(name, functools.partial(_hook_pools, probe))


def _begin_trial(probe: Probe) -> None:
    plan, imports = probe.plan, probe.imports
    recorder.open(plan.folder)
    recorder.emit("hello", python=sys.version.split()[0], mask=current_mask())
    probe.masks.install(imports)
    liveness.dump_stacks_on_signal(plan.folder)
    stalls.install(imports)
    if plan.writable is not None:
        from . import guard

        guard.install(plan, imports)
    if plan.live or plan.mode in (protocol.DIAGNOSE, protocol.AUDIT):
        from . import sharding

        imports.after("torch.utils.data._utils.worker", sharding.install)
    if plan.live or plan.mode == protocol.AUDIT:
        from . import randomness

        randomness.seed_on_import(imports)


def _hook_torch(probe: Probe, _module: Any) -> None:
    from . import patches

    recorder.emit("torch_imported")
    patches.install(probe)


def _hook_pools(probe: Probe, module: Any) -> None:
    from . import pools

    pools.install(probe, module)


def watch(iterable: Any) -> Any:
    if probe is None or probe.plan.mode == protocol.APPLY:
        return iterable
    from . import iterables

    return iterables.watch(iterable, probe.watcher)
