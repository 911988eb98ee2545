"""The experiment trackers that trials switch off, so that they fill no dashboard."""

from __future__ import annotations

from typing import Any, NamedTuple

SIGN = "tracker "  # and its name: a file in the trial's folder, once that tracker has been switched off


class Tracker(NamedTuple):
    name: str
    module: str
    variables: dict[str, str]
    arguments: dict[str, dict[str, Any]]  # that are forced on each of these functions of the module


TRACKERS = (
    Tracker("Weights & Biases", "wandb", {"WANDB_MODE": "disabled"}, {"init": {"mode": "disabled"}}),
    Tracker("MLflow", "mlflow.tracking._tracking_service.utils", {"MLFLOW_DISABLE_TELEMETRY": "true"}, {}),
    Tracker(
        "Comet",
        "comet_ml",
        {"COMET_START_ONLINE": "0", "COMET_AUTO_LOG_DISABLE": "1"},
        {"start": {"online": False}, "Experiment.__init__": {"disabled": True}},
    ),
    Tracker("Neptune", "neptune", {"NEPTUNE_MODE": "debug"}, {"Run.__init__": {"mode": "debug"}}),
    Tracker("ClearML", "clearml", {"CLEARML_OFFLINE_MODE": "1"}, {}),
    Tracker("SwanLab", "swanlab", {"SWANLAB_MODE": "disabled"}, {"init": {"mode": "disabled"}}),
)
VARIABLES = {name: value for tracker in TRACKERS for name, value in tracker.variables.items()}
