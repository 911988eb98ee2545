"""Writes every report of a result into its folder."""

from loaderdoctor.record.result import Result
from loaderdoctor.record.store import ResultFolder
from loaderdoctor.report import exports, pages


def write_reports(result: Result, folder: ResultFolder) -> None:
    folder.write("report.md", pages.markdown_report(result))
    folder.write("report.html", pages.html_report(result))
    folder.write("throughput.svg", pages.throughput_picture(result))
    folder.write("trials.csv", exports.trials_csv(result))
    folder.write("timeline.perfetto.json", exports.perfetto(result))
    folder.write("stacks.speedscope.json", exports.speedscope(result))
