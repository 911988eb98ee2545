"""Reads and limits the thread pools of OpenMP, BLAS and OpenCV."""

from __future__ import annotations

import importlib.util
import os
import sys
import warnings
from typing import Any, Callable

from ..protocol import events
from ..protocol.plan import REPORTED_VARIABLES, opencv_threads_in_a_worker
from .affinity import current_mask

_NAMES = {"openblas": "OpenBLAS", "openmp": "OpenMP", "mkl": "MKL", "blis": "BLIS"}


class NativePools:
    def __init__(self, threadpoolctl_path: str) -> None:
        self._path = threadpoolctl_path
        self._module: Any = None
        self._controller: Any = None
        self._packages: set[str] = set()

    def controller(self) -> Any:
        """The search for libraries is slow, so it is kept, across forks too, until a new package loads."""
        packages = {name for name in list(sys.modules) if "." not in name}
        if self._controller is None or packages - self._packages:
            if self._module is None:
                self._module = _load("_loaderdoctor_threadpoolctl", self._path)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._controller = self._module.ThreadpoolController()
            self._packages = set(sys.modules)
        return self._controller

    def limit(self, threads: int, in_worker: bool) -> None:
        # Raising OpenMP's threads in a forked worker hangs, and torch has set them to one there.
        self.controller().limit(limits=threads, user_api="blas" if in_worker else None)
        if not in_worker and "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(threads)
        if "cv2" in sys.modules:
            sys.modules["cv2"].setNumThreads(opencv_threads_in_a_worker(threads) if in_worker else threads)

    def saved_limits(self) -> Callable[[], None]:
        """A function that puts this process's thread counts back to what they are now."""
        limiter, torch, cv2 = self.controller().limit(), sys.modules["torch"], sys.modules.get("cv2")
        in_torch, in_cv2 = torch.get_num_threads(), cv2.getNumThreads() if cv2 else None

        def restore() -> None:
            limiter.restore_original_limits()
            torch.set_num_threads(in_torch)
            if cv2:
                cv2.setNumThreads(in_cv2)

        return restore

    def process_facts(self) -> events.ProcessFacts:
        pools = {"torch": sys.modules["torch"].get_num_threads()} if "torch" in sys.modules else {}
        for pool in self.controller().info():
            name = _NAMES.get(pool["internal_api"], pool["internal_api"])
            pools[name] = max(pools.get(name, 0), pool["num_threads"] or 0)
        if hasattr(sys.modules.get("cv2"), "getNumThreads"):
            pools["OpenCV"] = sys.modules["cv2"].getNumThreads()
        variables = {name: os.environ[name] for name in REPORTED_VARIABLES if name in os.environ}
        version = getattr(sys.modules.get("torch"), "__version__", None)
        return events.ProcessFacts(torch=version, mask=current_mask(), pools=pools, variables=variables)


def _load(name: str, path: str) -> Any:
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"cannot load {path}")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_pools: dict[str, NativePools] = {}


def native_pools(threadpoolctl_path: str) -> NativePools:
    return _pools.setdefault(threadpoolctl_path, NativePools(threadpoolctl_path))
