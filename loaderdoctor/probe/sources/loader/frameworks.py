"""Where the user would change a loader that a framework builds, and what can be said there."""

from __future__ import annotations

import itertools
import os
import sys
from types import FrameType
from typing import Any, NamedTuple

from ...core.hooks import around
from ...core.imports import ImportWatch
from ...core.sites import stack, user_site
from ...protocol.marks import is_machinery, is_user_file
from ...protocol.parts import Site
from ...watch.loops import user_lines

_REBUILDERS = {
    ("accelerate.data_loader", "prepare_data_loader"): "accelerate",
    ("accelerate.data_loader", "skip_first_batches"): "accelerate",
    ("lightning.fabric.utilities.data", "_reinstantiate_wrapped_cls"): "Lightning",
    ("lightning_fabric.utilities.data", "_reinstantiate_wrapped_cls"): "Lightning",
    ("ray.train.torch.train_loop_utils", "with_sampler"): "Ray Train",
    ("ray.train.v2.torch.train_loop_utils", "with_sampler"): "Ray Train",
}
# What the copy does not take over from the user's loader.
DROPPED = {
    "accelerate": {"thread": "accelerate rebuilds the loader as a plain DataLoader."},
    "Ray Train": dict.fromkeys(
        ("thread", "persistent_workers", "prefetch_factor", "start_method"),
        "Ray Train rebuilds the loader as a plain DataLoader, and drops this.",
    ),
}
_LOADER_SETTINGS = ("num_workers", "start_method", "persistent_workers", "prefetch_factor", "pin_memory")
_arguments: dict[int, Origin] = {}  # where each TrainingArguments was built, by its id


class Origin(NamedTuple):
    site: Site | None
    call: str
    fixed: dict[str, str]
    verify: list[str]
    called_from: list[Site] | None = None  # where that is not the present stack
    settings_class: str = ""


def install(imports: ImportWatch) -> None:
    def note_site(original: Any, arguments: Any) -> None:
        lines = list(itertools.dropwhile(lambda site: site["function"] == "__post_init__", user_lines()))
        site, kind = lines[0] if lines else user_site(), type(arguments).__name__
        _arguments[id(arguments)] = Origin(site, "TrainingArguments", {}, [], lines, kind)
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
        if framework := _REBUILDERS.get((frame.f_globals.get("__name__", ""), frame.f_code.co_name)):
            return framework, frame.f_locals.get(frame.f_code.co_varnames[0])
    return None, None


def origin(loader: Any) -> Origin:
    frames = [frame for frame in _library_frames() if not is_machinery(frame.f_code.co_filename)]
    modules = [frame.f_globals.get("__name__", "") for frame in frames]
    trainer_class = getattr(sys.modules.get("transformers.trainer"), "Trainer", ())
    if frames and isinstance(trainer := frames[0].f_locals.get("self"), trainer_class):
        return _trainer(trainer)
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
    if os.environ.get("PL_SEED_WORKERS", "0") != "0" and not has_own_worker_init(loader):
        fixed["worker_threads"] = "This needs a worker_init_fn, which would turn Lightning's seeding off."
    if hasattr(loader, "load_state_dict"):
        verify = ["A loader state that was saved with another number of workers will not load."]
    return Origin(user_site(), call, fixed, verify)


def _trainer(trainer: Any) -> Origin:
    fixed = dict.fromkeys(("thread", "worker_threads"), "TrainingArguments has no argument for this.")
    if not hasattr(
        sys.modules["transformers.training_args"].TrainingArguments, "dataloader_multiprocessing_context"
    ):
        fixed["start_method"] = fixed["thread"]
    own = _arguments.get(id(getattr(trainer, "args", None)))
    if own is None:  # a copy
        own = next(iter(_arguments.values()), Origin(user_site(), "TrainingArguments", {}, []))
    return own._replace(fixed=fixed)


def has_own_worker_init(loader: Any) -> bool:
    hook = getattr(loader.worker_init_fn, "func", loader.worker_init_fn)
    return hook is not None and getattr(hook, "__name__", "") != "pl_worker_init_function"
