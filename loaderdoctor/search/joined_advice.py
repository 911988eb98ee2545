"""Joins the advice for several loaders into one, with its gain for the whole run."""

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Recommendation

Advised = list[tuple[Model, Recommendation]]
_SWEEP_AGAIN = "Its loaders were tuned in turn. Sweep again after this change: the first may then gain more."


def join_advice(tuned: Model, advised: Advised) -> Recommendation:
    first_model, first = advised[0]
    joined = first.model_copy(deep=True)
    if first_model is not tuned:
        joined.settings, joined.speedup, joined.interval, joined.timeline = {}, 1, (1, 1), None
        joined.edits, joined.verify = [], []
    saved = 0.0
    for model, advice in advised:
        if model is not tuned:
            joined.loaders |= {model.loader.key: advice.settings} if advice.settings else {}
            joined.edits += advice.edits
            joined.verify += [line for line in advice.verify if line not in joined.verify]
            joined.data = joined.data if advice.data == "identical" else advice.data
        if model is not tuned and model.loader.trains:  # it feeds the same loop
            joined.verify += [] if _SWEEP_AGAIN in joined.verify else [_SWEEP_AGAIN]
            low, high = joined.interval
            joined.speedup *= advice.speedup
            joined.interval = low * advice.interval[0], high * advice.interval[1]
        elif model is not tuned:
            saved += (model.loader.run_share or 0) * (1 - 1 / advice.speedup)
    if tuned.loader.run_share is not None:
        joined.run_speedup = 1 / max(1e-9, 1 - saved - tuned.loader.run_share * (1 - 1 / joined.speedup))
    return joined
