import csv
import io
import itertools
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from loaderdoctor.cli.output import present
from loaderdoctor.record.result import Failure, Finding, Reason, Result
from loaderdoctor.record.store import ResultFolder, load_result
from loaderdoctor.record.units import duration, percent, ratio
from loaderdoctor.report import changes, charts, exports, tables
from loaderdoctor.report.advice import Step
from loaderdoctor.report.pages import html_report, markdown_report, throughput_picture
from loaderdoctor.report.terminal import new_console, show_result, show_table
from tests.unit.simulation import Script, sweep

REPORTS = sorted(
    file.parent
    for file in (Path(__file__).parents[3] / "reports").glob("*/result.json")
    if "-" not in file.parent.name
)
HOSTILE = "<script>[red]a|b```[x](y)\x1b[2J\udc80"


def terminal_report(result):
    console = Console(file=io.StringIO(), width=80)
    show_result(console, result)
    return console.file.getvalue()


@pytest.mark.parametrize("render", [terminal_report, markdown_report, html_report])
def test_each_format_says_why_there_is_no_patch(render):
    result = sweep(Script(blocked=0.08))
    result.recommendation.no_patch_because = "The line builds another loader too."
    assert "There is no patch. The line builds another loader too." in render(result)


@pytest.mark.parametrize("render", [terminal_report, markdown_report, html_report])
def test_each_format_tells_the_verdict_the_place_and_the_change(render):
    text = render(sweep(Script(blocked=0.08)))
    for expected in (
        "waits for data 89%",
        "train.py:7",
        "DataLoader(..., num_workers=8)",
        "8 helper processes",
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
    assert page.count("<script>") == 1 and "&lt;script&gt;[red]" in page


def test_users_text_stays_text_in_markdown(hostile):
    page = MarkdownIt().enable("table").render(markdown_report(hostile))
    assert "<script>" not in page and "<a " not in page
    assert "<td>&lt;script&gt;[red]a|b```[x](y)\\x1b[2J\\udc80</td>" in page


def test_users_text_stays_text_in_the_terminal(hostile):
    text = terminal_report(hostile)
    assert "[red]" in text and "\x1b" not in text


@pytest.mark.parametrize("report", REPORTS, ids=lambda path: path.name)
def test_the_answer_fits_one_screen_without_colour(report, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, value in {"COLUMNS": "80", "NO_COLOR": "1", "FORCE_COLOR": "1"}.items():
        monkeypatch.setenv(name, value)
    present(load_result(report), ResultFolder.claim(Path("out")), "text")
    text = capsys.readouterr().out
    assert sum(1 + max(0, len(line) - 1) // 80 for line in text.splitlines()) <= 24
    assert "x faster" in text and "\x1b" not in text
    for file in Path("out").glob("[!.]*"):  # the committed reports are what this code writes
        assert file.read_text() == (report / file.name).read_text()


def test_only_what_the_run_has_data_for_is_shown():
    page = html_report(sweep(Script(cpu=0.001, step=0.04)))
    assert "<h2>Timeline" in page
    assert not [
        part
        for part in ("Throughput", "Flame", "Memory per", "Trials", "The change")
        if f"<h2>{part}" in page
    ]


@pytest.mark.parametrize("batches", [40, 3000])
def test_the_timeline_keeps_the_loops_time_and_shows_restarts(batches):
    result = sweep(Script(blocked=0.04, batches=batches, epochs=2, own={"num_workers": 2}), kind="profile")
    timeline, observed = result.baseline.timeline, result.baseline.observed
    main, worker, _ = timeline.lanes
    for kind in ("wait", "step", "startup"):
        assert sum(end - start for start, end in main.spans[kind]) == pytest.approx(
            getattr(observed, kind), rel=0.01
        )
    assert len(timeline.epochs) == len(worker.spans["startup"]) == 2
    assert sum(map(len, main.spans.values())) < 900
    events = [event for event in json.loads(exports.perfetto(result))["traceEvents"] if event["ph"] == "X"]
    for one, later in itertools.pairwise(events):
        assert one["tid"] != later["tid"] or one["ts"] + one["dur"] <= later["ts"] + 1


def test_the_bars_show_the_promised_gain_and_the_plot_each_family():
    result = sweep(Script(blocked=0.08))
    before, after = (parts.total for _, parts in charts.before_and_after(result))
    assert before / after == pytest.approx(result.recommendation.speedup)
    plot = charts.throughput(result)
    assert {one.style for one in plot.series} == {"model", "inline", "fork", "spawn", "thread"}
    assert all(point.y >= plot.ceiling[0] for one in plot.series for point in one.points)
    assert ElementTree.fromstring(throughput_picture(result)).tag.endswith("svg")


def cells(table):
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def row_of(result, remark):
    return next(row for row in cells(tables.trials(result)) if row["Remark"] == remark)


@pytest.fixture
def lucky():
    """The advised row's trial was faster than its confirmation."""
    result = sweep(Script(blocked=0.08))
    result.recommendation.speedup, result.recommendation.interval = 5, (4.5, 5.5)
    result.advised_trial.confirmations = [(0.1, 0.02)] * 2
    return result


def test_the_advised_row_has_the_confirmed_gain_and_its_first_trial_is_explained(lucky):
    row, first = row_of(lucky, "advised"), duration(lucky.advised_trial.seconds_per_batch)
    assert (row["Speed"], f"{row['A batch']} a batch") == ("5.0x", charts.time_bars(lucky)[1].text)
    assert [bar.text for bar in charts.time_bars(lucky)] == ["100 ms a batch", "20 ms a batch"]
    assert row["A batch"] != first and f"took {first}" in markdown_report(lucky)
    rows = csv.DictReader(io.StringIO(exports.trials_csv(lucky)))
    assert [(row["advised"], float(gain)) for row in rows if (gain := row["confirmed_speedup"])] == [
        ("True", 5)
    ]


def test_the_gain_of_two_loaders_is_not_given_to_one_row(lucky):
    second = lucky.tuned_loader.model_copy(update={"key": "second", "tuned": False, "trains": True})
    lucky.loaders.append(second)
    lucky.recommendation.loaders = {"second": {"num_workers": 2}}
    own_gain = lucky.baseline.seconds_per_batch / lucky.advised_trial.seconds_per_batch
    assert row_of(lucky, "advised")["Speed"] == f"{ratio(own_gain)}x" != "5.0x"
    assert "all the changes together" in tables.trials(lucky).caption


def test_a_script_that_was_timed_again_says_so(lucky):
    assert "timed again" not in tables.trials(lucky).caption
    lucky.trials[0].seconds_per_batch *= 1.5
    assert row_of(lucky, "as it is")["Speed"] == "1.00x"
    assert f"first run: {duration(lucky.baseline.seconds_per_batch)}" in tables.trials(lucky).caption


def test_the_loaders_wait_is_the_headlines_less_its_other_sources(lucky):
    lucky.tuned_loader.wait_share, epoch = 0.5, lucky.baseline.epoch
    assert cells(tables.loaders(lucky))[0]["Waiting"] == percent(lucky.baseline.wait_share) == "89%"
    epoch.elsewhere = 0.2 * epoch.total
    assert cells(tables.loaders(lucky))[0]["Waiting"] == "69%"
    assert "With its other sources, the tuned loop waits 89%." in tables.loaders(lucky).caption


@pytest.mark.parametrize("code", [Reason.CANNOT_WIN, None])
def test_a_row_has_one_prediction(lucky, code):
    pruned = next(trial for trial in lucky.trials if trial.because is Reason.CANNOT_WIN)
    pruned.because = code
    row = cells(tables.trials(lucky))[lucky.trials.index(pruned)]
    assert "predicted" in row["Remark"] and row["Predicted"] == ""


def test_the_charts_ceiling_is_the_texts_unless_it_says_otherwise(lucky):
    plot = charts.throughput(lucky)
    lucky.advised_trial.step_seconds /= 2
    assert charts.throughput(lucky).ceiling == plot.ceiling
    lucky.advised_trial.confirmations = [(0.1, 0.005)] * 2
    assert charts.throughput(lucky).ceiling[1] == "if loading were free, with the fastest step"


def fences(result):
    return [
        (one.info, one.content) for one in MarkdownIt().parse(markdown_report(result)) if one.type == "fence"
    ]


def test_markdown_holds_the_new_code_and_a_patch_that_it_can_keep(lucky):
    advice = lucky.recommendation
    advice.diff = "@@ a, b.yml, line 2\n-   - 0\n+   - 4\n@@ t.py, line 3\n- @ray.remote"
    advice.patch = "--- a/a.yml\n+++ b/a.yml\n@@ -1,3 +1,3 @@\n ```\n-  - 0\n+  - 4\n \n"
    assert {("yaml", "  - 4\n"), ("diff", advice.patch)} <= set(fences(lucky))
    assert "t.py, line 3: remove 1 line." in markdown_report(lucky)
    advice.patch = advice.patch.replace("\n", "\r\n")
    assert "The patch is not in this report" in markdown_report(lucky)


def test_a_masked_secret_is_not_passed_off_as_code(lucky):
    lucky.recommendation.diff = "@@ t.py, line 3\n+ Data(token='***')"
    assert "put them back" in changes.without_patch(lucky.recommendation)


@pytest.mark.parametrize("render", [markdown_report, html_report])
def test_another_answer_takes_the_place_of_no_setting_to_change(render, monkeypatch):
    result = sweep(Script(cpu=0.001, step=0.04))
    answer = "Best so far", ["Not confirmed."], [Step("Go on:", "loaderdoctor sweep --resume", "sh")]
    monkeypatch.setattr("loaderdoctor.report.wording.no_advice", lambda result: answer, raising=False)
    page = render(result)
    assert all(part in page for part in ("Best so far", "Not confirmed.", "Go on:", "sweep --resume"))
    assert "No setting to change" not in page


def test_a_spreadsheet_runs_nothing_of_the_users(hostile):
    hostile.trials[1].reason = '=HYPERLINK("x"),\n'
    rows = list(csv.DictReader(io.StringIO(exports.trials_csv(hostile))))
    assert len(rows) == len(hostile.trials) and rows[1]["reason"] == '\'=HYPERLINK("x"),\n'


def test_stacks_for_speedscope():
    exported = json.loads(exports.speedscope(load_result(REPORTS[0].with_name("sample"))))
    reading = next(profile for profile in exported["profiles"] if profile["name"] == "Reading samples")
    heaviest = max(zip(reading["weights"], reading["samples"], strict=True))[1]
    assert exported["shared"]["frames"][heaviest[-1]]["name"] == "__getitem__ (slow_training.py:17)"


@pytest.mark.parametrize(("name", "is_shown"), [("sample", True), ("pool", False)])
def test_only_a_long_edit_gives_way_on_a_full_screen(name, is_shown, capsys):
    result = load_result(next(report for report in REPORTS if report.name == name))
    result.recommendation.verify += ["Verify this."] * 20
    show_result(new_console(), result)
    text = capsys.readouterr().out
    assert ("Make this change:" in text) == is_shown and "git apply" in text


def test_a_narrow_terminal_never_splits_an_outcome():
    row = ["unlabelled: Loading a sample", "1.18 ms", "20.4 ms", "+1627% (+1584% to +1670%)", "inconclusive"]
    console = Console(width=80, file=io.StringIO())
    show_table(
        console, tables.Table("", ["What", "Before, or budget", "Now", "Change", "Outcome"], [row], {1, 2, 3})
    )
    assert "inconclusive" in console.file.getvalue()


@pytest.mark.parametrize(("saves", "is_shown"), [(0.99, True), (0.5, False)])
def test_an_edit_that_could_gain_far_more_than_the_settings_is_in_the_answer(saves, is_shown):
    result = sweep(Script(blocked=0.08))
    result.findings = [
        Finding(id="slow-sample-code", severity="warning", summary="Slow", detail="", fix="Use a dict.")
    ]
    result.findings[0].saves_share = saves
    assert ("Fix (not measured): Use a dict." in terminal_report(result)) == is_shown


@pytest.mark.parametrize("trains", [False, True])
def test_one_of_several_loops_is_named_unless_it_is_known_to_train(trains):
    result = sweep(Script(blocked=0.08))
    tuned = result.tuned_loader
    tuned.trains = trains
    result.loaders.append(tuned.model_copy(update={"tuned": False, "key": "other", "loop_key": "other"}))
    assert (f"Your loop over {tuned.name} waits" in terminal_report(result)) != trains
