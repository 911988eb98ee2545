"""Starts the probe in every Python process of a run. This folder is put on PYTHONPATH."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys

_PRIVATE_NAME = "_loaderdoctor_probe"
_BOOT_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _start_probe() -> None:
    package = importlib.machinery.ModuleSpec(_PRIVATE_NAME, None, is_package=True)
    package.submodule_search_locations = [os.path.dirname(_BOOT_FOLDER)]
    sys.modules[_PRIVATE_NAME] = importlib.util.module_from_spec(package)
    importlib.import_module(_PRIVATE_NAME + ".start").start()


def _run_hidden_sitecustomize() -> None:
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _BOOT_FOLDER]
try:
    _start_probe()
finally:
    _run_hidden_sitecustomize()
