"""What happens when a Python process of a run starts. It starts no thread: that makes fork unsafe."""

from __future__ import annotations

import os
import sys
from types import ModuleType

from . import liveness, protocol
from .affinity import MaskWatch, current_mask
from .imports import ImportWatch
from .recorder import recorder


def start() -> None:
    text = os.environ.get(protocol.PLAN_VARIABLE)
    if not text:
        return
    plan = protocol.Plan.decode(text)
    imports = ImportWatch()
    sys.meta_path.insert(0, imports)

    def hook_torch(_module: ModuleType) -> None:
        from . import patches

        patches.install(plan, masks, imports)

    imports.after("torch.utils.data.dataloader", hook_torch)
    masks = MaskWatch()
    if plan.mode == protocol.APPLY:
        return
    recorder.open(plan.folder)
    recorder.emit("hello", python=sys.version.split()[0], mask=current_mask())
    masks.install(imports)
    liveness.dump_stacks_on_signal(plan.folder)
    if plan.writable is not None:
        from . import guard

        guard.install(plan.folder, plan.writable, imports)
    if plan.mode in (protocol.DIAGNOSE, protocol.AUDIT):
        from . import sharding

        imports.after("torch.utils.data._utils.worker", sharding.install)
    if plan.mode == protocol.AUDIT:
        from . import randomness

        randomness.seed_on_import(imports)
