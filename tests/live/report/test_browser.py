"""The HTML report in real Chromium."""

import contextlib
import html
import re
from pathlib import Path

import pytest

from loaderdoctor.record.settings import describe
from loaderdoctor.record.store import load_result
from loaderdoctor.report.pages import html_report
from tests.browser import CHROMIUM, chromium
from tests.unit.simulation import Script, new_result, sweep

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
ROOT = Path(__file__).parents[3]
SCREENS = [{"width": 1280, "height": 720}, {"width": 390, "height": 844}]
CLIPBOARD = ["clipboard-read", "clipboard-write"]
REPORTS = [ROOT / "reports" / name for name in ("sample", "pool", "mask", "spawn", "threads", "ray_tasks")]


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


def test_new_code_is_on_the_first_screen_and_a_command_can_be_copied(browser, tmp_path):
    result = load_result(ROOT / "reports" / "pool")
    result.findings[0].summary = "It is `<b>x</b>`"
    with opened(browser, result, tmp_path, viewport=SCREENS[1], permissions=CLIPBOARD) as page:
        assert page.locator("#answer ins").first.bounding_box()["y"] < SCREENS[1]["height"]
        assert page.inner_text("#answer strong code") == "<b>x</b>"
        page.click(".command button")
        assert page.evaluate("navigator.clipboard.readText()") == "git apply reports/pool/fix.patch"


def test_the_stretch_that_was_traced_is_set_apart(browser, tmp_path):
    result = load_result(ROOT / "reports" / "sample")
    timeline = result.baseline.timeline
    timeline.traced = timeline.seconds / 2, timeline.seconds
    with opened(browser, result, tmp_path) as page:
        pale, whole = (page.locator(one).first.bounding_box() for one in (".traced", ".track svg"))
        assert pale["width"] == pytest.approx(whole["width"] / 2, abs=2)


def rows_of(page, title):
    table = page.locator(f"h2:text-is('{title}') + div table")
    heads = table.locator("th").all_text_contents()
    rows = table.locator("tbody tr").evaluate_all(
        "all => all.map(row => [...row.cells].map(c => c.textContent))"
    )
    return [dict(zip(heads, row, strict=True)) for row in rows]


def assert_one_figure_each(page, result):
    headline, rows = page.inner_text("h1"), rows_of(page, "Trials")
    now, advised = (next(row for row in rows if row["Remark"] == mark) for mark in ("as it is", "advised"))
    assert f" {advised['Speed']} faster" in headline and now["Speed"] == "1.00x"
    tuned = next(row for row in rows_of(page, "Loaders") if row[""] == "tuned")
    in_all = re.search(r"With its other sources, the tuned loop waits (.+?%)", page.inner_text("main"))
    assert f" {in_all[1] if in_all else tuned['Waiting']} " in headline
    bars = page.locator("#answer .bars .number").all_inner_texts()
    in_rows = [f"{row[f'A {result.unit}']} a {result.unit}" for row in (now, advised)]
    assert bars[1] == in_rows[1]
    assert f"as it is took {bars[0].partition(' a ')[0]}" in page.inner_text("main")
    assert not [row for row in rows if row.get("Predicted") and "predicted" in row["Remark"]]


def assert_marked_dots_are_on_top(page, result):
    for mark, trial in (("advised", result.advised_trial), ("now", result.trials[0])):
        dot = page.locator(f"circle.{mark}")
        dot.scroll_into_view_if_needed()
        under_the_pointer = dot.evaluate(
            """dot => {
              const box = dot.getBoundingClientRect();
              return [[0, 0], [-4, 0], [4, 0], [0, -4], [0, 4]].map(([x, y]) =>
                document.elementFromPoint(box.x + box.width / 2 + x, box.y + box.height / 2 + y).textContent);
            }"""
        )
        assert {title.rpartition(": ")[0] for title in under_the_pointer} == {describe(trial.settings)}


