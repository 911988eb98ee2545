"""What a check may still say when a Ray cluster rules out the runs that it wanted."""

from loaderdoctor.gate import figures
from loaderdoctor.gate.verdict import worst
from loaderdoctor.record.checks import Check, Item

_LEFT_OUT = "Each would send work to the Ray cluster that the script joins, outside the write guard."
_UNSEEN = "The tasks ran on the cluster, where their cost is not measured."
_UNDECIDED = "It would take more runs to decide."


def for_a_cluster(check: Check, tasks_ran_there: bool) -> None:
    for item in check.items:
        is_cost = item.name in (figures.FETCH, figures.CPU) and item.outcome != "left out"
        may_be_over = item.interval is None or item.interval[1] > 1 + check.threshold
        if is_cost and tasks_ran_there:
            item.outcome, item.message, item.before, item.now = "inconclusive", _UNSEEN, "", ""
            item.change, item.ratio, item.interval = "", None, None
        elif is_cost and item.outcome == "pass" and may_be_over:
            item.outcome = "inconclusive"
            item.message = f"{item.name} changed by {item.change}. {_UNDECIDED}"
        elif item.needs_more_runs or (item.outcome == "inconclusive" and item.ratio is not None):
            item.message = f"{item.message.removesuffix(figures.CLOSER_LOOK)} {_UNDECIDED}"
        item.needs_more_runs = False  # a larger budget would add none
    check.items.append(Item(name="Further runs", outcome="left out", message=_LEFT_OUT))
    check.outcome = worst([item.outcome for item in check.items])
