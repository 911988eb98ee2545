"""The Markdown and HTML reports. Values are escaped on their way out, so that no template can forget to."""

import base64
import hashlib
import re
import shlex
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from loaderdoctor.record import units
from loaderdoctor.record.result import Result
from loaderdoctor.report import (
    advice,
    changes,
    charts,
    cures,
    flames,
    real_job,
    run_parts,
    tables,
    text,
    wording,
)

_BLOCKS = {"step": "█", "wait": "░", "startup": "▒"}
_BAR_COLUMNS = 40


class _Verbatim(str):
    """Markdown that is already safe."""


def _environment(**options: Any) -> Environment:
    environment = Environment(
        loader=PackageLoader("loaderdoctor.report"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )
    environment.globals.update(
        wording=wording,
        units=units,
        charts=charts,
        advice=advice,
        tables=tables,
        run_parts=run_parts,
        changes=changes,
        cures=cures,
        real_job=real_job,
    )
    return environment


def markdown_page(template: str, **values: Any) -> str:
    environment = _environment(
        finalize=lambda value: value if isinstance(value, _Verbatim) else text.markdown_text(value)
    )
    environment.filters["fenced"] = lambda code, language="": _Verbatim(text.markdown_block(code, language))
    environment.filters["verbatim"] = _Verbatim
    return environment.get_template(template).render(**values)


def _markup_page(template: str, **values: Any) -> str:
    environment = _environment(
        autoescape=True, finalize=lambda value: value if isinstance(value, Markup) else text.printable(value)
    )
    environment.filters["prose"] = _with_code
    return environment.get_template(template).render(**values)


def _with_code(sentence: str) -> Markup:
    """What stands between two backticks is code. All of it is still escaped."""
    parts = re.split(r"`([^`\n]+)`", text.printable(sentence))
    return Markup().join(
        Markup("<code>{}</code>").format(one) if place % 2 else one for place, one in enumerate(parts)
    )


def _text_bars(result: Result) -> str:
    lines = []
    for bar in charts.time_bars(result):
        blocks = "".join(_BLOCKS[style] * round(width * _BAR_COLUMNS / 100) for style, width in bar.parts)
        lines.append(f"{bar.label:<6}{blocks or '▏':<{_BAR_COLUMNS + 2}}{bar.text}")
    legend = "   ".join(f"{block} {wording.PARTS[style].lower()}" for style, block in _BLOCKS.items())
    return "\n".join([*lines, f"      {legend}"]) if lines else ""


def _run_bars(result: Result) -> str:
    run = charts.whole_run(result)
    return "\n".join(
        f"{bar.label:<23}{'█' * round(bar.parts[0][1] * _BAR_COLUMNS / 100):<{_BAR_COLUMNS + 2}}{bar.text}"
        for bar in (run.rows if run else ())
    )


def markdown_report(result: Result) -> str:
    bars = {"bars": _text_bars(result), "run_bars": _run_bars(result)}
    return markdown_page("report.md.j2", result=result, command=shlex.join(result.command), **bars)


def html_report(result: Result) -> str:
    script = files("loaderdoctor.report").joinpath("templates/report.js").read_text(encoding="utf-8")
    return _markup_page(
        "report.html.j2",
        result=result,
        command=shlex.join(result.command),
        flames=flames.flame_graphs(result),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )


def throughput_picture(result: Result) -> str | None:
    plot = charts.throughput(result)
    return _markup_page("picture.svg.j2", plot=plot) if plot else None
