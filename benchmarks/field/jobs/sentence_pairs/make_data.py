"""Writes questions with their answers as Parquet files, and two encoders with random weights."""

import sys
from pathlib import Path

import torch
from datasets import Dataset
from samples.text import Writer, train_tokenizer
from transformers import BertConfig, BertModel

PAIRS = {"train": 6400, "validation": 896}
ENCODERS = {
    "encoder": {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 3},
    "tiny-encoder": {"hidden_size": 2, "num_attention_heads": 1, "num_hidden_layers": 0},
}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    writer, answers = Writer(seed=1), {}
    for split, count in PAIRS.items():
        questions = [writer.sentence("?") for _ in range(count)]
        answers[split] = [writer.passage(3, 10) for _ in range(count)]
        pairs = Dataset.from_dict({"question": questions, "answer": answers[split]})
        pairs.to_parquet(folder / f"{split}.parquet")
    tokenizer = train_tokenizer(answers["train"])
    torch.manual_seed(0)
    for name, sizes in ENCODERS.items():
        BertModel(BertConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
