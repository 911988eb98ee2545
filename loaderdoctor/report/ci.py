"""A check's answer for the terminal, a pull request, GitHub's annotations and JUnit."""

import os
from xml.etree import ElementTree

from rich.console import Console

from loaderdoctor.record.checks import Check, Item
from loaderdoctor.record.own_files import CHECK_MARK
from loaderdoctor.record.result import Result
from loaderdoctor.record.units import plural
from loaderdoctor.report.pages import markdown_page
from loaderdoctor.report.tables import Table
from loaderdoctor.report.terminal import say, say_code, show_table
from loaderdoctor.report.text import printable

OWN_FAULT = "loaderdoctor itself"  # the name of the item for a check that such a fault stopped
_STYLES = {"pass": "bold green", "regression": "bold red", "inconclusive": "bold yellow"}


def fails(outcome: str, strict: bool) -> bool:
    return outcome == "regression" or (strict and outcome == "inconclusive")


def headline(check: Check, strict: bool) -> str:
    against = f" against {check.against}" if check.against else ""
    ending = ""
    if any(item.name == OWN_FAULT for item in check.items):
        ending = " The check did not finish."
    elif check.outcome == "inconclusive":
        ending = " That fails under --strict." if strict else " That passes, with this warning."
        ending += (
            " More runs may settle it: raise --budget." if any(i.needs_more_runs for i in check.items) else ""
        )
    return f"{check.outcome.title()}: {check.name}{against}.{ending}"


def method(check: Check) -> str:
    compared = (
        f" The threshold is {check.threshold:.0%}, and intervals are 95%."
        if check.against
        else " Nothing was compared with: only budgets and wrong data count."
    )
    return f"From {plural(check.runs, 'run')}.{compared}" if check.runs else ""


def troubles(check: Check) -> list[Item]:
    return [
        item for outcome in ("regression", "inconclusive") for item in check.items if item.outcome == outcome
    ]


def remarks(check: Check) -> list[str]:
    said = [
        f"{i.outcome.capitalize()}: {i.name}. {i.message}"
        for i in check.items
        if i.outcome in ("left out", "accepted")
    ]
    known = [
        f"Still there: {i.name}. {i.message}" for i in check.items if i.outcome == "pass" and i.now == "error"
    ]
    return [*check.differences, *said, *known]


def table(check: Check) -> Table:
    rows = [[item.name, item.before, item.now, item.change, item.outcome] for item in check.items if item.now]
    return Table("", ["What", "Before, or budget", "Now", "Change", "Outcome"], rows, {1, 2, 3})


def show(console: Console, results: list[Result], strict: bool) -> None:
    for result in results:
        check = result.check
        assert check is not None
        if result.failure and result.failure.output:
            say_code(console, f"\n{result.failure.output}", style="")
        if table(check).rows:
            show_table(console, table(check))
        for line in filter(None, [method(check), *remarks(check), *result.notes]):
            say(console, line, "dim")
        say(console, f"\n{headline(check, strict)}", _STYLES[check.outcome])
        for item in troubles(check):
            say(console, item.message)
            if item.location:
                say_code(console, f"{item.location}  {item.location.source}", indent=3)


def markdown(checks: list[Check], strict: bool) -> str:
    helpers = {one.__name__: one for one in (headline, method, troubles, remarks, table)}
    return f"{CHECK_MARK}\n" + markdown_page("check.md.j2", checks=checks, strict=strict, **helpers)


def annotations(checks: list[Check], strict: bool, workspace: str) -> list[str]:
    def escaped(text: str, in_property: bool = False) -> str:
        for sign in "%\r\n:," if in_property else "%\r\n":
            text = text.replace(sign, f"%{ord(sign):02X}")
        return printable(text)

    lines = []
    for check in checks:
        for item in troubles(check):
            facts = {"title": f"loaderdoctor: {check.name}: {item.name}"}
            if item.location:
                facts = {
                    "file": os.path.relpath(item.location.file, workspace),
                    "line": str(item.location.line),
                    **facts,
                }
            listed = ",".join(f"{name}={escaped(value, True)}" for name, value in facts.items())
            level = "error" if fails(item.outcome, strict) or item.name == OWN_FAULT else "warning"
            lines.append(f"::{level} {listed}::{escaped(item.message)}")
    return lines


def junit(checks: list[Check], strict: bool) -> str:
    root = ElementTree.Element("testsuites", name="loaderdoctor")
    for check in checks:
        suite = ElementTree.SubElement(root, "testsuite", name=printable(check.name))
        for item in check.items or [Item(name="No wrong data", outcome="pass")]:
            case = ElementTree.SubElement(
                suite, "testcase", classname=printable(check.name), name=printable(item.name)
            )
            if item.location:
                case.attrib.update(file=printable(item.location.file), line=str(item.location.line))
            if item.outcome in ("regression", "inconclusive", "left out"):
                tag = "failure" if fails(item.outcome, strict) else "skipped"
                tag = "error" if item.name == OWN_FAULT else tag
                place = f"\n{item.location}  {item.location.source}" if item.location else ""
                ElementTree.SubElement(case, tag, message=printable(item.message)).text = printable(
                    item.message + place
                )
    for element in (root, *root):
        for name, tag in (
            ("tests", "testcase"),
            ("failures", "failure"),
            ("skipped", "skipped"),
            ("errors", "error"),
        ):
            element.set(name, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"
