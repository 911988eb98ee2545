from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Trial
from loaderdoctor.record.units import in_words
from loaderdoctor.rules.rule import Rule

EXPLANATION = """Random transforms were given to the training data, and replaced before they ever ran.

The splits of `random_split`, and any two `Subset`s of one dataset, share that dataset. Setting the transform
of one sets that of all. Give each split a dataset of its own, such as a `copy.copy`. A script that puts the
random transforms back before it trains is left alone."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    lost = model.loader.contents.lost_steps
    if lost is None or not model.loader.trains:
        return None
    return Finding(
        id=RULE.id,
        severity="error",
        summary=f"Training never gets {in_words(lost.steps)}",
        detail=f"The splits share one dataset, so this line sets the {lost.attribute} of them all.",
        fix="Give that split a dataset of its own first: split.dataset = copy.copy(split.dataset). "
        "That changes the results.",
        location=lost.location or model.loader.created_at,
        evidence={"attribute": lost.attribute, "steps": lost.steps},
    )


RULE = Rule("lost-augmentation", EXPLANATION, check, about_speed=False)
