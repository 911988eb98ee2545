"""Figures as people read them."""

from collections.abc import Sequence
from itertools import groupby


def _digits(value: float) -> str:
    return f"{value:.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 0.995 else f"{value:.2f}"


def duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{_digits(seconds / 3600)} h"
    if seconds >= 600:
        return f"{_digits(seconds / 60)} min"
    return f"{_digits(seconds)} s" if seconds >= 0.9995 else f"{_digits(seconds * 1000)} ms"


def fine_duration(seconds: float) -> str:
    """With enough digits to show a change of a tenth."""
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return (
        f"{seconds * factor:.{0 if seconds * factor >= 100 else 1 if seconds * factor >= 10 else 2}f} {unit}"
    )


def size(count: float) -> str:
    for unit, factor in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= factor * 0.9995:
            return f"{_digits(count / factor)} {unit}"
    return f"{count:.0f} B"


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def ratio(value: float) -> str:
    return f"{value:.1f}" if value >= 3 else f"{value:.2f}"


def plural(count: float, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith(("tch", "s")) else "s"
    return f"{count:,g} {noun}{ending}" if isinstance(count, float) else f"{count:,} {noun}{ending}"


def cpu_list(cpus: Sequence[int]) -> str:
    """As taskset writes it: 0-3,8."""
    runs = [[cpu for _, cpu in run] for _, run in groupby(enumerate(sorted(cpus)), lambda p: p[1] - p[0])]
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def shape(sizes: Sequence[int] | None) -> str:
    return " x ".join(map(str, sizes or []))


def in_words(names: list[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
