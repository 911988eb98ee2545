"""Runs a callback right after a module is first imported, without importing it."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable

from .recorder import observer


class ImportWatch:
    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callable[[ModuleType], None]]] = {}
        self.before_any: Callable[[], None] | None = None
        self._searching: set[str] = set()

    def after(self, name: str, callback: Callable[[ModuleType], None]) -> None:
        if name in sys.modules:
            observer(callback)(sys.modules[name])
        else:
            self.callbacks.setdefault(name, []).append(observer(callback))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if self.before_any is not None:
            self.before_any()
        if name not in self.callbacks or name in self._searching:
            return None
        self._searching.add(name)
        try:
            specs = (f.find_spec(name, path, target) for f in sys.meta_path if hasattr(f, "find_spec"))
            spec = next((found for found in specs if found is not None), None)
        finally:
            self._searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            notifying: Any = _NotifyingLoader(spec.loader, self.callbacks[name])
            spec.loader = notifying
        return spec


class _NotifyingLoader:
    def __init__(self, loader: Any, callbacks: list[Callable[[ModuleType], None]]) -> None:
        self._loader = loader
        self._callbacks = callbacks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for callback in self._callbacks:
            callback(module)
