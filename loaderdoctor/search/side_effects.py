"""What advised settings may change that no comparison of batches shows."""

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.settings import Settings

_OTHER_ROUNDING = (
    "With another number of threads, a model on the CPU rounds its sums differently. "
    "A seeded run may then give other losses than before."
)


def side_effects(model: Model, changes: Settings) -> list[str]:
    said = list(model.loader.verify) if "num_workers" in changes else []
    if "main_threads" in changes and model.baseline.clock != "cuda":
        said.append(_OTHER_ROUNDING)
    return said
