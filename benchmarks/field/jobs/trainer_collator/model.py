import stand_in
import torch
import transformers
from torch import Tensor, nn

NOT_MASKED = -100


class TinyMaskedModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.classifier = stand_in.TinyClassifier(1)

    def forward(
        self, input_ids: Tensor, token_type_ids: Tensor, attention_mask: Tensor, labels: Tensor
    ) -> dict[str, Tensor]:
        is_masked = labels[:, 1:2] != NOT_MASKED
        return {"loss": nn.functional.mse_loss(self.classifier(input_ids), is_masked.float())}


def build_model(vocab_size: int, step_seconds: float) -> nn.Module:
    def step(model: nn.Module, _: tuple, batch: dict[str, Tensor]) -> None:
        # The sum of an article's own tokens is the same under any masks and any padding.
        tokens = torch.where(batch["labels"] == NOT_MASKED, batch["input_ids"], batch["labels"])
        stand_in.step(
            step_seconds if model.training else step_seconds / 3,
            training=model.training,
            drawn=tuple(batch[name] for name in ("input_ids", "token_type_ids", "attention_mask", "labels")),
            fixed=(tokens.sum(1),),
        )

    if stand_in.ON_GPU:
        sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_attention_heads": 4}
        model = transformers.BertForMaskedLM(
            transformers.BertConfig(vocab_size=vocab_size, num_hidden_layers=4, **sizes)
        )
    else:
        model = TinyMaskedModel()
    model.register_forward_pre_hook(step, with_kwargs=True)
    return model
