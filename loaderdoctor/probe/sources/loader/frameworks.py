"""Where the user would change a loader that a framework builds, and what can be said there."""

from __future__ import annotations

import itertools
import sys
from types import FrameType
from typing import Any, NamedTuple

from ...core.hooks import around
from ...core.imports import ImportWatch
from ...core.sites import stack, user_site
from ...protocol.marks import is_machinery, is_user_file
from ...protocol.parts import Site

_REBUILDERS = {
    "accelerate.data_loader": ("accelerate", "prepare_data_loader"),
    "lightning.fabric.utilities.data": ("Lightning", "_reinstantiate_wrapped_cls"),
    "lightning_fabric.utilities.data": ("Lightning", "_reinstantiate_wrapped_cls"),
}
_LOADER_SETTINGS = ("num_workers", "start_method", "persistent_workers", "prefetch_factor", "pin_memory")
_arguments_site: Site | None = None


class Origin(NamedTuple):
    site: Site | None
    call: str
    fixed: dict[str, str]
    verify: list[str]


def install(imports: ImportWatch) -> None:
    def note_site(original: Any, arguments: Any) -> None:
        global _arguments_site
        _arguments_site = _arguments_site or user_site()
        original(arguments)

    imports.after(
        "transformers.training_args",
        lambda module: around(module.TrainingArguments, "__post_init__", note_site),
    )


def _library_frames() -> list[FrameType]:
    """From the loader's constructor out to the user's line."""
    return list(itertools.takewhile(lambda frame: not is_user_file(frame.f_code.co_filename), stack()))


def rebuilder() -> tuple[str | None, Any]:
    """The framework that is now copying a loader, and that loader."""
    for frame in stack():
        framework, function = _REBUILDERS.get(frame.f_globals.get("__name__", ""), (None, None))
        if frame.f_code.co_name == function:
            return framework, frame.f_locals.get(frame.f_code.co_varnames[0])
    return None, None


def origin(loader: Any) -> Origin:
    frames = [frame for frame in _library_frames() if not is_machinery(frame.f_code.co_filename)]
    modules = [frame.f_globals.get("__name__", "") for frame in frames]
    if modules and modules[0].startswith("transformers.trainer"):
        return _trainer()
    # Lightning wraps DataLoader.__init__, and calls the user's hooks.
    builders = [
        frame for frame, module in zip(frames, modules) if "lightning" not in module.partition(".")[0]
    ]
    call, fixed, verify = type(loader).__name__, {}, []
    if builders and builders[-1].f_locals.get("self") is not loader:
        code, owner = builders[-1].f_code, builders[-1].f_locals.get("self")
        call = type(owner).__name__ if code.co_name == "__init__" else code.co_name
        named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if not code.co_flags & 0x08:  # it takes no **kwargs
            missing = [name for name in _LOADER_SETTINGS if name not in named] + ["worker_threads"]
            fixed = dict.fromkeys(missing, f"{call} builds the loader itself, and has no argument for this.")
    if builders or call not in ("DataLoader", "ThreadedDataLoader"):
        fixed["thread"] = (
            f"Only torch's own DataLoader has a thread-backed twin, and this is another: {call}."
        )
    if hasattr(loader, "load_state_dict"):
        verify = ["A loader state that was saved with another number of workers will not load."]
    return Origin(user_site(), call, fixed, verify)


def _trainer() -> Origin:
    fixed = dict.fromkeys(("thread", "worker_threads"), "TrainingArguments has no argument for this.")
    if not hasattr(
        sys.modules["transformers.training_args"].TrainingArguments, "dataloader_multiprocessing_context"
    ):
        fixed["start_method"] = fixed["thread"]
    return Origin(_arguments_site or user_site(), "TrainingArguments", fixed, [])
