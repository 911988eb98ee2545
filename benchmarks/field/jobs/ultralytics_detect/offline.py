"""Keeps ultralytics off the network, and its settings in this folder. Import this before ultralytics."""

import os
from pathlib import Path

RUNS = Path(__file__).resolve().with_name("runs")

# YOLO_OFFLINE stops the check for a connection, and with it the update check and the analytics.
os.environ.update(
    YOLO_OFFLINE="true",
    YOLO_AUTOINSTALL="false",
    YOLO_CONFIG_DIR=str(RUNS),
    MPLCONFIGDIR=str(RUNS / "matplotlib"),
    NO_ALBUMENTATIONS_UPDATE="1",
    ULTRALYTICS_API_KEY="",
)

# A missing font is downloaded even when offline. Plots are off, so an empty file will do.
(RUNS / "Ultralytics").mkdir(parents=True, exist_ok=True)
(RUNS / "Ultralytics" / "Arial.ttf").touch()
