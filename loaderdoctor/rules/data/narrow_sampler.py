from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Trial
from loaderdoctor.record.units import plural
from loaderdoctor.rules.rule import Rule

EXPLANATION = """An epoch draws the same few samples again and again, and the model never sees the rest.

The indices of the first pass are counted. It takes ten draws for each sample that came, no new one in the
later half, and a dataset that is ten times as large. The usual cause is a `WeightedRandomSampler` with one
weight for each class, where it needs one for each sample. A sampler that lists its own `indices` is meant to
keep to them, and is left alone."""

_TIMES = 10


def check(model: Model, trials: list[Trial]) -> Finding | None:
    inside, samples = model.baseline.inside, model.loader.samples or 0
    order, is_weighted = inside.order, "Weighted" in inside.sampler
    if not order.reached or order.is_a_subset or _TIMES * order.reached > min(order.draws, samples):
        return None
    if order.reached == 1 and not is_weighted:  # The dataset may ignore its index, and draw for itself.
        return None
    weights = "Give it one weight for each sample, such as class_weights[labels], and not one for each class."
    return Finding(
        id=RULE.id,
        severity="error",
        summary=f"Training sees only {order.reached:,} of {plural(samples, 'sample')}",
        detail=f"{inside.sampler} drew {order.draws:,} indices, and only {order.reached:,} different ones.",
        fix=f"{weights if is_weighted else 'Let the sampler reach every index.'} That changes the results.",
        location=inside.sampled_at or model.loader.created_at,
        evidence={
            "sampler": inside.sampler,
            "draws": order.draws,
            "distinct": order.reached,
            "length": samples,
        },
    )


RULE = Rule("narrow-sampler", EXPLANATION, check, about_speed=False)
