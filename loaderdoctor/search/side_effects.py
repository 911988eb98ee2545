"""What advised settings may change that no comparison of batches shows."""

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.settings import Settings
from loaderdoctor.rules.rule import FORK_UNDER_NCCL

_OTHER_ROUNDING = (
    "With another number of threads, a model on the CPU rounds its sums differently. "
    "A seeded run may then give other losses than before."
)


def side_effects(model: Model, changes: Settings) -> list[str]:
    said = list(model.loader.verify) if "num_workers" in changes else []
    if "main_threads" in changes and model.baseline.clock != "cuda":
        said.append(_OTHER_ROUNDING)
    if model.baseline.uses_nccl and _forks({**model.settings, **changes}) and not _forks(model.settings):
        said.append(FORK_UNDER_NCCL)
    return said


def _forks(settings: Settings) -> bool:
    return (
        bool(settings["num_workers"])
        and settings["executor"] != "thread"
        and settings.get("start_method") == "fork"
    )
