"""What the probe has to know of a library that builds loaders, or runs the training loop."""

from __future__ import annotations

from types import FrameType
from typing import Any, NamedTuple

from ..core.imports import ImportWatch
from ..protocol.parts import Site


class Origin(NamedTuple):
    """Where the user would change a loader, and what can be said there."""

    site: Site | None
    call: str
    fixed: dict[str, str]  # why a setting cannot be made there
    verify: list[str]
    called_from: list[Site] | None = None  # where that is not the present stack
    settings_class: str = ""


class Framework:
    packages: tuple[str, ...] = ()  # whose frames take the batches themselves
    rebuilders: tuple[tuple[str, str], ...] = ()  # Modules and their functions that copy the user's loader.
    # An option that says when it validates, with those of its values that mean between epochs.
    validation_option: tuple[str, tuple[str, ...]] | None = None

    def install(self, imports: ImportWatch) -> None:
        """Sets the hooks that its other answers need."""

    def dropped_by_a_copy(self) -> dict[str, str]:
        """Returns the settings that a rebuilt loader lacks, each with the reason."""
        return {}

    def fixed_for(self, loader: Any) -> dict[str, str]:
        """Returns the settings that it forbids for any such loader, each with the reason."""
        return {}

    def origin(self, builder: FrameType) -> Origin | None:
        """`builder` is the library's frame that calls a loader's constructor."""
        return None

    def passes_calls_on(self, module: str) -> bool:
        """Returns whether that module only stands between the user's line and a loader's constructor."""
        return False

    def is_its_worker_init(self, function: Any) -> bool:
        return False

    def epochs_in(self, frame: FrameType) -> object:
        """Returns the number of epochs, if that frame runs the loop over them."""
        return None
