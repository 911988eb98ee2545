"""The benchmark's rows as Markdown. A figure that misses its target is bold."""

from statistics import geometric_mean, mean

from row import DIFFERENT, EXPERT, OURS, RIVAL, SAME_SAMPLES, SETTINGS, UNCHANGED, Row

WAIT_POINTS = 0.10
SWEEP_SECONDS, SWEEP_STARTS = 60, 3
SHARE_OF_EXPERT = 0.8
PROMISE_OFF_BY = 0.15
COLUMNS = {
    "Job": "---",
    "Wait: plain, reported": "--:",
    "Sweep, starts": "--:",
    "Unchanged": "--:",
    "Best settings": "--:",
    "Expert": "--:",
    "Our advice": "--:",
    "Share of the expert": "--:",
    "Promised": "--:",
    "Data": "---",
    "train-doctor, and its time": "--:",
}
HEAD = f"| {' | '.join(COLUMNS)} |\n|{'|'.join(COLUMNS.values())}|"


def bold_if(is_a_miss: bool, text: str) -> str:
    return f"**{text}**" if is_a_miss else text


def epoch_seconds(row: Row, version: str) -> float:
    """A version that was not run, such as advice that was not given, leaves the job as it is."""
    return geometric_mean(run.epoch for run in row.runs.get(version, row.runs[UNCHANGED]))


def gain(row: Row, version: str) -> float:
    return epoch_seconds(row, UNCHANGED) / epoch_seconds(row, version)


def share_of_expert(row: Row) -> float:
    return 0.0 if OURS in row.crashes else gain(row, OURS) / gain(row, EXPERT)


def gain_and_cpu(row: Row, version: str) -> str:
    if version in row.crashes:
        return "**crashes**"
    if version not in row.runs:
        return "none"
    return f"{gain(row, version):.2f}x ({mean(run.cpu for run in row.runs[version]):.1f} s)"


def waits(row: Row) -> str:
    reported = row.sweep.wait_share
    if reported is None:
        return f"{row.wait_share:.0%}, **none**"
    return f"{row.wait_share:.0%}, " + bold_if(
        abs(reported - row.wait_share) > WAIT_POINTS, f"{reported:.0%}"
    )


def promise(row: Row) -> str:
    if (promised := row.sweep.promised) is None:
        return ""
    return bold_if(abs(promised / gain(row, OURS) - 1) > PROMISE_OFF_BY, f"{promised:.2f}x")


def line(row: Row) -> str:
    sweep, share = row.sweep, share_of_expert(row)
    seconds = bold_if(sweep.seconds > SWEEP_SECONDS, f"{sweep.seconds:.0f} s")
    cells = [
        row.title,
        waits(row),
        f"{seconds}, {bold_if(sweep.starts > SWEEP_STARTS, str(sweep.starts))}",
        f"{epoch_seconds(row, UNCHANGED):.1f} s ({mean(run.cpu for run in row.runs[UNCHANGED]):.1f} s)",
        gain_and_cpu(row, SETTINGS),
        gain_and_cpu(row, EXPERT),
        gain_and_cpu(row, OURS),
        bold_if(share < SHARE_OF_EXPERT, f"{share:.0%}"),
        promise(row),
        bold_if(row.our_data in (DIFFERENT, SAME_SAMPLES), row.our_data or ""),
        f"{gain_and_cpu(row, RIVAL)}, {row.rival.seconds:.0f} s" if row.rival else "",
    ]
    return f"| {' | '.join(cells)} |"


def advice_in_words(row: Row) -> str:
    return f"- {row.job}: {', '.join(row.sweep.changes) or row.sweep.no_advice_because}"
