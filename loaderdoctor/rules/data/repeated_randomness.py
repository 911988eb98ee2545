from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Trial
from loaderdoctor.rules.rule import Rule

EXPLANATION = """Each worker has a copy of one random generator, so workers or epochs get the same draws.

Generators anywhere in the dataset, and the global ones, are compared between workers and between epochs,
as each worker starts and after it has fetched. One that is never drawn from, or is seeded anew for each
sample, does not count. Seed it in `worker_init_fn` from `get_worker_info().seed`, which differs each
time."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    if not model.baseline.inside.generators:
        return None
    first = model.baseline.inside.generators[0]
    who = "Every worker" if first.across == "workers" else "Every epoch"
    return Finding(
        id=RULE.id,
        severity="error",
        summary=f"{who} gets the same random draws from {first.path}",
        detail="Each worker starts with that generator in the same state, so the model sees less variety "
        "than it should.",
        fix=(
            f"Seed {first.path} in a worker_init_fn, from torch.utils.data.get_worker_info().seed. "
            "That changes the results."
        ),
        location=model.loader.fetched_at or model.loader.created_at,
        evidence={
            "attribute": first.path,
            "across": {one.path: one.across for one in model.baseline.inside.generators},
        },
    )


RULE = Rule("repeated-randomness", EXPLANATION, check, about_speed=False)
