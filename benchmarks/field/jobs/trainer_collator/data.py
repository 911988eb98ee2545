from datasets import DatasetDict, load_dataset
from transformers import BatchEncoding, DataCollatorForLanguageModeling, PreTrainedTokenizerBase


def load_articles(folder: str) -> DatasetDict:
    files = {split: f"{folder}/{split}.jsonl" for split in ("train", "validation")}
    return load_dataset("json", data_files=files)


class MaskingCollator:
    """Tokenises a batch of articles, pads it to the longest, and masks tokens at random."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, max_length: int) -> None:
        self.tokenizer = tokenizer
        self.max_length = max_length
        self.masker = DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.15)

    def __call__(self, rows: list[dict]) -> BatchEncoding:
        batch = self.tokenizer(
            [row["text"] for row in rows],
            padding=True,
            truncation=True,
            max_length=self.max_length,
            return_special_tokens_mask=True,
            return_tensors="pt",
        )
        batch["input_ids"], batch["labels"] = self.masker.torch_mask_tokens(
            batch["input_ids"], special_tokens_mask=batch.pop("special_tokens_mask")
        )
        return batch
