"""Trains an encoder to match questions with their answers. Flags override config.toml."""

import argparse
from pathlib import Path

import tomllib
from datasets import load_dataset
from model import build_loss, load_encoder
from sentence_transformers import SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from sentence_transformers.base.sampler import BatchSamplers
from transformers import set_seed


def read_config() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--persistent-workers", action="store_true")
    parser.set_defaults(**tomllib.loads(Path(__file__).with_name("config.toml").read_text()))
    return parser.parse_args()


def main() -> None:
    config = read_config()
    set_seed(config.seed)
    files = {split: f"{config.data}/{split}.parquet" for split in ("train", "validation")}
    pairs = load_dataset("parquet", data_files=files)
    encoder = load_encoder(config.data, config.max_length)
    arguments = SentenceTransformerTrainingArguments(
        output_dir="output",
        num_train_epochs=config.epochs,
        per_device_train_batch_size=config.batch_size,
        per_device_eval_batch_size=config.batch_size,
        learning_rate=config.learning_rate,
        # The other answers in a batch serve as negatives, so none may be there twice.
        batch_sampler=BatchSamplers.NO_DUPLICATES,
        dataloader_num_workers=config.workers,
        dataloader_persistent_workers=config.persistent_workers,
        eval_strategy="epoch",
        logging_strategy="epoch",
        save_strategy="no",
        report_to="none",
        seed=config.seed,
    )
    trainer = SentenceTransformerTrainer(
        model=encoder,
        args=arguments,
        train_dataset=pairs["train"],
        eval_dataset=pairs["validation"],
        loss=build_loss(encoder, config.step_seconds),
    )
    trainer.train()


if __name__ == "__main__":
    main()
