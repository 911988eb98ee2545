"""Runs the command line in this process, on a simulated script."""

import contextlib
import shutil
import sys
from pathlib import Path

import pytest

from loaderdoctor.cli import gate, main, measure
from tests.unit.simulation import Script

REPORTS = Path(__file__).parents[2] / "reports"


class Commands:
    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self.script = Script(blocked=0.08, batches=20)

    def __call__(self, *words):
        self._monkeypatch.setattr(sys, "argv", ["loaderdoctor", *words])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code


def simulate_commands(folder, monkeypatch):
    monkeypatch.chdir(folder)
    Path("train.py").touch()
    shutil.copy(REPORTS / "sample/result.json", "a.json")
    commands = Commands(monkeypatch)
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # typer replaces it
    # A command leaves its lock and its signal handlers to the end of its process.
    monkeypatch.setattr("loaderdoctor.record.store._lock", lambda path, waits: None)
    for module in (gate, measure):
        monkeypatch.setattr(module, "interruptible", contextlib.nullcontext)
        monkeypatch.setattr(module, "ReplayedInput", lambda descriptor: None)
        monkeypatch.setattr(module, "ScriptRunner", lambda *_: commands.script)
    return commands
