"""Tokenises each text once, into a padded table. A batch is some rows of it, and needs no workers.

The sampler that keeps duplicates apart reads every row from Arrow, one at a time and in the main process,
where workers cannot help. Here it reads a list. The tables take under 400 bytes for each pair.
"""

import numpy as np
import torch
import train
from datasets import Dataset
from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer
from torch.utils.data import DataLoader


class TokenTable:
    """Collates the numbers of pairs into the batch that the library's collator makes of their texts."""

    def __init__(self, pairs: Dataset, encoder: SentenceTransformer) -> None:
        self.rows = pairs.to_list()
        self.columns = {}
        for name in pairs.column_names:
            encoded = encoder.preprocess([row[name] for row in self.rows])
            tokens, lengths = encoded["input_ids"].numpy(), encoded["attention_mask"].numpy().sum(1)
            self.columns[name] = tokens.astype(np.uint16), lengths

    def __call__(self, numbers: list[int]) -> dict[str, torch.Tensor | str]:
        batch, rows = {}, np.array(numbers)
        for name, (tokens, all_lengths) in self.columns.items():
            lengths = all_lengths[rows, None]
            mask = (np.arange(lengths.max()) < lengths).astype(np.int64)
            batch[f"{name}_input_ids"] = torch.from_numpy(tokens[rows, : mask.shape[1]].astype(np.int64))
            batch[f"{name}_token_type_ids"] = torch.from_numpy(np.zeros_like(mask))
            batch[f"{name}_attention_mask"] = torch.from_numpy(mask)
            batch[f"{name}_modality"] = "text"
        return batch


class TrainerOnTables(SentenceTransformerTrainer):
    def __init__(self, **options: object) -> None:
        super().__init__(**options)
        splits = {"train": self.train_dataset, "eval": self.eval_dataset}
        self.tables = {kind: TokenTable(pairs, self.model) for kind, pairs in splits.items()}

    def _build_dataloader(self, dataset: Dataset, batch_size: int, dataset_kind: str) -> DataLoader:
        sampler = super()._build_dataloader(dataset, batch_size, dataset_kind).batch_sampler
        table = self.tables[dataset_kind]
        sampler.dataset = table.rows
        return DataLoader(
            range(len(dataset)),
            batch_sampler=sampler,
            collate_fn=table,
            pin_memory=self.args.dataloader_pin_memory,
        )


if __name__ == "__main__":
    train.SentenceTransformerTrainer = TrainerOnTables
    train.main()
