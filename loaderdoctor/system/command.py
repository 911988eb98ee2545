"""The user's command: a script, a module or a launcher, with its arguments."""

import hashlib
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from loaderdoctor.errors import UsageError
from loaderdoctor.record.secrets import mask_arguments, remember_command
from loaderdoctor.system import launchers


@dataclass(frozen=True)
class Command:
    typed: list[str]  # all that followed loaderdoctor's own options
    argv: list[str]
    name: str

    @property
    def shown(self) -> list[str]:
        return mask_arguments(self.typed)

    def digest(self) -> str:
        """Changes with the arguments, and with the text of any script among them."""
        digest = hashlib.sha256(repr(self.shown).encode(errors="replace"))
        for word in self.typed:
            if word.endswith(".py") and os.path.isfile(word) and os.access(word, os.R_OK):
                digest.update(Path(word).read_bytes())
        return digest.hexdigest()[:16]


def parse_command(typed: list[str], python: str | None, for_trials: bool = True) -> Command:
    remember_command(typed)
    if not typed or typed in (["-m"], ["--"]):
        raise UsageError("Name what to run: script.py, -m package.module, or -- and a launcher command.")
    if typed[0] == "--" and not _is_plain_script(typed[1]):
        if for_trials:
            launchers.refuse_if_out_of_reach(typed[1:])
            launchers.refuse_wrapper_that_hands_over(typed[1:])
        return _launcher(typed, python)
    words = typed[1:] if typed[0] == "--" else typed
    if words[0] == "-m":
        return Command(typed, [_interpreter(python), *words], words[1])
    _check_script(words[0])
    return Command(typed, [_interpreter(python), *words], Path(words[0]).stem)


def _is_plain_script(word: str) -> bool:
    return word.endswith((".py", ".ipynb")) and shutil.which(word) is None


def _launcher(typed: list[str], python: str | None) -> Command:
    if python is not None:
        raise UsageError("--python has no effect on a launcher command. Name the launcher by its full path.")
    if shutil.which(typed[1]) is None:
        raise UsageError(f"There is no program {typed[1]!r} on PATH. Check its name, or give its full path.")
    script = next((word for word in typed[1:] if word.endswith(".py")), typed[1])
    return Command(typed, typed[1:], Path(script).stem)


def _check_script(script: str) -> None:
    if script.endswith(".ipynb"):
        raise UsageError(
            f"{script} is a notebook. Convert it with `jupyter nbconvert --to script {script}`, "
            "and sweep the .py file that this writes."
        )
    if not os.path.exists(script):
        launcher = shutil.which(script) or re.fullmatch(r"python[\d.]*|torchrun|accelerate", script)
        hint = f"To use a launcher, put -- before it: -- {script} ..." if launcher else "Check its path."
        raise UsageError(f"There is no script {script!r} in {os.getcwd()}. {hint}")
    if os.path.isdir(script) and not os.path.exists(os.path.join(script, "__main__.py")):
        raise UsageError(f"{script} is a folder. Name the training script in it.")
    if script.endswith(".sh"):
        raise UsageError(f"{script} is a shell script. Run it as a launcher: -- bash {script}")


def _interpreter(python: str | None) -> str:
    if python is None:
        return sys.executable
    found = shutil.which(os.path.expanduser(python))
    if found is None:
        raise UsageError(f"--python {python} is not a program. Give a path such as .venv/bin/python.")
    return os.path.abspath(found)
