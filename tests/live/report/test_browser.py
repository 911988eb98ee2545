"""The HTML report in real Chromium."""

import contextlib
from pathlib import Path

import pytest

from loaderdoctor.record.store import load_result
from loaderdoctor.report.pages import html_report
from tests.browser import CHROMIUM, chromium

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
REPORTS = [
    Path(__file__).parents[3] / "reports" / name
    for name in ("sample", "pool", "mask", "spawn", "threads", "ray_tasks")
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@contextlib.contextmanager
def opened(browser, result, folder, **options):
    file, trouble = folder / "report.html", []
    file.write_text(html_report(result), encoding="utf-8")
    assert file.stat().st_size < 2e6
    page = browser.new_page(**options)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append("dialog"), dialog.dismiss()))
    page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))
    page.goto(file.as_uri())
    yield page
    page.close()
    assert not trouble


@pytest.mark.parametrize("report", REPORTS, ids=lambda path: path.name)
def test_the_first_screen_holds_the_answer_and_nothing_overflows(browser, report, tmp_path):
    with opened(browser, load_result(report), tmp_path) as page:
        for width, height in ((1280, 720), (390, 844)):
            page.set_viewport_size({"width": width, "height": height})
            change = page.locator("#answer pre").last.bounding_box()
            assert change["y"] + change["height"] <= height
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert "x faster" in page.inner_text("h1")


def test_dark_on_screen_and_light_in_print(browser, tmp_path):
    background = "getComputedStyle(document.body).backgroundColor"
    with opened(browser, load_result(REPORTS[0]), tmp_path, color_scheme="dark") as page:
        assert page.evaluate(background) == "rgb(17, 21, 26)"
        page.emulate_media(media="print")
        assert page.evaluate(background) == "rgb(255, 255, 255)" and page.locator("#search").is_hidden()


def test_the_controls_work(browser, tmp_path):
    result = load_result(REPORTS[0])
    result.baseline.stacks = result.baseline.stacks.model_copy(
        update={"frames": ["outer", "wide", "narrow"], "samples": {"read": [[30, 0, 1], [10, 0, 2]]}}
    )
    with opened(browser, result, tmp_path) as page:
        timed = sorted(trial.seconds_per_batch for trial in result.trials if trial.seconds_per_batch)
        for expected in (timed, timed[::-1]):
            page.click(".sortable button:text-is('A batch')")
            keys = page.locator(".sortable td:nth-child(3)").evaluate_all(
                "all => all.map(cell => cell.dataset.key)"
            )
            assert list(map(float, keys[: len(timed)])) == pytest.approx(expected, abs=1e-8)

        page.fill("#search", "NARROW")
        assert page.locator(".flame .found").all_inner_texts() == ["narrow"]
        assert page.inner_text("output") == "25% matches"
        narrow, whole = page.locator(".flame .found"), page.locator(".flame").bounding_box()["width"]
        narrow.click()
        assert narrow.bounding_box()["width"] == pytest.approx(whole, abs=1)
        assert page.locator(".flame button:text-is('wide')").is_hidden()
        page.click("#unzoom")
        assert narrow.bounding_box()["width"] == pytest.approx(whole / 4, abs=1)

        track = page.locator(".track").first
        before = track.bounding_box()["width"]
        page.locator(".timeline input").first.fill("2")
        assert track.bounding_box()["width"] == pytest.approx(4 * before, abs=2)


def test_users_text_stays_text(browser, tmp_path):
    hostile = "</script></title></pre>\"'><img src=x onerror=alert(1)>"
    result = load_result(REPORTS[0])
    result.command, result.recommendation.diff, result.trials[1].reason = [hostile], f"+ {hostile}", hostile
    result.baseline.stacks.frames = [hostile] * len(result.baseline.stacks.frames)
    result.findings[0].excerpt.lines[0] = result.tuned_loader.pickle.parts[0].path = hostile
    with opened(browser, result, tmp_path) as page:
        assert page.locator("img").count() == 0
        assert page.locator(".flame button").nth(1).text_content() == hostile
