"""From a Result to the terminal, Markdown and HTML. It decides nothing."""

from loaderdoctor.report.pages import html_report, markdown_report
from loaderdoctor.result import Result
from loaderdoctor.store import ResultFolder


def write_reports(result: Result, folder: ResultFolder) -> None:
    folder.write("report.md", markdown_report(result))
    folder.write("report.html", html_report(result))
