"""Stands in for MLflow's tracking store, since MLflow has no switch that turns it off."""

from __future__ import annotations

import functools
import importlib
import os
from typing import Any, Callable

from ..core.hooks import for_later
from ..protocol.folder import TEMPORARY_FOLDER

_OWN = "10ade2d0c702"  # starts the id of all that a trial makes up
_READS = ("get_", "search_", "list_")


def _entity(name: str, fields: dict[str, Any]) -> Any:
    message = getattr(importlib.import_module("mlflow.protos.service_pb2"), name)(**fields)
    return getattr(importlib.import_module("mlflow.entities"), name).from_proto(message)


class NoStore:
    """It keeps nothing. What an earlier run has stored, such as a model, comes from the real store."""

    def __init__(self, folder: str, real: Callable[[], Any]) -> None:
        self._artifacts = f"{folder}/{TEMPORARY_FOLDER}/mlflow"
        self._real = real

    @classmethod
    def in_place_of(cls, folder: str, original: Any, /, *args: Any, **kwargs: Any) -> NoStore:
        return cls(folder, functools.partial(for_later(original), *args, **kwargs))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not callable(getattr(_abstract_store(), name, None)):
            raise AttributeError(name)
        return functools.partial(self._read, name) if name.startswith(_READS) else _nothing

    def _read(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if _OWN in repr((args, kwargs)):
            return importlib.import_module("mlflow.store.entities").PagedList([], None)
        return getattr(self._real(), name)(*args, **kwargs)

    def create_experiment(self, *_: Any, **__: Any) -> str:
        return _OWN

    def get_experiment(self, experiment_id: str, name: str = "trial") -> Any:
        fields = {"name": name, "lifecycle_stage": "active", "artifact_location": self._artifacts}
        return _entity("Experiment", {"experiment_id": str(experiment_id), **fields})

    def get_experiment_by_name(self, name: str) -> Any:
        return self.get_experiment(_OWN + name.encode().hex(), name)

    def search_runs(self, experiment_ids: list[str], *args: Any, **kwargs: Any) -> Any:
        """A made-up id holds its experiment's name, by which the real one is found."""
        names = [bytes.fromhex(one[len(_OWN) :]).decode() for one in experiment_ids if one.startswith(_OWN)]
        found = [self._real().get_experiment_by_name(name) for name in names if name]
        ids = [one.experiment_id for one in found if one] + [one for one in experiment_ids if _OWN not in one]
        return self._read("search_runs", ids or [_OWN], *args, **kwargs)

    def create_run(self, *_: Any, **__: Any) -> Any:
        return self.get_run(_new_id())

    def get_run(self, run_id: str) -> Any:
        if not run_id.startswith(_OWN):
            return self._real().get_run(run_id)
        info = {"run_id": run_id, "run_name": "trial", "experiment_id": _OWN, "lifecycle_stage": "active"}
        return _entity("Run", {"info": {**info, "artifact_uri": f"{self._artifacts}/{run_id}"}})

    def create_logged_model(self, *_: Any, **__: Any) -> Any:
        return self.get_logged_model(f"m-{_new_id()}")

    def get_logged_model(self, model_id: str, *args: Any, **kwargs: Any) -> Any:
        if _OWN not in model_id:
            return self._real().get_logged_model(model_id, *args, **kwargs)
        info = {"model_id": model_id, "name": "model", "experiment_id": _OWN, "status": "LOGGED_MODEL_READY"}
        return _entity("LoggedModel", {"info": {**info, "artifact_uri": f"{self._artifacts}/{model_id}"}})

    def finalize_logged_model(self, model_id: str, *_: Any, **__: Any) -> Any:
        return self.get_logged_model(model_id)


def _abstract_store() -> Any:
    return importlib.import_module("mlflow.store.tracking.abstract_store").AbstractStore


def _new_id() -> str:
    return _OWN + os.urandom(10).hex()


def _nothing(*_: Any, **__: Any) -> None:
    return None
