import stand_in
import transformers
from torch import Tensor, nn


class TinyImageModel(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classifier = stand_in.TinyClassifier(classes)

    def forward(self, pixel_values: Tensor, labels: Tensor) -> dict[str, Tensor]:
        logits = self.classifier(pixel_values)
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


def build_model(classes: int, step_seconds: float) -> nn.Module:
    def step(model: nn.Module, _: tuple, batch: dict[str, Tensor]) -> None:
        pixels, labels = batch["pixel_values"], batch["labels"]
        if model.training:
            stand_in.step(step_seconds, training=True, drawn=(pixels,), fixed=(labels,))
        else:
            stand_in.step(step_seconds / 3, training=False, fixed=(pixels, labels))

    if stand_in.ON_GPU:
        sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 6}
        model = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=classes, **sizes))
    else:
        model = TinyImageModel(classes)
    model.register_forward_pre_hook(step, with_kwargs=True)
    return model
