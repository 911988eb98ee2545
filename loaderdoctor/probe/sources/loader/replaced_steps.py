"""Notices random transforms that are replaced on a dataset which several splits share."""

from __future__ import annotations

import re
import weakref
from typing import Any

from ...core.hooks import Hooks
from ...core.recorder import observer, recorder
from ...core.sites import user_site
from ...inspect.composed import holders_of
from ...protocol import events
from ...protocol.parts import Site
from ...values import graph

_RANDOM = re.compile(r"Random|^Rand[A-Z]|Augment|AugMix|ColorJitter|^\w+Flip$|ShiftScaleRotate")
_LIBRARIES = ("torchvision", "albumentations", "monai", "timm", "kornia")


def _random_steps(transform: Any) -> list[str]:
    steps = (one for _, one in graph.walk({"": transform}) if graph.package_of(one) in _LIBRARIES)
    return list(dict.fromkeys(filter(_RANDOM.search, (type(one).__name__ for one in steps))))


class ReplacedSteps:
    def __init__(self, hooks: Hooks, module: Any) -> None:
        self._hooks, self._dataset_class = hooks, module.Dataset
        self._splits: dict[int, weakref.WeakSet[Any]] = {}  # by the id of the dataset that they share
        self._lost: dict[int, tuple[str, list[str], Site | None]] = {}  # likewise
        self._is_watching = False

    def note_split(self, original: Any, split: Any, *args: Any, **kwargs: Any) -> None:
        """Attributes are watched only from the first split on, since most scripts have none."""
        original(split, *args, **kwargs)
        if type(split).__name__ != "Subset":
            return
        if not self._is_watching:
            self._is_watching = True
            self._hooks.around(self._dataset_class, "__setattr__", self._set)
        self._splits.setdefault(id(split.dataset), weakref.WeakSet()).add(split)

    def _set(self, original: Any, dataset: Any, name: str, value: Any) -> None:
        if "transform" in name and len(self._splits.get(id(dataset), ())) > 1:
            before = _random_steps(vars(dataset).get(name))
            if before and value is not vars(dataset)[name]:
                self._lost[id(dataset)] = name, before, user_site()
        original(dataset, name, value)

    @observer
    def record(self, key: str, loader: Any) -> None:
        """As the loader's first pass begins."""
        for holder in holders_of(loader.dataset) if self._lost else ():
            name, steps, site = self._lost.get(id(holder), ("", [], None))
            splits = [one for one in self._splits.get(id(holder), ()) if one.dataset is holder]
            is_through_a_split = site is not None and ".dataset." in site["source"]
            if len(splits) > 1 and is_through_a_split and not _random_steps(vars(holder).get(name)):
                recorder.emit(events.LostSteps(key=key, attribute=name, steps=steps, site=site))
