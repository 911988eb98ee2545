"""What the two findings about a hang share: its cause, where that is known, and the cure for that cause."""

import os

from loaderdoctor.record.result import Failure, Finding, Location

_TOLD = 3

_OPENMP = (
    'Start those processes by spawn, as with multiprocessing.get_context("spawn"), '
    "or call torch.set_num_threads(1) in each before it computes."
)
_RETRY = "Mend what fails there, and give the loop a last attempt, after which it raises the error."
_REDRAW = (
    "Some sample leaves nothing that the loop would accept. Give it a last attempt, and then a fallback. Or "
    "draw only from the values that are allowed."
)
_DEATH = (
    "Mend that, and have the waiting side learn of such an end: pass the error on, or wait with a time-out."
)


def hang_finding(name: str, failure: Failure, summary: str, fix: str) -> Finding:
    hang = failure.hang
    fix += f" If it is only slow, raise {hang.set_by if hang else '--hang-timeout'}."
    place = next(iter(hang.stands_at.values()), None) if hang else None
    if hang and hang.forked_after_openmp:
        summary, fix = "Processes were forked after OpenMP had started its threads", _OPENMP
    elif hang and hang.retries_after is not None:
        summary, fix = "A loop retries for ever", _RETRY
    elif hang and hang.redraws:
        summary, fix = "A loop draws at random for ever, and no draw will do", _REDRAW
    elif hang and hang.deaths:
        summary, fix, place = "What the script waits for has died", _DEATH, hang.deaths[0].location or place
    stacks = {who: [f"{frame}  {frame.source}" for frame in frames] for who, frames in failure.stacks.items()}
    return Finding(
        id=name,
        severity="error",
        summary=summary,
        detail=" ".join(
            f"{who.capitalize()} stands at `{line.source}` ({os.path.basename(str(line))})."
            for who, line in _distinct(failure)
        ),
        fix=fix,
        location=place,
        evidence={
            "stacks": stacks,
            "errors": [f"{death.who} {death.error}" for death in hang.deaths] if hang else [],
            "waits_for": hang and hang.waits_for,
        },
    )


def _distinct(failure: Failure) -> list[tuple[str, Location]]:
    lines: dict[str, tuple[str, Location]] = {}
    if failure.hang:
        for who, line in failure.hang.stands_at.items():
            lines.setdefault(str(line), (who.partition(", process")[0], line))
    return list(lines.values())[:_TOLD]
