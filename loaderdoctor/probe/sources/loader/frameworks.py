"""Where the user would change a loader that a library builds, and what can be said there."""

from __future__ import annotations

import itertools
from typing import Any

from ...core.sites import stack, user_site
from ...libraries import FRAMEWORKS
from ...libraries.framework import Framework, Origin
from ...protocol.marks import is_machinery, is_user_file

_REBUILDERS = {function: framework for framework in FRAMEWORKS for function in framework.rebuilders}
_LOADER_SETTINGS = ("num_workers", "start_method", "persistent_workers", "prefetch_factor", "pin_memory")
_TAKES_ANY_KEYWORD = 0x08


def rebuilder() -> tuple[Framework | None, Any]:
    """Returns the framework that is now copying a loader, and that loader."""
    for frame in stack():
        if framework := _REBUILDERS.get((frame.f_globals.get("__name__", ""), frame.f_code.co_name)):
            return framework, frame.f_locals.get(frame.f_code.co_varnames[0])
    return None, None


def origin(loader: Any) -> Origin:
    up_to_the_user = itertools.takewhile(lambda frame: not is_user_file(frame.f_code.co_filename), stack())
    frames = [frame for frame in up_to_the_user if not is_machinery(frame.f_code.co_filename)]
    for framework in FRAMEWORKS if frames else ():
        if found := framework.origin(frames[0]):
            return found
    builders = [frame for frame in frames if not _only_passes_on(frame.f_globals.get("__name__", ""))]
    call, fixed, verify = type(loader).__name__, {}, []
    if builders and builders[-1].f_locals.get("self") is not loader:
        code, owner = builders[-1].f_code, builders[-1].f_locals.get("self")
        call = type(owner).__name__ if code.co_name == "__init__" else code.co_name
        named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if not code.co_flags & _TAKES_ANY_KEYWORD:
            missing = [name for name in _LOADER_SETTINGS if name not in named] + ["worker_threads"]
            fixed = dict.fromkeys(missing, f"{call} builds the loader itself, and has no argument for this.")
    if builders or call not in ("DataLoader", "ThreadedDataLoader"):
        fixed["thread"] = (
            f"Only torch's own DataLoader has a thread-backed twin, and this is another: {call}."
        )
    for framework in FRAMEWORKS:
        fixed.update(framework.fixed_for(loader))
    if hasattr(loader, "load_state_dict"):
        verify = ["A loader state that was saved with another number of workers will not load."]
    return Origin(user_site(), call, fixed, verify)


def _only_passes_on(module: str) -> bool:
    return any(framework.passes_calls_on(module) for framework in FRAMEWORKS)


def has_own_worker_init(loader: Any) -> bool:
    function = loader.worker_init_fn
    return function is not None and not any(
        framework.is_its_worker_init(function) for framework in FRAMEWORKS
    )
