"""Seeded prose that costs about as much to tokenise as English does, and a tokenizer for it."""

import itertools
import random
import string
from collections import Counter
from collections.abc import Iterable

from transformers import BertTokenizer

SYLLABLES = [a + b + c for a in "bcdfghlmnprstvw" for b in "aeiou" for c in ("", "", "n", "r", "s")]
SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = 40_000


class Writer:
    """Writes in a made-up language. Its words follow Zipf's law, and the common ones are short."""

    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        lengths = (1 if rank < 40 else 2 if rank < 1500 else self.rng.randint(2, 4) for rank in range(WORDS))
        self.words = ["".join(self.rng.choices(SYLLABLES, k=length)) for length in lengths]
        self.cumulative_weights = list(itertools.accumulate(1 / (rank + 2) for rank in range(WORDS)))

    def sentence(self, ending: str = ".") -> str:
        words = self.rng.choices(self.words, cum_weights=self.cumulative_weights, k=self.rng.randint(7, 25))
        if len(words) > 14:
            words[self.rng.randint(3, 10)] += ","
        return " ".join(words).capitalize() + ending

    def passage(self, fewest_sentences: int, most_sentences: int) -> str:
        return " ".join(self.sentence() for _ in range(self.rng.randint(fewest_sentences, most_sentences)))


def train_tokenizer(texts: Iterable[str], whole_words: int = 8000) -> BertTokenizer:
    """Returns a WordPiece tokenizer that keeps the most common words whole, and splits the rest.

    The words are counted here because the library's trainer gives another vocabulary each time.
    """
    counts = Counter(word.strip(".,?") for text in texts for word in text.lower().split())
    pieces = [*string.ascii_lowercase, *SYLLABLES]
    common = [word for word, _ in counts.most_common(whole_words)]
    tokens = dict.fromkeys([*SPECIAL_TOKENS, *".,?", *pieces, *(f"##{piece}" for piece in pieces), *common])
    return BertTokenizer(vocab={token: number for number, token in enumerate(tokens)}, model_max_length=512)
