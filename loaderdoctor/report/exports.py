"""Trials as CSV, the timeline for Perfetto, and stacks for speedscope. Each is None without its data."""

import csv
import io
import json
from typing import Any

from loaderdoctor.record.result import Result
from loaderdoctor.record.settings import describe
from loaderdoctor.report import figures, wording
from loaderdoctor.report.text import printable

_SETTINGS = (
    *("executor", "num_workers", "start_method", "persistent_workers", "prefetch_factor", "pin_memory"),
    *("main_threads", "worker_threads"),
)
_FIGURES = (
    *("status", "baseline", "seconds_per_batch", "predicted_seconds_per_batch", "error", "wait_share"),
    *("step_seconds", "startup_seconds", "live", "data", "reason"),
)


def trial_rows(result: Result) -> list[dict[str, Any]]:
    advised, advice = result.advised_trial, result.recommendation
    return [
        {
            "settings": describe(trial.settings) + ", cured" * bool(trial.cures),
            **{name: trial.settings.get(name) for name in _SETTINGS},
            **{name: getattr(trial, name) for name in _FIGURES},
            "advised": trial is advised,
            "confirmed_speedup": advice.speedup if advice and figures.is_confirmed(result, trial) else None,
        }
        for trial in result.trials
    ]


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def trials_csv(result: Result) -> str | None:
    rows, text = trial_rows(result), io.StringIO()
    if not rows:
        return None
    csv.writer(text, lineterminator="\n").writerows([rows[0], *(map(_cell, row.values()) for row in rows)])
    return text.getvalue()


def perfetto(result: Result) -> str | None:
    """Chrome's trace event format, in microseconds."""
    events: list[dict[str, Any]] = []
    for pid, (title, timeline) in enumerate(wording.timelines(result), 1):
        events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": title}})
        for number, lane in enumerate(timeline.lanes):
            ids = {"pid": pid, "tid": 100 * pid + number}
            events.append({"ph": "M", "name": "thread_name", **ids, "args": {"name": lane.name}})
            for start, end, kind in sorted(
                (*span, kind) for kind, spans in lane.spans.items() for span in spans
            ):
                is_total = timeline.condensed_from is not None and start >= timeline.condensed_from
                name, begins = wording.PARTS.get(kind, kind) + " (total)" * is_total, round(start * 1e6)
                events.append(
                    {"ph": "X", "name": name, **ids, "ts": begins, "dur": round(end * 1e6) - begins}
                )
    return json.dumps({"traceEvents": events}, separators=(",", ":")) + "\n" if events else None


def speedscope(result: Result) -> str | None:
    stacks = result.baseline.stacks if result.baseline else None
    if stacks is None:
        return None
    profiles = [
        {
            "type": "sampled",
            "name": wording.SAMPLED_PARTS.get(part, part),
            "unit": "none",
            "startValue": 0,
            "endValue": sum(sample[0] for sample in samples),
            "samples": [sample[1:] for sample in samples],
            "weights": [sample[0] for sample in samples],
        }
        for part, samples in stacks.samples.items()
    ]
    schema, frames = (
        "https://www.speedscope.app/file-format-schema.json",
        [{"name": name} for name in stacks.frames],
    )
    return (
        json.dumps(
            {
                "$schema": schema,
                "exporter": "loaderdoctor",
                "shared": {"frames": frames},
                "profiles": profiles,
            }
        )
        + "\n"
    )
