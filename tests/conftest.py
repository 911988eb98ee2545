import contextlib
import importlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

from loaderdoctor.config.options import Config
from loaderdoctor.system import launch
from loaderdoctor.system.command import parse_command
from loaderdoctor.system.runner import ScriptRunner

SITE = Path(__file__).with_name("site-packages")
preloaded = importlib.import_module("tests.site-packages.preloaded")

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it would ask PyPI for a newer version

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Most scripts here have no main guard, so they need fork, which is not the default from Python 3.14.
FORKS = """\
import multiprocessing, sys
if __name__ == "__main__" and sys.version_info >= (3, 14): multiprocessing.set_start_method("fork")
"""
TORCH = """\
import os, sys, time
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset, get_worker_info
"""


class Project:
    """A user's folder, and the ways to run loaderdoctor in it."""

    def __init__(self, path):
        self.path = path
        self.runners = []

    def write(self, text, name="train.py", torch=True):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(FORKS + (TORCH if torch else "") + textwrap.dedent(text))
        return file

    def line_of(self, text, name="train.py"):
        lines = (self.path / name).read_text().splitlines()
        return next(number for number, line in enumerate(lines, 1) if text in line)

    def start(self, *words, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            **options,
        }
        return subprocess.Popen([sys.executable, "-m", "loaderdoctor", *words], text=True, **options)

    def cli(self, *words, stdin=""):
        process = self.start(*words, stdin=subprocess.PIPE)
        stdout, stderr = process.communicate(stdin, timeout=400)
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def measure(self, command, *words, status=0, stdin=""):
        done = self.cli(command, "--json", "--window", "0.3", "--out", "../out", *words, stdin=stdin)
        assert done.returncode == status, done.stderr
        result = json.loads(done.stdout)
        assert not [note for note in result["notes"] if "probe" in note or "fault in loaderdoctor" in note]
        return result

    def runner(self, *words, **config):
        self.runners.append(ScriptRunner(parse_command(list(words or ["train.py"]), None), Config(**config)))
        return self.runners[-1]

    def snapshot(self):
        def state(path):
            status = path.lstat()
            content = os.readlink(path) if path.is_symlink() else path.is_file() and start_of(path)
            return content, status.st_size, status.st_mode, status.st_mtime_ns

        def start_of(path):
            with path.open("rb") as stream:
                return stream.read(1 << 20)

        return {str(path): state(path) for path in [self.path, *self.path.rglob("*")]}


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def pytest_terminal_summary(terminalreporter):
    """What the GPU tests measured, as the docs have it."""
    reports = [report for outcome in ("passed", "failed") for report in terminalreporter.getreports(outcome)]
    rows = [
        (*row, report.outcome) for report in reports for name, row in report.user_properties if name == "gpu"
    ]
    if not rows or not terminalreporter.config.option.keyword + terminalreporter.config.option.markexpr:
        return
    import torch

    is_real = terminalreporter.config.option.markexpr == "gpu"
    device = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}" if is_real else "Simulated device"
    terminalreporter.section("to paste into docs/measuring.md")
    terminalreporter.line(f"{device}, torch {torch.__version__}, {os.cpu_count()} CPUs:\n")
    head = ("Loop", "loaderdoctor", "torch.profiler" if is_real else "The device's account", "Test")
    for row in (head, ["---"] * len(head), *rows):
        terminalreporter.line(f"| {' | '.join(row)} |")


def pytest_addoption(parser):
    parser.addoption("--no-preload", action="store_true", help="start every script in a new Python")


@pytest.fixture(scope="session")
def preloaded_python():
    """Gives the address of a Python that has imported those libraries. Each is started once."""
    addresses, environment = {}, dict(os.environ)
    environment["PYTHONPATH"] = os.pathsep.join([str(SITE), str(Path(launch.__file__).parents[2])])
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as servers:

        def address_of(libraries):
            if libraries not in addresses:
                address = f"{folder}/{len(addresses)}"
                code = "import sys, preloaded; preloaded.main(*sys.argv[1:])"
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                command = [sys.executable, "-c", code, address, *libraries]
                server = servers.enter_context(
                    subprocess.Popen(command, cwd=folder, env=environment, **pipes)
                )
                servers.callback(server.kill)  # a fork of this process may hold its stdin open
                assert server.stdout.readline() == b"ready\n"
                addresses[libraries] = address
            return addresses[libraries]

        yield address_of


@pytest.fixture
def project(tmp_path, monkeypatch, request, preloaded_python):
    mark = request.node.get_closest_marker("preload")
    if mark and mark.args != (None,) and sys.platform == "linux" and not request.config.option.no_preload:
        monkeypatch.setenv(preloaded.ADDRESS, preloaded_python(mark.args))
        monkeypatch.setattr(launch, "subprocess", preloaded.subprocess_with(preloaded.Warden))
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(SITE), prepend=os.pathsep)
    project = Project(Path(os.path.realpath(folder)))
    yield project
    for runner in project.runners:
        runner.close()
