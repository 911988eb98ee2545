import io

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from loaderdoctor.report.pages import html_report, markdown_report
from loaderdoctor.report.terminal import show_result
from loaderdoctor.result import Failure, Result
from tests.unit.simulation import Script, sweep

HOSTILE = "<script>[red]a|b```[x](y)\x1b[2J\udc80"


def terminal_report(result):
    console = Console(file=io.StringIO(), width=80)
    show_result(console, result)
    return console.file.getvalue()


@pytest.mark.parametrize("render", [terminal_report, markdown_report, html_report])
def test_each_format_tells_the_verdict_the_place_and_the_change(render):
    text = render(sweep(Script(blocked=0.08)))
    for expected in (
        "waits for data 89%",
        "train.py:7",
        "DataLoader(..., num_workers=8)",
        "host clock",
        "8 workers, fork",
    ):
        assert expected in text


@pytest.mark.parametrize("render", [terminal_report, markdown_report, html_report])
def test_results_without_measurements_render(render):
    assert "Interrupted before" in render(Result(verdict="inconclusive"))
    assert "KeyError" in render(
        Result(verdict="failed", failure=Failure(kind="crash", message="No.", output="KeyError"))
    )


@pytest.fixture
def hostile():
    result = sweep(Script(blocked=0.08))
    result.command = [HOSTILE]
    result.tuned_loader.dataset = result.findings[0].summary = result.findings[0].location.source = HOSTILE
    return result


def test_users_text_stays_text_in_html(hostile):
    page = html_report(hostile)
    assert "<script>" not in page and "&lt;script&gt;[red]" in page


def test_users_text_stays_text_in_markdown(hostile):
    page = MarkdownIt().enable("table").render(markdown_report(hostile))
    assert "<script>" not in page and "<a " not in page
    assert "<td>&lt;script&gt;[red]a|b```[x](y)\\x1b[2J\\udc80</td>" in page


def test_users_text_stays_text_in_the_terminal(hostile):
    text = terminal_report(hostile)
    assert "[red]" in text and "\x1b" not in text
