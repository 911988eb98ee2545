"""Knows each of the script's loaders by a key that is the same in every run."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from ...core.sites import site_key, site_of, stack, user_site
from ...inspect.loaders import dataset_name, is_stream, length, wrapped_datasets
from ...protocol.marks import is_user_file
from ...protocol.parts import Site
from ...protocol.plan import Plan
from ...watch.loops import MANY, KnownLoader, key_of_loop
from . import frameworks, worker_count

_KEPT_APART = 8


class LoaderRegistry:
    """Adds no attribute to a loader: Lightning and accelerate rebuild loaders from their attributes."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._many: dict[str, KnownLoader] = {}
        self._by_id: dict[int, KnownLoader] = {}
        self._by_dataset: dict[int, KnownLoader] = {}
        self._paths: dict[str, list[Any]] = {}
        self._siblings: dict[str, list[KnownLoader]] = {}
        self._site: Site | None = None

    def loop_site(self) -> Site | None:
        """Returns the user's line that is asking a loader for an iterator."""
        return self._site or user_site()

    def loop_key(self, loader: Any) -> str:
        return key_of_loop(self.know(loader), self.loop_site())

    @contextlib.contextmanager
    def as_if_at(self, site: Site | None) -> Iterator[None]:
        """While the probe makes an iterator for the loop at that line."""
        outer, self._site = self._site, site
        try:
            yield
        finally:
            self._site = outer

    def know(self, loader: Any) -> KnownLoader:
        known = self._by_id.get(id(loader))
        if known is None:
            known = self._rebuilt_from(loader) or self._identify(loader)
            self.alias(loader, known)
            self._by_dataset[id(loader.dataset)] = known
        return known

    def alias(self, loader: Any, known: KnownLoader) -> None:
        self._by_id[id(loader)] = known
        weakref.finalize(loader, self._by_id.pop, id(loader), None).atexit = False

    def _rebuilt_from(self, loader: Any) -> KnownLoader | None:
        """A framework's copy is still the loader that the user wrote, and is changed at that line."""
        framework, original = frameworks.rebuilder()
        if framework is None:
            return None
        parts = (self._by_dataset.get(id(part)) for part in wrapped_datasets(loader.dataset))
        known = self._by_id.get(id(original)) or next(filter(None, parts), None)
        if known is not None:
            known.fixed = {**framework.dropped_by_a_copy(), **known.fixed}
        return known

    def _identify(self, loader: Any) -> KnownLoader:
        origin, dataset = frameworks.origin(loader), dataset_name(loader.dataset)
        samples = None if is_stream(loader) else length(loader.dataset)
        family = f"{site_key(origin.site)}:{dataset}"
        siblings = self._siblings.setdefault(family, [])
        # One line may build a training and a validation loader, or the same loader anew each epoch.
        # It is the same only if a patch would go to the same line. Streams have no length to tell them
        # apart, so there all the lines that led here must match.
        created = worker_count.outside_subclass(loader) or origin.site
        path: list[Any] = [created, *worker_count.deciding_lines(loader)]
        if samples is None:
            path += [(f.f_code, f.f_lineno) for f in stack() if is_user_file(f.f_code.co_filename)]
        for sibling in siblings:
            if sibling.iterated and sibling.samples == samples and self._paths[sibling.key] == path:
                sibling.iterated = False
                return sibling
        key = f"{family}:{len(siblings)}"
        is_one_of_many = len(siblings) >= _KEPT_APART and not self._is_asked_for(family)
        if is_one_of_many and family in self._many:
            return self._many[family]
        known = KnownLoader(family + MANY if is_one_of_many else key, created, dataset, samples, "loader")
        known.call, known.fixed, known.verify = origin.call, origin.fixed, origin.verify
        if origin.called_from is not None:
            known.called_from, known.settings_class = origin.called_from, origin.settings_class
        else:
            known.call_ends_at = worker_count.end_of_the_call(loader)
        if handed_down := worker_count.handed_down(loader):
            known.asked_for_at, known.workers_argument, known.workers_set_at = handed_down
        if self._plan.pick:
            known.built_for = [site_of(frame) for frame in stack() if is_user_file(frame.f_code.co_filename)]
        if is_one_of_many:
            self._many[family] = known
        else:
            siblings.append(known)
            self._paths[known.key] = path
        return known

    def _is_asked_for(self, family: str) -> bool:
        """By a number of its own, as `--loader 12` and the results of the first release do."""
        name, _, number = (self._plan.loader or "").rpartition(":")
        is_late_sibling = name == family and number.isdigit() and int(number) >= _KEPT_APART
        return is_late_sibling or (self._plan.pick or "").isdigit()
