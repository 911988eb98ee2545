"""The cures of the dataset's code, in words and tables."""

from dataclasses import replace

from loaderdoctor.record.cures import CureTrial
from loaderdoctor.record.result import Result
from loaderdoctor.record.units import ratio, size
from loaderdoctor.report import proof, tables
from loaderdoctor.report.table import Table


def _own_gain(cure: CureTrial) -> str:
    gains = [
        cure.speedup and f"{ratio(cure.speedup)}x",
        cure.memory_saved and f"{size(cure.memory_saved)} less",
    ]
    return ", ".join(str(gain) for gain in gains if gain)


def _remark(result: Result, cure: CureTrial) -> str:
    if cure.left_out_because:
        return f"left out: {cure.left_out_because}"
    is_advised = result.recommendation is not None and cure.id in result.recommendation.cures
    return f"advised. {proof.how_much(cure.compared)}" if is_advised else "not decided"


def all_tables(result: Result) -> list[Table]:
    rows = [
        [
            cure.summary,
            cure.id,
            str(cure.location or ""),
            _own_gain(cure),
            _remark(result, cure),
        ]
        for cure in result.cures
    ]
    caption = (
        "A cure's own gain is given where it was timed with the script's settings. The headline's is for the "
        "whole patch. An advised cure gave the same bytes as the script."
    )
    columns = ["Cure", "Kind", "Line", "Its own gain", "Remark"]
    found = [Table("Cures", columns, rows, {3}, caption)] if rows else []
    if result.cured_trials[1:]:
        own = Result(verdict=result.verdict, loaders=result.loaders, trials=result.cured_trials)
        has_cache = any(cure.cache_bytes and not cure.left_out_because for cure in result.cures)
        caption = "Speeds compare with the cured code under the settings of the first row."
        caption += " Times are those of the epochs after the first." * has_cache
        found.append(replace(tables.trials(own), title="Trials of the cured code", caption=caption))
    return found


def left_out(result: Result) -> list[str]:
    return [
        f"Left out: {cure.summary[0].lower()}{cure.summary[1:]} ({cure.location}). {cure.left_out_because}"
        for cure in result.cures
        if cure.left_out_because
    ]
