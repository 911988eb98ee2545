import contextlib
import json
import os
from pathlib import Path

import pytest

from loaderdoctor import api
from loaderdoctor.errors import OwnFault, UsageError
from loaderdoctor.record.store import load_result
from loaderdoctor.report.progress import ConsoleProgress
from loaderdoctor.report.terminal import new_console
from tests.unit.commands import simulate_commands
from tests.unit.simulation import new_result

needs_a_full_disk = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")


@pytest.fixture
def run(tmp_path, monkeypatch):
    return simulate_commands(tmp_path, monkeypatch)


@contextlib.contextmanager
def broken(kind):
    if kind == "closed":
        yield None
        return
    reader, writer = os.pipe()
    os.close(reader)
    with contextlib.suppress(OSError), open(writer, "w") as pipe, open("/dev/full", "w") as full:
        yield pipe if kind == "pipe" else full


@needs_a_full_disk
@pytest.mark.parametrize("kind", ["pipe", "closed", "full"])
@pytest.mark.parametrize(
    ("words", "code", "file"),
    [
        ("--help", 0, None),
        ("--version", 0, None),
        ("sweep --help", 0, None),
        ("sweep --wrong", 2, None),
        ("explain", 0, None),
        ("machine", 0, None),
        ("schema", 0, None),
        ("run --with gone.json train.py", 2, None),
        ("report --json --out out a.json", 0, "out/report.html"),
        ("sweep --out out train.py", 0, "out/report.html"),
        ("compare --json --junit j.xml a.json a.json", 0, "j.xml"),
        ("check --config tight.toml --out out train.py", 1, "out/junit.xml"),
    ],
)
def test_output_that_nobody_takes_changes_neither_files_nor_verdict(run, kind, words, code, file):
    Path("tight.toml").write_text("budgets.max_wait_share = 0.01")
    with broken(kind) as out, broken(kind) as err, contextlib.redirect_stdout(out):  # noqa: SIM117
        with contextlib.redirect_stderr(err):
            ending = run(*words.split())
    assert ending == (code or (2 if kind == "full" else 0))
    assert file is None or Path(file).stat().st_size


@needs_a_full_disk
def test_a_full_disk_is_named(run, capsys):
    with broken("full") as out, contextlib.redirect_stdout(out):
        assert run("schema") == 2
    assert "Cannot write to stdout: No space left" in capsys.readouterr().err
    assert run("compare", "--junit", "/dev/full", "a.json", "a.json") == 2
    said = capsys.readouterr()
    assert "Cannot write /dev/full" in said.err and "Pass" in said.out


def test_files_come_before_the_answer(run, monkeypatch):
    seen = []
    monkeypatch.setattr("loaderdoctor.report.ci.show", lambda *_: seen.extend(map(str, Path().rglob("*"))))
    assert run("check", "--out", "out", "--junit", "j.xml", "--markdown", "m.md", "train.py") == 0
    assert {"j.xml", "m.md", "out/check.md", "out/junit.xml", "out/report.html"} <= set(seen)


def test_a_log_behind_dev_stdout_is_added_to(run, capfd):
    os.write(1, b"earlier lines\n")
    assert run("compare", "--markdown", "/dev/stdout", "a.json", "a.json") == 0
    assert capfd.readouterr().out.startswith("earlier lines\n<!-- loaderdoctor check -->")


@needs_a_full_disk
def test_progress_on_a_closed_pipe_does_not_end_a_callers_process():
    with broken("pipe") as err, contextlib.redirect_stderr(err):
        console = new_console(stderr=True)
        ConsoleProgress(console).end("done")
    assert isinstance(console.file.error, BrokenPipeError)


def fail_after(script, runs, fault):
    working = script.run

    def run(*arguments):
        if len(script.plans) >= runs:
            raise fault
        return working(*arguments)

    script.run = run


@pytest.mark.parametrize(
    "fault", [OwnFault("The warden is gone."), KeyError("lost"), EOFError(), BrokenPipeError()]
)
def test_a_fault_in_a_sweep_exits_4_and_keeps_what_was_measured(run, capsys, fault):
    fail_after(run.script, 5, fault)
    assert run("sweep", "--json", "--out", "out", "train.py") == 4
    said, saved = capsys.readouterr(), load_result(Path("out"))
    assert saved.baseline and len(saved.trials) > 1 and not json.loads(said.out)["finished"]
    assert "A fault in loaderdoctor stopped" in Path("out/report.md").read_text()
    if isinstance(fault, OwnFault):
        assert "warden is gone" in said.err and "own fault" in said.err and "Traceback" not in said.err
    else:
        assert "Traceback" in said.err and "a fault in loaderdoctor" in said.err.splitlines()[-1]
    del run.script.run
    assert run("sweep", "--resume", "--out", "out", "train.py") == 0
    assert "A fault" not in Path("out/report.md").read_text()


def test_a_fault_in_a_check_is_no_pass_and_writes_no_baseline(run):
    fail_after(run.script, 1, OwnFault("The warden is gone."))
    assert run("check", "--out", "out", "--baseline", "b.json", "--update-baseline", "train.py") == 4
    assert load_result(Path("out")).runs and not Path("b.json").exists()
    assert "did not finish" in Path("out/check.md").read_text()
    assert '<error message="A fault in loaderdoctor' in Path("out/junit.xml").read_text()


def test_a_fault_in_writing_reports_exits_4_with_the_result_saved(run, monkeypatch, capsys):
    monkeypatch.setattr("loaderdoctor.report.pages.markdown_report", lambda result: 1 / 0)
    assert run("profile", "--out", "out", "train.py") == 4
    assert load_result(Path("out")).finished and "ZeroDivisionError" in capsys.readouterr().err


def test_python_checks_out_first_and_saves_there_after_a_fault(run, monkeypatch):
    stand_in = new_result(run.script), run.script, ConsoleProgress(new_console())
    monkeypatch.setattr(api, "_stand_in", lambda *_: contextlib.nullcontext(stand_in))
    with pytest.raises(UsageError, match="left alone"):
        api.sweep(None, out=".")
    assert not run.script.plans
    fail_after(run.script, 2, OwnFault("The warden is gone."))
    with pytest.raises(OwnFault):
        api.sweep(None, out="out")
    assert load_result(Path("out")).baseline
