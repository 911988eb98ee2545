"""Lightning and Fabric, under their old and their new names."""

from __future__ import annotations

import os
from types import FrameType
from typing import Any

from ..core.sites import release_locals
from ..values.graph import attribute_of
from .framework import Framework

_EPOCHS_IF_UNSET = 1000


class Lightning(Framework):
    packages = ("lightning", "pytorch_lightning")
    rebuilders = (
        ("lightning.fabric.utilities.data", "_reinstantiate_wrapped_cls"),
        ("lightning_fabric.utilities.data", "_reinstantiate_wrapped_cls"),
    )
    validation_option = "val_check_interval", ("1.0",)

    def fixed_for(self, loader: Any) -> dict[str, str]:
        has_no_init = loader.worker_init_fn is None or self.is_its_worker_init(loader.worker_init_fn)
        if has_no_init and os.environ.get("PL_SEED_WORKERS", "0") != "0":
            return {
                "worker_threads": "This needs a worker_init_fn, which would turn Lightning's seeding off."
            }
        return {}

    def passes_calls_on(self, module: str) -> bool:
        """It wraps DataLoader.__init__, and calls the user's hooks."""
        return "lightning" in module.partition(".")[0]

    def is_its_worker_init(self, function: Any) -> bool:
        return getattr(getattr(function, "func", function), "__name__", "") == "pl_worker_init_function"

    def epochs_in(self, frame: FrameType) -> object:
        if not frame.f_globals.get("__name__", "").endswith(".loops.fit_loop"):
            return None
        epochs = attribute_of(frame.f_locals.get("self"), "max_epochs")
        release_locals(frame)
        return None if epochs == _EPOCHS_IF_UNSET else epochs
