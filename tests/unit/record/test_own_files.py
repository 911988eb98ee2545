import json
import shutil
from pathlib import Path

import pytest

from loaderdoctor.api.interactive import InteractiveResult
from loaderdoctor.errors import UsageError
from loaderdoctor.record.own_files import CHECK_FILES, PATCH_FILE, REPORT_FILES, is_patch_of
from loaderdoctor.record.store import ResultFolder, foreign_files, load_result
from tests.unit.commands import REPORTS, simulate_commands

MINE = {
    "report.md": "# loaderdoctor sweep: my notes\n\nIt was slow.\n",
    "report.html": "<!doctype html>\n<html>\n<head>\n<title>My thesis</title>",
    "throughput.svg": '<svg xmlns="http://www.w3.org/2000/svg"></svg>',
    "trials.csv": "trial,loss\n",
    "timeline.perfetto.json": '{"traceEvents":[]}',
    "stacks.speedscope.json": '{"$schema": "x", "exporter": "py-spy"}',
    "fix.patch": "--- a/train.py\n+++ b/train.py\n@@ -1 +1 @@\n-lr = 1\n+lr = 2\n",
    "check.md": "- [ ] check the loss\n",
    "junit.xml": '<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="pytest tests"/>',
    "result.json": '{"accuracy": 0.9}',
    "slow_training.py": "print('my own try')\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    shutil.copytree(REPORTS / "sample", tmp_path / "out")
    return simulate_commands(tmp_path, monkeypatch)


def put_mine(name):
    Path("out", name).write_text(MINE[name])


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@pytest.mark.parametrize("folder", sorted(REPORTS.glob("*/report.md")), ids=lambda file: file.parent.name)
def test_each_file_of_a_committed_report_is_known(folder):
    assert foreign_files(folder.parent, [*REPORT_FILES, PATCH_FILE, "result.json"]) == []


@pytest.mark.parametrize(
    ("words", "name"),
    [
        *((["report", "a.json"], name) for name in (*REPORT_FILES, "result.json")),
        (["report", "out"], "report.md"),
        (["profile", "train.py"], "trials.csv"),
        (["sweep", "train.py"], "fix.patch"),
        (["demo"], "fix.patch"),
        (["demo"], "slow_training.py"),
        *((["check", "train.py"], name) for name in (*CHECK_FILES, "report.html")),
    ],
)
def test_an_out_folder_with_a_file_in_the_way_is_refused_before_anything_runs(run, capsys, words, name):
    put_mine(name)
    before = contents("out")
    assert run(words[0], "--out", "out", *words[1:]) == 2
    assert (contents("out"), run.script.plans) == (before, [])
    assert "a new or empty folder" in capsys.readouterr().err


def test_resume_refuses_too(run):
    assert run("profile", "--out", "out", "train.py") == 0
    put_mine("fix.patch")
    assert run("sweep", "--resume", "--out", "out", "train.py") == 2
    assert Path("out/fix.patch").read_text() == MINE["fix.patch"]


def test_a_link_or_an_empty_file_is_the_users(run):
    Path("out/report.md").rename("kept.md")
    Path("out/report.md").symlink_to("../kept.md")
    Path("out/trials.csv").write_text("")
    assert foreign_files(Path("out"), REPORT_FILES) == ["report.md", "trials.csv"]


def test_report_beside_the_users_files_goes_to_a_new_folder(run, capsys):
    put_mine("report.md")
    put_mine("trials.csv")
    before = contents("out")
    assert (run("report", "out/result.json"), contents("out")) == (0, before)
    (written,) = Path("reports").glob("*/report.md")
    assert written.read_text() == (REPORTS / "sample/report.md").read_text()
    said = capsys.readouterr().out
    assert "not to replace your report.md, trials.csv" in said and str(written.parent) in said


@pytest.mark.parametrize("name", REPORT_FILES)
def test_a_report_that_the_user_has_added_to_is_kept(run, name):
    assert run("report", "out") == 0
    with Path("out", name).open("a") as file:
        file.write("My notes\n")
    before = contents("out")
    assert [run("report", "out"), run("profile", "--out", "out", "train.py")] == [0, 2]
    assert contents("out") == before


def test_every_command_writes_again_over_our_own_files(run):
    assert run("report", "out") == 0 and Path("out/fix.patch").exists()
    check = ["check", "--junit", "j.xml", "--markdown", "m.md", "--baseline", "a.json", "--update-baseline"]
    Path("j.xml").touch()
    for words in (["demo"], [*check, "train.py"], [*check, "train.py"], ["sweep", "train.py"]):
        assert run(words[0], "--out", "out", *words[1:]) == 0
    assert not Path("reports").exists() and load_result(Path("out")).command == ["train.py"]


def test_only_our_own_patch_goes_with_its_result(run):
    assert run("profile", "--out", "out", "train.py") == 0 and not Path("out/fix.patch").exists()
    put_mine("fix.patch")
    assert run("profile", "--out", "out", "train.py") == 0
    assert Path("out/fix.patch").read_text() == MINE["fix.patch"]


def test_a_patch_is_known_through_masks_and_encodings_but_not_once_extended(tmp_path):
    patch, shown = tmp_path / "fix.patch", "@@ a.py, line 1\n- f('é', key='***')\n+ f('é', key='***', n=2)"
    text = "--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-f('é', key='abcd')\r\n+f('é', key='abcd', n=2)\r\n"
    patch.write_bytes(text.encode("latin-1"))
    assert is_patch_of(shown, patch)
    patch.write_bytes(text.encode("latin-1") + b"+mine()\n")
    assert not is_patch_of(shown, patch)


def test_a_file_that_appears_during_the_run_is_kept(run):
    folder = ResultFolder.claim(Path("out"))
    put_mine("report.md")
    folder.write("report.md", None)
    with pytest.raises(UsageError, match=r"did not write report\.md"):
        folder.write("report.md", "ours")
    assert Path("out/report.md").read_text() == MINE["report.md"]


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (["--junit"], "junit.xml"),
        (["--markdown"], "check.md"),
        (["--update-baseline", "--baseline"], "result.json"),
    ],
)
def test_a_named_file_of_another_tool_is_refused(run, flags, name):
    put_mine(name)
    Path("link").symlink_to(f"out/{name}")
    assert [run("check", *flags, path, "train.py") for path in (f"out/{name}", "link")] == [2, 2]
    assert (Path("out", name).read_text(), run.script.plans) == (MINE[name], [])


def test_two_outputs_cannot_share_a_file(run):
    assert run("compare", "--junit", "x", "--markdown", "./x", "a.json", "a.json") == 2
    assert not Path("x").exists()


def test_a_baseline_that_a_formatter_rearranged_is_still_updated(run):
    Path("a.json").write_text(json.dumps(json.loads(Path("a.json").read_text()), sort_keys=True))
    assert run("check", "--baseline", "a.json", "--update-baseline", "train.py") == 0
    assert load_result(Path("a.json")).command == ["train.py"]


def test_save_from_python_refuses(run):
    result = InteractiveResult.model_construct(**vars(load_result(Path("a.json"))))
    result.save("out")
    put_mine("trials.csv")
    before = contents("out")
    with pytest.raises(UsageError, match=r"did not write trials\.csv"):
        result.save("out")
    assert contents("out") == before
