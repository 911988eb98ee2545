"""Pretrains a small BERT on articles. The flags in train.args come before those on the command line."""

from dataclasses import dataclass
from pathlib import Path

from data import MaskingCollator, load_articles
from model import build_model
from transformers import AutoTokenizer, HfArgumentParser, Trainer, TrainingArguments, set_seed


@dataclass
class JobArguments:
    max_length: int
    step_seconds: float
    data_dir: str = "../data"


def main() -> None:
    parser = HfArgumentParser((JobArguments, TrainingArguments))
    job, training = parser.parse_args_into_dataclasses(args_filename=Path(__file__).with_suffix(".args"))
    set_seed(training.seed)
    tokenizer = AutoTokenizer.from_pretrained(f"{job.data_dir}/tokenizer")
    articles = load_articles(job.data_dir)
    trainer = Trainer(
        model=build_model(len(tokenizer), job.step_seconds),
        args=training,
        train_dataset=articles["train"],
        eval_dataset=articles["validation"],
        data_collator=MaskingCollator(tokenizer, job.max_length),
    )
    trainer.train()


if __name__ == "__main__":
    main()
