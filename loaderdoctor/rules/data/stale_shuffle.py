from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Trial
from loaderdoctor.record.settings import uses_processes
from loaderdoctor.rules.rule import Rule

EXPLANATION = """The script asks for a shuffle, and gets the same order in every epoch.

The opening of the second epoch is compared with that of the first, so it needs a run that gets that far.
`DistributedSampler` and many streams need `set_epoch(epoch)` before each epoch. Persistent workers keep an
old copy of a stream, and never see that call."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    inside, order = model.baseline.inside, model.baseline.inside.order
    if not order.repeated or order.shuffled_by is None:
        return None
    cause, fix = (
        "It starts from the same seed each time.",
        "Seed it with a number that changes with the epoch.",
    )
    if order.has_set_epoch:
        cause, fix = "Its set_epoch is never given a new number.", "Call set_epoch(epoch) before each epoch."
    if model.loader.stream and uses_processes(model.settings):
        if model.settings["persistent_workers"] and order.has_set_epoch:
            cause = "Persistent workers keep their first copy of it, and never see set_epoch."
            fix = "Turn persistent_workers off, or keep the epoch in a multiprocessing.Value."
        elif not order.has_set_epoch:
            cause = "Each epoch's workers start from the same copy of it."
    return Finding(
        id=RULE.id,
        severity="error",
        summary="Every epoch has the same shuffled order",
        detail=f"{order.shuffled_by} gave the same {order.repeated:,} samples first in both epochs. {cause}",
        fix=f"{fix} That changes the results.",
        location=(not order.has_set_epoch and inside.sampled_at) or model.loader.iterated_at,
        evidence={"shuffled_by": order.shuffled_by, "samples_repeated": order.repeated, "cause": cause},
    )


RULE = Rule("stale-shuffle", EXPLANATION, check, about_speed=False)
