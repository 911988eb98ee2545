from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Trial
from loaderdoctor.rules.rule import Rule

EXPLANATION = """A picture and its mask get different random crops, flips or turns, and no longer match.

The steps of torchvision's `Compose` are watched for a few samples. It takes one sample in which the same kind
of step runs on a colour picture, and on a one-channel one of the same size, each with other draws. Two views
of one picture are left alone, and so is code that sets the same seed before each call."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    found = model.baseline.inside.unpaired
    if found is None:
        return None
    places = " and ".join(dict.fromkeys(map(str, found.calls)))
    return Finding(
        id=RULE.id,
        severity="error",
        summary=f"A picture and its mask each get their own {found.step}",
        detail=f"It draws anew for each of them, at {places}. The mask then marks other pixels.",
        fix="Transform both in one call, with torchvision.transforms.v2 and the mask as a tv_tensors.Mask. "
        "That changes the results.",
        location=found.calls[-1],
        evidence={"step": found.step, "calls": [one.source for one in found.calls]},
    )


RULE = Rule("unpaired-draws", EXPLANATION, check, about_speed=False)
