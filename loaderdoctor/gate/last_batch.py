"""Leads a script to its epoch's last batch, which is often shorter, and which no timed run gets to."""

from collections.abc import Callable

from loaderdoctor.gate.figures import left_out
from loaderdoctor.job import Job
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.checks import Item, Outcome
from loaderdoctor.record.result import Loader, Result
from loaderdoctor.verify.rehearsal import Rehearsal
from loaderdoctor.verify.take import Take

NAME = "An epoch's last batch"


def may_be_short(result: Result) -> bool:
    is_shared_out = result.baseline is not None and result.baseline.world_size > 1

    def is_uneven(loader: Loader) -> bool:
        if loader.stream or is_shared_out or not (loader.samples and loader.batch_size):
            return loader.batch_size != 1
        return bool(loader.samples % loader.batch_size)

    return any(is_uneven(one) for one in result.loaders if one.traits.has_dataset and one.batches_seen)


def check(new: Job, old: Callable[[], Job | None]) -> list[Item]:
    """The old side is run only if the new one fails, to tell whether the shortcut is to blame."""
    take = _rehearse(new)
    if (error := take.error_on_a_last_batch) is None:
        if take.problem is None or take.failed:  # the timed runs tell a script's own crash from a shortcut's
            return []
        return [_item("inconclusive", f"An epoch's last batch was not reached. {take.problem.text}")]
    said = f"The script fails on an epoch's last batch. {error}"
    if (earlier := old()) is None:
        is_sure = not take.ended_on_a_last_batch  # the loader itself raised it
        return [_item("regression" if is_sure else "inconclusive", said)]
    before = _rehearse(earlier)
    if before.error_on_a_last_batch:
        return [left_out(NAME, f"Both versions fail when loaderdoctor hands it over early. {error}")]
    return [_item("inconclusive" if before.problem else "regression", said)]


def _rehearse(job: Job) -> Take:
    model = Model.of(job.result)
    assert model is not None
    return Rehearsal(job, model).of_the_last_batches()


def _item(outcome: Outcome, message: str) -> Item:
    return Item(name=NAME, outcome=outcome, message=message)
