"""Trains YOLO11n from scratch."""

import argparse
from pathlib import Path

import offline

# isort: split
import stand_in
import yaml
from detector import Trainer, Validator
from ultralytics import YOLO, settings

TRACKERS = ("sync", "clearml", "comet", "dvc", "mlflow", "raytune", "tensorboard", "wandb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--data")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--cache", choices=["ram", "disk"])
    config = yaml.safe_load(Path(__file__).with_name("config.yaml").read_text())
    options = config["train"] | vars(parser.parse_args())

    settings.update(dict.fromkeys(TRACKERS, False))
    Trainer.step_seconds = config["step_seconds"]
    Validator.step_seconds = config["validation_step_seconds"]
    model = YOLO(config["model"])
    # The default, float16, would download a model to check itself with.
    amp = "bf16" if stand_in.ON_GPU else False
    model.train(trainer=Trainer, project=offline.RUNS, amp=amp, **options)


if __name__ == "__main__":
    main()
