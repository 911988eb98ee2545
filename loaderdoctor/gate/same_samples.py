"""Runs with one seed draw the same samples, but the quicker one gets further. Only what all got to counts."""

from loaderdoctor.record.checks import Run

_DEARER = 1.25


def narrowed(old: list[Run], new: list[Run]) -> tuple[list[Run], list[Run]]:
    """A result of the first release has no heads, and is compared on whole windows, as it was measured."""
    if not any(run.heads for run in old) or not any(run.heads for run in new):
        return old, new

    def narrow(run: Run, other_side: list[Run]) -> Run:
        if not run.heads:
            return run
        reached = min(one.heads[-1].samples for one in (*old, *new) if one.seed == run.seed and one.heads)
        theirs = [_growth(one, reached) for one in other_side if one.seed == run.seed and one.heads]
        # A very dear sample ends its run's window, and so lies just past the samples that are shared.
        is_held_up = run.heads[-1].samples == reached and _growth(run, reached) > _DEARER * max([1, *theirs])
        return run if is_held_up else _up_to(run, reached)

    return [narrow(run, new) for run in old], [narrow(run, old) for run in new]


def _growth(run: Run, samples: int) -> float:
    """Returns how much the next few samples raised the mean cost."""
    later, shared = next((head for head in run.heads if head.samples > samples), run), _up_to(run, samples)
    return (later.cpu + later.blocked) / max(shared.cpu + shared.blocked, 1e-9)


def _up_to(run: Run, samples: int) -> Run:
    head = next((head for head in reversed(run.heads) if head.samples <= samples), run.heads[0])
    # The loop was timed over the whole window. Its wait is taken to go with the cost of the samples.
    whole = run.cpu + run.blocked
    longer = run.seconds * run.own_wait_share * ((head.cpu + head.blocked) / whole - 1) if whole else 0
    return run.model_copy(
        update={
            "cpu": head.cpu,
            "blocked": head.blocked,
            "batch_bytes": head.batch_bytes,
            "calibration": head.calibration or run.calibration,
            "seconds": run.seconds + longer,
        }
    )
