"""The Markdown and HTML reports."""

import shlex

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from loaderdoctor import units
from loaderdoctor.report import tables, text, wording
from loaderdoctor.result import Result


class _Verbatim(str):
    """Markdown that is already safe."""


def _render(environment: Environment, template: str, result: Result) -> str:
    return environment.get_template(template).render(
        result=result,
        command=shlex.join(result.command),
        tables=tables.details(result),
        wording=wording,
        units=units,
    )


def _environment(**options: object) -> Environment:
    environment = Environment(
        loader=PackageLoader("loaderdoctor.report"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    vars(environment).update(options)
    return environment


def markdown_report(result: Result) -> str:
    # Every value is escaped on its way out, so that a template cannot forget to.
    environment = _environment(
        finalize=lambda value: value if isinstance(value, _Verbatim) else text.markdown_text(value)
    )
    environment.filters["fenced"] = lambda code, language="": _Verbatim(text.markdown_block(code, language))
    return _render(environment, "report.md.j2", result)


def html_report(result: Result) -> str:
    environment = _environment(
        autoescape=True, finalize=lambda value: value if isinstance(value, Markup) else text.printable(value)
    )
    return _render(environment, "report.html.j2", result)
