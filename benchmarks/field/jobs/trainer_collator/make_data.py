"""Writes articles as JSON Lines, and a tokenizer for them."""

import json
import sys
from pathlib import Path

from samples.text import Writer, train_tokenizer

ARTICLES = {"train": 2560, "validation": 448}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    writer = Writer(seed=0)
    splits = {split: [writer.passage(5, 45) for _ in range(count)] for split, count in ARTICLES.items()}
    for split, texts in splits.items():
        (folder / f"{split}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    train_tokenizer(splits["train"]).save_pretrained(folder / "tokenizer")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
