import stand_in
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from torch import Tensor, nn

INPUTS = ("input_ids", "token_type_ids", "attention_mask")


class TinyLoss(nn.Module):
    """Leaves the encoder out, since even its embeddings are slow on a CPU."""

    def __init__(self, encoder: SentenceTransformer) -> None:
        super().__init__()
        self.model, self.scorer = encoder, stand_in.TinyClassifier(1)

    def forward(self, columns: list[dict[str, Tensor]], labels: None) -> Tensor:
        return nn.functional.mse_loss(*(self.scorer(column["input_ids"]) for column in columns))


def load_encoder(folder: str, max_length: int) -> SentenceTransformer:
    name = "encoder" if stand_in.ON_GPU else "tiny-encoder"
    encoder = SentenceTransformer(f"{folder}/{name}", local_files_only=True)
    encoder.max_seq_length = max_length
    return encoder


def build_loss(encoder: SentenceTransformer, step_seconds: float) -> nn.Module:
    def step(_: nn.Module, arguments: tuple) -> None:
        columns = arguments[0]
        stand_in.step(
            step_seconds if encoder.training else step_seconds / 3,
            training=encoder.training,
            drawn=tuple(column[name] for column in columns for name in INPUTS),
            # The sum of a text's tokens is the same under any padding.
            fixed=tuple(column["input_ids"].sum(1) for column in columns),
        )

    loss = MultipleNegativesRankingLoss(encoder) if stand_in.ON_GPU else TinyLoss(encoder)
    loss.register_forward_pre_hook(step)
    return loss
