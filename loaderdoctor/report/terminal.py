"""The answer in the terminal: the verdict, its cause, and the change to make."""

import io
import os
import re
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from loaderdoctor.record.result import Finding, Result
from loaderdoctor.record.units import plural
from loaderdoctor.report import advice, charts, cures, real_job, run_parts, tables, wording
from loaderdoctor.report.text import printable

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold"}
_DIFF = {"+": "green", "-": "red", "@": "dim"}
_STACK_FRAMES = 6
_A_WORD = 12  # characters
_LAST_LINES = 1  # of the output, where the cause is known
_WORDS = 130
_COLUMNS, _LINES = 80, 20  # a screen of 24, less the next commands


class _Length(NamedTuple):
    findings: int
    in_full: int = 0  # of those
    explains: bool = False  # the change, in plain words
    names_a_cure: bool = False  # that was left out, beside the advice
    all_notes: bool = True
    diff_places: bool = True
    says_how_sure: bool = True
    shows_long_diff: bool = True
    all_gains: bool = True  # and not only the tuned loop's and the whole run's


_LESS_AND_LESS = [
    *(
        _Length(told, in_full, explains=True, names_a_cure=True)
        for told, in_full in ((3, 3), (3, 1), (2, 1), (2, 0))
    ),
    _Length(2, explains=True),
    _Length(2),
    _Length(1),
    _Length(1, all_gains=False),
    _Length(1, all_gains=False, all_notes=False),
    _Length(1, all_gains=False, all_notes=False, diff_places=False),
    _Length(1, all_gains=False, all_notes=False, diff_places=False, says_how_sure=False),
    _Length(1, all_gains=False, all_notes=False, says_how_sure=False, shows_long_diff=False),
]


def new_console(stderr: bool = False) -> Console:
    # rich keeps bold and dim under NO_COLOR, and a log is no place for those either.
    plain: dict[str, Any] = {"color_system": None} if os.environ.get("NO_COLOR") else {}
    console = Console(stderr=stderr, highlight=False, force_jupyter=False, **plain)
    if hasattr(console.file, "reconfigure"):
        console.file.reconfigure(errors="backslashreplace")
    return console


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
        # People search a log for words such as "regression", so a column of short words is never folded.
        is_short = all(len(row[number]) <= _A_WORD for row in table.rows)
        shown.add_column(
            column, justify="right" if numeric else "left", no_wrap=numeric or is_short, overflow="fold"
        )
    for row in table.rows:
        shown.add_row(*(Text(printable(cell), "bold green" if row[-1] == "advised" else "") for cell in row))
    console.print(Padding(shown, (1, 0, 0, 0), expand=False))


