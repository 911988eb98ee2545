"""These tests name only what was released, so that they hold however the package is arranged inside."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from loaderdoctor.cli import main

V1 = Path(__file__).with_name("v1")
INTERFACE = json.loads((V1 / "interface.json").read_text())
EXIT = INTERFACE["exit_codes"]


def lost(stored, now, where=""):
    """The places at which `now` lacks or changes something in `stored`. It may have more keys."""
    if isinstance(stored, dict) and isinstance(now, dict):
        return [
            place
            for key, value in stored.items()
            for place in (lost(value, now[key], f"{where}.{key}") if key in now else [f"{where}.{key}"])
        ]
    if isinstance(stored, list) and isinstance(now, list) and len(stored) == len(now):
        pairs = enumerate(zip(stored, now, strict=True))
        return [place for number, pair in pairs for place in lost(*pair, f"{where}[{number}]")]
    return [] if stored == now and isinstance(stored, bool) == isinstance(now, bool) else [where]


@pytest.fixture
def stored(project, monkeypatch):
    """A user's folder, as the release left it."""
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    shutil.copytree(V1, project.path, dirs_exist_ok=True)
    return project


@pytest.fixture
def cli(stored, monkeypatch, capsys):
    """The command in this process, and in that folder. Only for what starts no script."""

    def call(*words, status=EXIT["done"]):
        monkeypatch.setattr(sys, "argv", ["loaderdoctor", *words])
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # typer replaces it
        with pytest.raises(SystemExit) as ending:
            main()
        done = subprocess.CompletedProcess(words, ending.value.code or 0, *capsys.readouterr())
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return call
