"""Tokenises each article once, into a padded table. A batch is some rows of it, masked as before.

The table takes 512 bytes for each article, and so little work is left that it needs no workers.
The usual cure is `Dataset.map` with the library's own collator. It has the same bits, but is slower,
because it turns each batch into Python lists and pads those.
"""

import numpy as np
import torch
import train
from data import MaskingCollator
from datasets import Dataset
from transformers import Trainer


class TokenTable:
    """Collates the numbers of articles, with the same draws as the collator that it is made from."""

    def __init__(self, texts: list[str], collator: MaskingCollator) -> None:
        self.masker = collator.masker
        encoded = collator.tokenizer(texts, truncation=True, max_length=collator.max_length)["input_ids"]
        self.lengths = np.array([len(tokens) for tokens in encoded])
        self.tokens = np.full((len(texts), collator.max_length), collator.tokenizer.pad_token_id, np.uint16)
        for row, tokens in zip(self.tokens, encoded, strict=True):
            row[: len(tokens)] = tokens

    def __call__(self, numbers: list[int]) -> dict[str, torch.Tensor]:
        lengths = self.lengths[numbers, None]
        places = np.arange(lengths.max())
        tokens = torch.from_numpy(self.tokens[numbers, : len(places)].astype(np.int64))
        is_special = torch.from_numpy((places == 0) | (places >= lengths - 1))
        input_ids, labels = self.masker.torch_mask_tokens(tokens, special_tokens_mask=is_special)
        return {
            "input_ids": input_ids,
            "token_type_ids": torch.zeros_like(input_ids),
            "attention_mask": torch.from_numpy((places < lengths).astype(np.int64)),
            "labels": labels,
        }


def trainer_on_table(
    train_dataset: Dataset, eval_dataset: Dataset, data_collator: MaskingCollator, **options: object
) -> Trainer:
    texts = [*train_dataset["text"], *eval_dataset["text"]]
    return Trainer(
        train_dataset=range(len(train_dataset)),
        eval_dataset=range(len(train_dataset), len(texts)),
        data_collator=TokenTable(texts, data_collator),
        **options,
    )


if __name__ == "__main__":
    train.Trainer = trainer_on_table
    train.main()
