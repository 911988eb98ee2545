"""From a Result to the terminal, Markdown, HTML and other tools' formats. It decides nothing."""

from loaderdoctor.report import exports, pages
from loaderdoctor.result import Result
from loaderdoctor.store import ResultFolder


def write_reports(result: Result, folder: ResultFolder) -> None:
    folder.write("report.md", pages.markdown_report(result))
    folder.write("report.html", pages.html_report(result))
    folder.write("throughput.svg", pages.throughput_picture(result))
    folder.write("trials.csv", exports.trials_csv(result))
    folder.write("timeline.perfetto.json", exports.perfetto(result))
    folder.write("stacks.speedscope.json", exports.speedscope(result))