def show_result(console: Console, result: Result, verbose: bool = False) -> None:
    """The answer comes last, and is cut to one screen: the report holds the rest."""
    if result.failure and result.failure.output:
        lines = result.failure.output.splitlines()
        is_the_scripts_own = result.failure.kind in ("crash", "no-data") and not result.failure.uneven
        say_code(
            console,
            "\n".join(["", *(lines if verbose or is_the_scripts_own else lines[-_LAST_LINES:])]),
            style="",
        )
    for name, frames in (result.failure.stacks if result.failure and verbose else {}).items():
        say(console, f"\nStack of the {name}, innermost first:")
        say_code(console, wording.stack(frames[:_STACK_FRAMES]), "dim", indent=3)
    if verbose:
        _show_details(console, result)
    for length in _LESS_AND_LESS:
        trial = Console(file=io.StringIO(), width=_COLUMNS, color_system=None)
        with trial.capture() as answer:
            _show_answer(trial, result, length)
        lines = answer.get().splitlines()
        # Words are saved only on a fix's side remarks. Without a fix, the findings are the answer.
        is_wordy = result.recommendation and length.all_gains and _words_in(lines) > _WORDS
        if sum(1 + max(0, len(line) - 1) // _COLUMNS for line in lines) <= _LINES and not is_wordy:
            break
    _show_answer(console, result, length)


def _words_in(lines: list[str]) -> int:
    """Code is indented by two columns, and does not count."""
    return sum(len(line.split()) for line in lines if not re.match(r"  \S", line))


def _show_answer(console: Console, result: Result, length: _Length) -> None:
    say(console, f"\n{wording.headline(result)}", "bold red" if result.failure else "bold")
    context = wording.how_sure(result), run_parts.in_brief(result), wording.where_workers_are_set(result)
    if (
        (length.says_how_sure or real_job.how_it_was_seen(result))
        and any(context)
        and not result.verification
    ):
        say(console, " ".join(filter(None, context)), "dim")
    if not result.recommendation and (ceiling := wording.ceiling(result)):
        say(console, ceiling)
    findings = wording.main_findings(result)
    told = max(length.findings, sum(finding.severity == "error" for finding in findings))
    for number, finding in enumerate(findings[:told], 1):
        place = ", ".join(map(str, filter(None, [finding.id, finding.location])))
        say(console, f"{number}. {finding.summary} ({place})", _STYLES[finding.severity])
        if number <= length.in_full:
            say(console, finding.detail, indent=3)
        is_the_better_fix = number == 1 and wording.could_gain_much_more(result, finding)
        if finding.severity == "error" or not result.recommendation or is_the_better_fix:
            say(console, f"{wording.fix_label(result, finding)} {_unsaid(result, finding.fix)}", indent=3)
    _show_advice(console, result, length)
    if not result.recommendation or (length.names_a_cure and not result.recommendation.cures):
        for line in cures.left_out(result)[:1]:
            say(console, line, "dim")
    notes = wording.notes(result)
    if result.guard and (result.guard.level != "kernel" or result.guard.network == "python"):
        notes.append(wording.guard_level(result.guard))
    for note in notes if length.all_notes else notes[:1]:
        say(console, note, "yellow")
    unseen = len(result.findings) - len(findings[:told]) + (0 if length.all_notes else len(notes[1:]))
    if unseen and not result.verification:
        say(console, f"The report, and --verbose, have {plural(unseen, 'more remark')}.", "dim")


def _unsaid(result: Result, fix: str) -> str:
    """Without a danger that the answer beneath it names."""
    for reason in filter(None, (trial.reason for trial in result.trials)):
        if reason in (result.no_recommendation_because or ""):
            fix = fix.removesuffix(reason).rstrip()
    return fix


def _show_details(console: Console, result: Result) -> None:
    if measured := wording.measured_on(result):
        say(console, f"\n{measured}", "dim")
    if run := charts.whole_run(result):
        rows = [[bar.label, bar.text] for bar in run.rows]
        show_table(console, tables.Table("", [run.title, "Share"], rows, {1}))
        say(console, run.caption, "dim")
    for number, finding in enumerate(result.findings, 1):
        _show_finding(console, number, finding, wording.fix_label(result, finding))
    if len(result.loaders) > 1:
        loaders = tables.loaders(result)
        show_table(console, tables.Table("", _pick(loaders.columns), list(map(_pick, loaders.rows)), {3}))
        say(console, loaders.caption, "dim")
    if result.baseline and len(result.baseline.per_rank) > 1:
        show_table(console, tables.ranks(result))
    if len(result.trials) > 1:
        _show_trials(console, result)
    for table in real_job.history_tables(result) + cures.all_tables(result):
        show_table(console, table)
        say(console, table.caption, "dim")
    for note in wording.notes(result):
        say(console, note, "yellow")


def _pick(row: list[str]) -> list[str]:
    return [row[column] for column in (0, 1, 2, 4, 6)]


def _show_finding(console: Console, number: int, finding: Finding, label: str) -> None:
    say(console, f"\n{number}. {finding.summary}", _STYLES[finding.severity])
    say(console, ", ".join(wording.labels(finding)), "dim", 3)
    say(console, f"{finding.detail}\n{label} {finding.fix}", indent=3)


def _show_trials(console: Console, result: Result) -> None:
    """Reasons are long and often shared, so each stands once under the table."""
    table = tables.trials(result)
    reasons = list(dict.fromkeys(trial.reason for trial in result.trials if trial.reason))
    for row, trial in zip(table.rows, result.trials, strict=True):
        if trial.reason:
            row[-1] = f"{trial.status} ({reasons.index(trial.reason) + 1})"
    show_table(console, table)
    say(console, table.caption, "dim")
    for number, reason in enumerate(reasons, 1):
        say(console, f"({number}) {reason}", "dim")
    if result.baseline:
        say(console, wording.projection(result.baseline, result.unit), "dim")


def _show_advice(console: Console, result: Result, length: _Length) -> None:
    recommendation = result.recommendation
    if recommendation is None:
        if answer := wording.no_advice(result):
            _show_no_advice(console, result, *answer)
        return
    console.print()
    if length.explains:
        say(console, advice.in_plain_words(result))
    for step in advice.steps(recommendation):
        is_long = step.language == "diff" and len(step.code.splitlines()) > _LINES // 2
        if is_long and recommendation.patch_file and not length.shows_long_diff:
            say(console, f"{advice.in_plain_words(result)} The report shows the edit.")
            continue
        say(console, step.instruction, "bold")
        is_brief = step.language == "diff" and recommendation.patch_file and not length.diff_places
        for line in (line for line in step.code.split("\n") if not (is_brief and line.startswith("@@"))):
            say_code(
                console, line, _DIFF.get(line[:1], "cyan") if step.language == "diff" else "cyan", indent=2
            )
    if why_no_patch := wording.why_no_patch(result):
        say(console, why_no_patch)
    say(console, wording.promise(result, length.all_gains), "bold green")
    if compared := wording.compared(result):
        say(console, compared, "dim")
    for caveat in recommendation.verify:
        say(console, caveat, "yellow")


def _show_no_advice(
    console: Console, result: Result, title: str, paragraphs: list[str], steps: list[advice.Step]
) -> None:
    if result.verification is None:
        say(console, f"\n{title}. {paragraphs[0]}", "bold")
    for paragraph in paragraphs[result.verification is None :]:
        say(console, paragraph)
    for step in steps:
        say(console, step.instruction, "bold")
        say_code(console, step.code, indent=2)