def assert_no_figure_is_off_to_the_side(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    hidden = (
        "all => all.filter(cell => cell.getBoundingClientRect().right > innerWidth).map(c => c.textContent)"
    )
    assert page.locator("td.number").evaluate_all(hidden) == []


def assert_zoom_keeps_true_times_in_view(page, result):
    timeline = page.locator(".timeline").first
    for zoom, along in (("3", 0.45), ("8", 0.37), ("8", 1), ("0", 0)):
        timeline.locator("input").fill(zoom)
        labels = timeline.locator(".scroll").evaluate(
            """async (view, along) => {
              view.scrollLeft = along * view.scrollWidth;
              await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
              const [seen, track] = [view, view.firstElementChild].map(one => one.getBoundingClientRect());
              return [...view.querySelectorAll(".axis span")]
                .map(label => [label.textContent, label.getBoundingClientRect()])
                .filter(([, box]) => box.width && box.left >= seen.left - 1 && box.right <= seen.right)
                .map(([text, box]) => [parseFloat(text), box.left - track.left, track.width]);
            }""",
            along,
        )
        assert len(labels) >= 2 - (zoom == "0")
        for seconds, left, width in labels:
            assert left == pytest.approx(width * seconds / result.baseline.timeline.seconds, abs=2)


def on_a_gpu():
    result = sweep(Script(blocked=0.08))
    result.machine.gpus, result.baseline.clock = ["NVIDIA H100 80GB HBM3"], "cuda"
    result.baseline.batch_devices, result.baseline.step_devices = ["cpu"], ["cuda:0"]
    lanes = result.baseline.timeline.lanes
    lanes.append(lanes[0].model_copy(update={"name": "GPU"}))
    return result


def interrupted():
    script = Script(blocked=0.08, interrupt_at=3)
    result = new_result(script)
    with contextlib.suppress(KeyboardInterrupt):
        sweep(script, result)
    return result


def failed():
    return sweep(Script(crashes_with={"num_workers": 0}, error="no such file: " + "/long" * 60))


@pytest.mark.parametrize("report", [*REPORTS, None], ids=lambda path: path.name if path else "gpu")
def test_a_page_with_advice_agrees_with_itself_and_hides_nothing(browser, report, tmp_path):
    result = load_result(report) if report else on_a_gpu()
    with opened(browser, result, tmp_path) as page:
        assert_one_figure_each(page, result)
        for of_a_gpu in ("by CUDA events", "Where GPU is orange"):
            assert (of_a_gpu in page.inner_text("main")) == (result.baseline.clock == "cuda")
        for screen in SCREENS:
            page.set_viewport_size(screen)
            assert_marked_dots_are_on_top(page, result)
            assert_no_figure_is_off_to_the_side(page)
        assert page.locator(".chosen .number").last.is_visible()
        assert_zoom_keeps_true_times_in_view(page, result)


def test_marked_dots_show_when_every_row_is_as_fast(browser, tmp_path):
    result = sweep(Script(blocked=0.08))
    result.recommendation.speedup = 1.001
    for trial in result.trials:
        trial.seconds_per_batch = result.baseline.seconds_per_batch
    result.trials[0].settings = {**result.advised_trial.settings, "prefetch_factor": 3}
    with opened(browser, result, tmp_path, viewport=SCREENS[1]) as page:
        assert_marked_dots_are_on_top(page, result)


@pytest.mark.parametrize(
    ("make", "told"),
    [
        (failed, "RuntimeError: no such file"),
        (interrupted, "--resume"),
        (lambda: sweep(Script(cpu=0.001, step=0.04)), "The step is the limit"),
        (lambda: sweep(Script(cpu=0.08, cpus=1, own={"num_workers": 1})), "measurably faster"),
    ],
    ids=["failure", "interruption", "healthy", "nothing-won"],
)
def test_a_page_without_advice_says_why_and_promises_nothing(browser, make, told, tmp_path):
    result = make()
    with opened(browser, result, tmp_path) as page:
        assert told in page.inner_text("main") and "faster" not in page.inner_text("h1")
        assert page.locator(".advice, .save, .chosen, circle.advised").count() == 0
        for screen in SCREENS:
            page.set_viewport_size(screen)
            assert_no_figure_is_off_to_the_side(page)
            if result.baseline:
                assert_zoom_keeps_true_times_in_view(page, result)


def copy_selection(page):
    page.keyboard.press("ControlOrMeta+c")
    return page.evaluate("navigator.clipboard.readText()")


@pytest.mark.parametrize(
    "report", [one for one in REPORTS if (one / "fix.patch").exists()], ids=lambda path: path.name
)
def test_copied_code_compiles_where_the_page_says_to_put_it(browser, report, tmp_path):
    result = load_result(report)
    files = {}
    with opened(browser, result, tmp_path, permissions=CLIPBOARD) as page:
        for hunk in reversed(page.locator(".hunk").all()):
            name, line = re.fullmatch(
                r"(.+), (?:before )?line (\d+)", hunk.locator("span").inner_text()
            ).groups()
            lines, start = files.setdefault(name, (ROOT / name).read_text().splitlines()), int(line) - 1
            copied = []
            if hunk.locator("ins").count():
                hunk.locator("button").click()
                hunk.locator("button:text-is('Copied')").wait_for()
                copied = page.evaluate("navigator.clipboard.readText()").splitlines()
            lines[start : start + hunk.locator("del").count()] = copied
    added = [
        line[1:] for line in (report / "fix.patch").read_text().splitlines() if re.match(r"\+[^+]", line)
    ]
    assert files and set(added) <= {line for lines in files.values() for line in lines}
    for name, lines in files.items():
        compile("\n".join(lines), name, "exec")


@pytest.fixture
def with_a_config():
    result = sweep(Script(blocked=0.08))
    result.recommendation.diff = (
        "@@ café.yaml, line 2\n-   workers:\n-     - 0\n+   workers:\n+     - 4\n"
        "@@ train.py, line 7\n- \told()\n+ \tnew('<b>')"
    )
    result.recommendation.patch = '--- a/café.yaml\r\n+\t</a>"&amp;%41\x0c\u202e \r\n\\ No newline'
    return result


def test_dragging_over_the_change_copies_only_the_new_lines(browser, with_a_config, tmp_path):
    with opened(browser, with_a_config, tmp_path, permissions=CLIPBOARD) as page:
        first, last = (line.bounding_box() for line in (page.locator("ins").first, page.locator("ins").last))
        page.mouse.move(first["x"] + 2, first["y"] + 5)
        page.mouse.down()
        page.mouse.move(last["x"] + last["width"] - 5, last["y"] + 5, steps=3)
        page.mouse.up()
        assert list(filter(None, copy_selection(page).splitlines())) == [
            "  workers:",
            "    - 4",
            "\tnew('<b>')",
        ]


def test_in_a_frame_with_no_clipboard_the_button_selects(browser, with_a_config):
    page = browser.new_page()
    page.set_content(
        f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(html_report(with_a_config))}"></iframe>'
    )
    hunk = page.frame_locator("iframe").locator(".hunk").first
    hunk.locator("button").dispatch_event("click")
    hunk.locator("button:text('Selected')").wait_for()
    assert hunk.evaluate("() => getSelection().toString()") == "  workers:\n    - 4"
    page.close()


