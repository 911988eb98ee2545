"""The Trainer of transformers, and accelerate."""

from __future__ import annotations

import itertools
import sys
from types import FrameType
from typing import Any

from ..core.hooks import around
from ..core.imports import ImportWatch
from ..core.sites import release_locals, user_lines, user_site
from .framework import Framework, Origin

_ARGUMENTS = "TrainingArguments"


class Accelerate(Framework):
    rebuilders = (
        ("accelerate.data_loader", "prepare_data_loader"),
        ("accelerate.data_loader", "skip_first_batches"),
    )

    def dropped_by_a_copy(self) -> dict[str, str]:
        return {"thread": "accelerate rebuilds the loader as a plain DataLoader."}


class Trainer(Framework):
    packages = ("transformers",)
    validation_option = "eval_strategy", ("epoch", "no")

    def __init__(self) -> None:
        self._origins: dict[int, Origin] = {}  # where each TrainingArguments was built, by its id

    def install(self, imports: ImportWatch) -> None:
        imports.after(
            "transformers.training_args",
            lambda module: around(module.TrainingArguments, "__post_init__", self._note_site),
        )

    def _note_site(self, original: Any, arguments: Any) -> None:
        lines = list(itertools.dropwhile(lambda site: site["function"] == "__post_init__", user_lines()))
        site, kind = lines[0] if lines else user_site(), type(arguments).__name__
        self._origins[id(arguments)] = Origin(site, _ARGUMENTS, {}, [], lines, kind)
        original(arguments)

    def origin(self, builder: FrameType) -> Origin | None:
        trainer = builder.f_locals.get("self")
        if not isinstance(trainer, getattr(sys.modules.get("transformers.trainer"), "Trainer", ())):
            return None
        fixed = dict.fromkeys(("thread", "worker_threads"), f"{_ARGUMENTS} has no argument for this.")
        arguments = sys.modules["transformers.training_args"].TrainingArguments
        if not hasattr(arguments, "dataloader_multiprocessing_context"):
            fixed["start_method"] = fixed["thread"]
        found = self._origins.get(id(getattr(trainer, "args", None)))
        if found is None:  # The trainer has a copy.
            found = next(iter(self._origins.values()), Origin(user_site(), _ARGUMENTS, {}, []))
        return found._replace(fixed=fixed)

    def epochs_in(self, frame: FrameType) -> object:
        if frame.f_globals.get("__name__") != "transformers.trainer":
            return None
        epochs = frame.f_locals.get("num_train_epochs")
        release_locals(frame)
        return epochs
