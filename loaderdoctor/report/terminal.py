"""The answer in the terminal: verdict, findings, trials, and the change to make."""

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from loaderdoctor.report import tables, wording
from loaderdoctor.report.text import printable
from loaderdoctor.result import Finding, Result

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold"}
_STACK_FRAMES = 6


def say(console: Console, text: str, style: str = "", indent: int = 0) -> None:
    """Never as markup: the text may be the user's."""
    lines = Text(printable(text), style).wrap(console, max(20, console.width - indent))
    for line in lines:
        line.rstrip()
        console.print(Text(" " * indent) + line, soft_wrap=True)


def say_code(console: Console, code: str, style: str = "cyan", indent: int = 0) -> None:
    """Unwrapped, so that it can be copied."""
    for line in printable(code).splitlines():
        console.print(Text(" " * indent + line, style), soft_wrap=True)


def show_table(console: Console, table: tables.Table, header: bool = True) -> None:
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=header)
    for number, column in enumerate(table.columns):
        numeric = number in table.numeric
        shown.add_column(column, justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
    for row in table.rows:
        shown.add_row(*(Text(printable(cell), "bold green" if row[-1] == "advised" else "") for cell in row))
    console.print(Padding(shown, (1, 0, 0, 0), expand=False))


def show_result(console: Console, result: Result) -> None:
    console.print()
    if result.failure and result.failure.output:
        say_code(console, result.failure.output, style="")
        console.print()
    say(console, wording.headline(result), "bold red" if result.failure else "bold")
    if ceiling := wording.ceiling(result):
        say(console, ceiling)
    if measured := wording.measured_on(result):
        say(console, measured, "dim")
    for number, finding in enumerate((one for one in result.findings if not one.follows_from), 1):
        _show_finding(console, number, finding)
    for name, frames in (result.failure.stacks if result.failure else {}).items():
        say(console, f"\nStack of the {name}, innermost first:")
        say_code(console, wording.stack(frames[:_STACK_FRAMES]), "dim", indent=3)
    if len(result.loaders) > 1:
        loaders = tables.loaders(result)
        show_table(console, tables.Table("", _pick(loaders.columns), list(map(_pick, loaders.rows)), {3}))
    if result.baseline and len(result.baseline.per_rank) > 1:
        show_table(console, tables.ranks(result.baseline))
    if len(result.trials) > 1:
        _show_trials(console, result)
    _show_advice(console, result)
    for note in wording.notes(result):
        say(console, f"\n{note}", "yellow")
    if result.guard and result.guard.level != "kernel":
        say(console, f"\n{wording.guard_level(result.guard)}", "yellow")


def _pick(row: list[str]) -> list[str]:
    return [row[column] for column in (0, 1, 2, 4, 6)]


def _show_finding(console: Console, number: int, finding: Finding) -> None:
    say(console, f"\n{number}. {finding.summary}", _STYLES[finding.severity])
    say(console, ", ".join(wording.labels(finding)), "dim", 3)
    say(console, f"{finding.detail}\nFix: {finding.fix}", indent=3)


def _show_trials(console: Console, result: Result) -> None:
    """Reasons are long and often shared, so each stands once under the table."""
    table = tables.trials(result)
    reasons = list(dict.fromkeys(trial.reason for trial in result.trials if trial.reason))
    for row, trial in zip(table.rows, result.trials, strict=True):
        if trial.reason:
            row[-1] = f"{trial.status} ({reasons.index(trial.reason) + 1})"
    show_table(console, table)
    for number, reason in enumerate(reasons, 1):
        say(console, f"({number}) {reason}", "dim")
    if result.baseline:
        say(console, wording.projection(result.baseline, result.unit), "dim")


def _show_advice(console: Console, result: Result) -> None:
    recommendation = result.recommendation
    if recommendation is None:
        if result.no_recommendation_because:
            say(console, f"\nNo setting to change. {result.no_recommendation_because}", "bold")
        return
    console.print()
    for edit in recommendation.edits:
        say(console, wording.instruction(edit), "bold")
        say_code(console, edit.code, indent=3)
    say(console, wording.promise(recommendation), "bold green")
    for caveat in recommendation.verify:
        say(console, caveat, "yellow")