@pytest.mark.parametrize("scripts", [True, False], ids=["scripts", "no-scripts"])
def test_the_patch_is_saved_byte_for_byte(browser, with_a_config, scripts, tmp_path):
    with opened(browser, with_a_config, tmp_path, java_script_enabled=scripts) as page:
        with page.expect_download() as download:
            page.click("text=Save fix.patch")
        assert download.value.suggested_filename == "fix.patch"
        assert download.value.path().read_bytes() == with_a_config.recommendation.patch.encode()


def test_without_the_patch_the_page_says_what_to_do(browser, with_a_config, tmp_path):
    with_a_config.recommendation.patch, with_a_config.recommendation.patch_file = None, "out/fix.patch"
    with opened(browser, with_a_config, tmp_path) as page:
        assert "ask for out/fix.patch, or copy the new lines" in page.inner_text(".advice")
        assert page.locator("a[download]").count() == 0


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
        times = page.locator(".sortable td:nth-child(3)")
        read_keys = "all => all.map(cell => cell.dataset.key)"
        timed = sorted(map(float, filter(None, times.evaluate_all(read_keys))))
        assert len(timed) == sum(bool(trial.seconds_per_batch) for trial in result.trials)
        for expected in (timed, timed[::-1]):
            page.click(".sortable button:text-is('A batch')")
            keys = times.evaluate_all(read_keys)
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
