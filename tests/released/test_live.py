"""The promises that only a running script can show. Nothing here depends on how fast it runs."""

import json
import multiprocessing
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from .conftest import EXIT, INTERFACE

IN_PROCESSES = "in order: True\nworker processes: 2\nin threads: False\n"
IN_THREADS = "in order: True\nworker processes: 0\nin threads: True\n"
INLINE = "total: 20540\nhas workers: False\n"


@pytest.mark.parametrize(
    ("result", "script", "output"),
    [
        ("sweep", "train.py", IN_PROCESSES),
        ("sweep-pool", "pool.py", INLINE),
        ("interrupted", "pool.py", "total: 20540\nhas workers: True\n"),
    ],
    ids=["workers", "inline", "no-advice"],
)
def test_run_applies_a_stored_recommendation(stored, result, script, output):
    done = stored.cli("run", "--with", f"{result}/result.json", script, "40")
    assert (done.returncode, done.stdout) == (EXIT["done"], output), done.stderr


@pytest.mark.parametrize(
    ("result", "script", "output"),
    [("sweep-threads", "train.py", IN_THREADS), ("sweep-pool", "pool.py", INLINE)],
    ids=["threads", "inline"],
)
def test_a_patch_that_imports_loaderdoctor_still_runs(stored, monkeypatch, capsys, result, script, output):
    subprocess.run(["git", "apply", f"{result}/fix.patch"], check=True)
    assert "from loaderdoctor." in Path(script).read_text()
    monkeypatch.setattr(sys, "argv", [script, "40"])
    others = set(multiprocessing.active_children())  # left by earlier tests
    children = multiprocessing.active_children
    monkeypatch.setattr(multiprocessing, "active_children", lambda: set(children()) - others)
    runpy.run_path(script, run_name="__main__")
    assert capsys.readouterr().out == output


def test_check_compares_with_the_stored_baseline(stored):
    """It writes over a released check, as a second run in the same place does."""
    before = Path("baseline.json").read_bytes()
    words = "--baseline", "baseline.json", "--out", "check", "--threshold", "100000%", "--window", "0.1"
    done = stored.cli("check", *words, "--json", "train.py")
    assert done.returncode == EXIT["done"], done.stderr
    check = json.loads(done.stdout)["check"]
    assert (check["against"], check["threshold"]) == ("baseline.json", 1000)
    (size,) = [item for item in check["items"] if item["name"] == "Batch bytes a sample"]
    assert (size["before"], size["now"], size["outcome"]) == ("24 B", "24 B", "pass")
    assert json.loads(Path("check/result.json").read_text())["check"] == check
    assert Path("baseline.json").read_bytes() == before


def test_a_crash_has_its_exit_code_and_a_result_in_the_default_place(stored):
    stored.write("raise ValueError('no data here')", "broken.py", torch=False)
    done = stored.cli("profile", "broken.py")
    assert done.returncode == EXIT["script_failed"], done.stderr
    (file,) = Path("reports").glob("broken-*/result.json")
    result = json.loads(file.read_text())
    assert (result["verdict"], result["failure"]["kind"]) == ("failed", "crash")
    assert (result["guard"]["level"] != "off") == INTERFACE["config_keys"]["guard"]


def test_an_interruption_has_its_exit_code_and_a_result(stored):
    """It writes over a released sweep, with its reports and its patch."""
    stored.write("import time; open('marks/started', 'w').close(); time.sleep(120)", "idle.py", torch=False)
    Path("marks").mkdir()
    with stored.start("sweep", "--out", "sweep", "--allow-write", "marks", "idle.py") as process:
        while process.poll() is None and not Path("marks/started").exists():
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        _, stderr = process.communicate(timeout=120)
    assert process.returncode == EXIT["interrupted"], stderr
    result = json.loads(Path("sweep/result.json").read_text())
    assert (result["command"], result["finished"]) == (["idle.py"], False)


def test_python_gets_a_result_with_the_released_members(stored):
    import torch

    import loaderdoctor
    import loaderdoctor.threads

    assert set(INTERFACE["names"]["loaderdoctor.threads"]) <= set(loaderdoctor.threads.__all__)
    assert issubclass(loaderdoctor.threads.ThreadedDataLoader, torch.utils.data.DataLoader)

    result = loaderdoctor.profile(torch.utils.data.DataLoader(range(40), batch_size=4), window=0.1, epochs=2)
    assert isinstance(result, loaderdoctor.Result) and result.failure is None
    assert [name for name in INTERFACE["returned_result"] if not hasattr(result, name)] == []
    assert set(INTERFACE["trials_csv"]) <= set(result.trials.columns)
    assert [trial.baseline for trial in result.plain().trials] == [True]
    result.save(folder="saved")
    assert json.loads(Path("saved/result.json").read_text())["kind"] == "profile"
