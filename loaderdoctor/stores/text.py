"""Tokenizers, and files of text."""

from loaderdoctor.stores.evidence import Evidence
from loaderdoctor.stores.store import KEPT, SAME, Advice, Store


def _tokenizer(seen: Evidence) -> Advice | None:
    if seen.spends(r"\.(from_pretrained|from_file)$"):
        return Advice(
            "The tokenizer is loaded again and again. Load it once, in __init__, and keep it.", SAME
        )
    if seen.constant:
        return None
    return Advice(
        "Tokenise once, ahead of training (dataset.map(..., batched=True)), or a batch at a time "
        "in collate_fn.",
        "The ids stay the same if you pad and cut as now, and nothing random changes the text or its tokens.",
    )


STORES = [
    Store(
        "tokenizer",
        r"^(tokenizers|sentencepiece|tiktoken|spacy|nltk)\.|^transformers\..*[tT]okeniz",
        typed_as=r"(?i)tokeni[sz]er?(\.\w*encode\w*)?$",
        advise=_tokenizer,
    ),
    Store(
        "JSON or pickle file",
        r"^(json|_?pickle|yaml|xml|joblib)\.",
        read_less=Advice(
            "The whole file is parsed for one sample. Load it once, in __init__, or keep one file a sample.",
            KEPT,
        ),
    ),
    Store(
        "text file",
        r"TextIOWrapper|^linecache\.|\.readlines$|^codecs\.",
        typed_as=r"^linecache\.|\.(readlines|splitlines)$",
        read_less=Advice(
            "Note each line's offset in bytes once, in __init__, and seek to the line that a sample needs.",
            KEPT,
        ),
    ),
]
