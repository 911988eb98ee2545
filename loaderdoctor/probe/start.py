"""What happens when a Python process of a run starts. It starts no thread: that makes fork unsafe."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from typing import Any

from . import context
from .context import Probe
from .core import liveness, stalls, whereabouts
from .core.recorder import on_fork, recorder
from .protocol import events
from .protocol.kinds import KINDS
from .protocol.marks import PROBE_FOLDER
from .protocol.plan import APPLY, AUDIT, DIAGNOSE, PLAN_VARIABLE, SURVEY, Plan


def start() -> None:
    text = os.environ.get(PLAN_VARIABLE)
    if not text:
        return
    probe = context.probe = Probe(whereabouts.as_seen_from_here(Plan.decode(text)))
    if probe.plan.stays:
        _catch_up(probe)
        on_fork(lambda: _catch_up(probe))
    if probe.plan.moved:
        from .core.relocation import Relocation

        Relocation(*probe.plan.moved).install()
    if probe.plan.cured:
        from .core import cured_sources

        cured_sources.install(probe.plan.cured)
    sys.meta_path.insert(0, probe.imports)
    for name in ("torch._dynamo.trace_rules", "torch._dynamo.skipfiles"):  # the second up to torch 2.2
        probe.imports.after(name, _keep_out_of_the_compiler)
    if probe.plan.mode != APPLY:
        _begin_trial(probe)
    if probe.plan.record:
        from . import monitor

        monitor.install(probe.plan.record, probe.imports)
    only_watches = probe.plan.record and not (probe.plan.loader or probe.plan.others)
    for kind in () if only_watches else KINDS.values():
        for name in kind.watches:
            probe.imports.after(name, functools.partial(_hook, probe, kind.source))


def _catch_up(probe: Probe) -> None:
    """A spawned worker is born with the first plan, and a fork server's with the plan of its own start."""
    for plan in [one for one in probe.plans.sent() if one.mode != SURVEY][-1:]:
        if (plan.mode, plan.cache) != (probe.plan.mode, probe.plan.cache):
            probe.enter(plan)


def _keep_out_of_the_compiler(rules: Any) -> None:
    """Inside a compiled function, torch.compile would compile the hooks too, again for each new count."""
    if hasattr(rules, "SKIP_DIRS"):
        rules.SKIP_DIRS.append(PROBE_FOLDER)
        rules._recompile_re()


def _begin_trial(probe: Probe) -> None:
    plan, imports = probe.plan, probe.imports
    recorder.open(plan.folder)
    recorder.emit(events.Hello(python=sys.version.split()[0]))
    probe.masks.install(imports)
    liveness.dump_stacks_on_signal(plan.folder)
    stalls.install(imports)
    if plan.mode == DIAGNOSE and plan.is_thorough:
        from .sources import side_work

        side_work.install(probe)
    from .guard import trackers

    trackers.install(imports)
    if plan.writable is not None:
        from . import guard

        guard.install(plan, imports)
    if plan.mode == DIAGNOSE and plan.is_thorough:
        from .sources import configuration

        configuration.install(imports)  # after the guard, whose `open` does not always call the one before
    if plan.stays or plan.mode in (DIAGNOSE, AUDIT):
        from .audit import shares
        from .core import sharding

        def shown(info: Any) -> Any:
            return shares.as_shown(info) if probe.plan.mode == AUDIT else info

        imports.after("torch.utils.data._utils.worker", lambda module: sharding.install(module, shown))
    if plan.live or plan.seed or plan.mode == AUDIT:
        from .inspect import randomness

        randomness.seed_on_import(imports, plan)
        if plan.mode == AUDIT:
            probe.at_next_phase.append(randomness.unpin)
    if plan.calls_tasks:
        from .audit.plain_calls import PlainCalls

        PlainCalls(plan, lambda: probe.watcher.stop(None, None)).trace.start()


def _hook(probe: Probe, source: str, module: Any) -> None:
    importlib.import_module(f".sources.{source}", __package__).install(probe, module)


def watch(iterable: Any) -> Any:
    probe = context.probe
    if probe is None or probe.plan.mode == APPLY:
        return iterable
    from .sources import iterables

    return iterables.watch(iterable, probe.watcher)
