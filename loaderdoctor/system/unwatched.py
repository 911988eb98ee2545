"""Notices a Python of the trial that has no probe in it, and would train for as long as it liked."""

import contextlib
import os
import re
import time
from pathlib import Path

import psutil

from loaderdoctor.probe.protocol.folder import STACKS_FOLDER
from loaderdoctor.probe.protocol.marks import BOOT_FOLDER, is_user_file
from loaderdoctor.probe.protocol.plan import PLAN_VARIABLE
from loaderdoctor.system import stacks
from loaderdoctor.system.tree import Tree

_LOOK_EVERY_SECONDS = 1
_PATIENCE_SECONDS = 2  # for a small helper to end
_IGNORES_THE_PATH = re.compile(r"-[A-Za-z]*[IES][A-Za-z]*")
_TRAINING = re.compile(rb"(\.backward|\.fit|train|Loader)\(")


class UnwatchedPythons:
    def __init__(self, folder: str, trial: Tree) -> None:
        self._folder = folder
        self._trial = trial
        self._first_seen: dict[psutil.Process, float] = {}
        self._look_due = time.monotonic() + _LOOK_EVERY_SECONDS
        self.reason = ""  # why the last one that was seen had no probe

    def is_training_unwatched(self) -> bool:
        now = time.monotonic()
        if now < self._look_due:
            return False
        self._look_due = now + _LOOK_EVERY_SECONDS
        for process in self._trial.members():
            with contextlib.suppress(psutil.Error, OSError):
                if not stacks.is_probed(process.pid, self._folder) and self._may_train(process):
                    self.reason = _why_not_probed(process)
                    if now - self._first_seen.setdefault(process, now) >= _PATIENCE_SECONDS:
                        return True
        return False

    def _may_train(self, process: psutil.Process) -> bool:
        """If the path is lost before any Python has started, it is lost for the one that trains too."""
        is_the_first = not os.listdir(os.path.join(self._folder, STACKS_FOLDER))
        if is_the_first and process.name().startswith("python") and _has_lost_the_path(process.environ()):
            return any(word.endswith(".py") or word == "-m" for word in process.cmdline())
        return _has_torch(process) and not self._is_a_helper(process)

    def _is_a_helper(self, process: psutil.Process) -> bool:
        """Whether it works for a watched Python that has torch, as the compiler's workers do.

        A launcher may import torch too, so the other Python must run a library's own file, or else
        a script that does not train on behalf of one that does.
        """
        owner = next((one for one in process.parents() if stacks.is_probed(one.pid, self._folder)), None)
        if owner is None or not _has_torch(owner):
            return False
        script = _script_of(process)
        if script is None:  # It was started by -m or -c.
            return _trains(_script_of(owner))
        return not is_user_file(str(script)) or (_trains(_script_of(owner)) and not _trains(script))


def _has_torch(process: psutil.Process) -> bool:
    return b"libtorch_python" in Path(f"/proc/{process.pid}/maps").read_bytes()


def _script_of(process: psutil.Process) -> Path | None:
    word = next((word for word in process.cmdline()[1:] if not word.startswith("-")), "")
    return Path(process.cwd(), word) if word.endswith(".py") else None


def _trains(script: Path | None) -> bool:
    return script is not None and script.is_file() and bool(_TRAINING.search(script.read_bytes()))


def _has_lost_the_path(environment: dict[str, str]) -> bool:
    return BOOT_FOLDER not in environment.get("PYTHONPATH", "").split(os.pathsep)


def _why_not_probed(process: psutil.Process) -> str:
    environment, words = process.environ(), process.cmdline()
    options = words[1 : next((n for n, word in enumerate(words) if n and not word.startswith("-")), None)]
    if flag := next(filter(_IGNORES_THE_PATH.fullmatch, options), None):
        return f"It was started with {flag}, which shuts loaderdoctor out. Leave that option off."
    if PLAN_VARIABLE not in environment:
        return (
            f"Whatever started it dropped the environment. Pass PYTHONPATH and {PLAN_VARIABLE} on, "
            "or put loaderdoctor inside the wrapper, in front of python."
        )
    if _has_lost_the_path(environment):
        return (
            "Whatever started it replaced PYTHONPATH. Keep the old value there, in front: "
            'export PYTHONPATH="$PYTHONPATH:your/folder"'
        )
    return (
        "A sitecustomize.py of its own may come first on PYTHONPATH, or its Python is older than 3.9. "
        "Add your folders at the end of PYTHONPATH."
    )
