"""Trains a small vision transformer to classify pictures. Flags override config.json."""

import json
from dataclasses import dataclass
from pathlib import Path

from data import collate, load_pictures
from model import build_model
from transformers import EvalPrediction, HfArgumentParser, Trainer, TrainingArguments, set_seed


@dataclass
class JobArguments:
    data_dir: str | None = None
    step_seconds: float | None = None


def accuracy(result: EvalPrediction) -> dict[str, float]:
    return {"accuracy": float((result.predictions.argmax(1) == result.label_ids).mean())}


def main() -> None:
    parser = HfArgumentParser((JobArguments, TrainingArguments))
    parser.set_defaults(**json.loads(Path(__file__).with_name("config.json").read_text()))
    job, training = parser.parse_args_into_dataclasses()
    set_seed(training.seed)
    train_set, validation_set = load_pictures(job.data_dir)
    trainer = Trainer(
        model=build_model(train_set.features["label"].num_classes, job.step_seconds),
        args=training,
        train_dataset=train_set,
        eval_dataset=validation_set,
        data_collator=collate,
        compute_metrics=accuracy,
    )
    trainer.train()


if __name__ == "__main__":
    main()
