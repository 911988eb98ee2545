"""Programs that start the script somewhere else, where the probe and the guard cannot follow."""

import contextlib
import os
import re
import shlex
import shutil
from pathlib import Path

from loaderdoctor.errors import UsageError
from loaderdoctor.probe.protocol.folder import OUT_OF_REACH
from loaderdoctor.record.secrets import mask_arguments

_QUEUES = ("sbatch", "qsub", "bsub", "condor_submit")
_CONTAINERS = ("docker", "podman", "nerdctl", "docker-compose")
_REMOTE = ("ssh", "kubectl", "sky", "modal", "runai")
_RAY_REMOTE = ("job", "submit", "exec")
_PREFIXES = ("env", "sudo", "nohup", "time", "timeout", "nice", "taskset", "numactl", "stdbuf", "exec")
_TRAINS = re.compile(r"python[\d.]*|torchrun|accelerate|deepspeed|bash|sh|.*\.(py|sh)")
_HANDS_OVER = re.compile(r"(?:\w+=\$\(|sudo |exec )?(?:\S*/)?(sbatch|qsub|bsub|(?:docker|podman)(?= run ))\s")
# Shell patterns of their arguments. A script may also use these programs for a database, or to copy files.
_STARTS_TRAINING = {
    **dict.fromkeys(
        _CONTAINERS, r"*\ run\ *python*|*\ run\ *torchrun*|*\ run\ *.py\ *|*\ run\ *.sh\ *|*\ exec\ *python*"
    ),
    **dict.fromkeys(("ssh", "kubectl"), r"*[\ /]python\ *|*[\ /]python3*\ *.py\ *|*[\ /]torchrun\ *"),
    "ray": r"\ job\ submit\ *|\ submit\ *|\ exec\ *",
}
_WRAPPER_BYTES = 1 << 16


def refuse_if_out_of_reach(argv: list[str]) -> None:
    names = [os.path.basename(word) for word in argv]
    script_at = next((n for n, name in enumerate(names) if _TRAINS.fullmatch(name)), len(argv))
    for place, name in enumerate(names[: script_at if names[0] in _PREFIXES else 1]):
        is_ray_job = name == "ray" and any(word in _RAY_REMOTE for word in argv[place + 1 : place + 2])
        if is_ray_job or name in (*_QUEUES, *_CONTAINERS, *_REMOTE):
            right_way = _right_way_round(name, mask_arguments(argv), script_at)
            raise UsageError(f"{_cannot_follow(name)} Nothing was started. {right_way}")


def refuse_wrapper_that_hands_over(argv: list[str]) -> None:
    """Only for a line that is sure to run. A job script may queue itself, and then train."""
    text = _with_wrappers(argv).replace("\\\n", " ")
    if "SLURM_JOB_ID" in text:
        return
    for line in text.splitlines()[1:]:
        found = _HANDS_OVER.match(line)
        if found and (found[1] in _QUEUES or any(map(_TRAINS.fullmatch, line.split()))):
            right_way = _right_way_round(found[1], [found[1], "run", "..."], 3)
            raise UsageError(
                f"The wrapper calls {found[1]}. {_cannot_follow(found[1])} Nothing was started. {right_way}"
            )


def _cannot_follow(name: str) -> str:
    where = "in a container" if name in _CONTAINERS else "on another machine"
    where = "later, as a job" if name in _QUEUES else where
    return f"{name} starts the script {where}, where loaderdoctor can neither watch it nor guard your files."


def _right_way_round(name: str, argv: list[str], script_at: int) -> str:
    if name in _QUEUES:
        return (
            f"Put loaderdoctor inside the job script, and hand that to {name}:\n"
            "  loaderdoctor sweep -- python train.py"
        )
    inner = argv[script_at:] or ["python", "train.py"]
    command = shlex.join([*argv[:script_at], "loaderdoctor", "sweep", "--", *inner])
    return f"Install loaderdoctor there, and put it inside:\n  {command}"


def starts_tasks_outside(words: list[str]) -> bool:
    """Slurm's own daemon starts srun's tasks, so they are no children of the trial."""
    return re.search(r"^[^#\n]*(?<![\w.-])srun\s", _with_wrappers(words), re.MULTILINE) is not None


def starts_a_shell_outside(words: list[str]) -> bool:
    """A Python that srun starts confines itself. Any other program would run unguarded."""
    calls = re.findall(
        r"^[^#\n]*(?<![\w.-])srun\s(.*)", _with_wrappers(words).replace("\\\n", " "), re.MULTILINE
    )
    for call in calls:
        names = [os.path.basename(word.strip("'\"")) for word in call.split()]
        first = next((name for name in names if _TRAINS.fullmatch(name)), None)
        if first and first.endswith("sh"):
            return True
    return False


def _with_wrappers(words: list[str]) -> str:
    """The command on one line, and then the text of the shell scripts in it."""
    text = " ".join(" ".join(words).splitlines())
    for word in (word for word in words if word.endswith((".sh", ".slurm", ".sbatch"))):
        with contextlib.suppress(OSError), open(word, errors="replace") as wrapper:
            text += "\n" + wrapper.read(_WRAPPER_BYTES)
    return text


def write_barriers(folder: str) -> None:
    """For a trial's PATH, so that a wrapper cannot start real training where nothing would watch it."""
    found = {name: real for name in (*_QUEUES, *_STARTS_TRAINING) if (real := shutil.which(name))}
    for name, real in found.items():
        example = [name, "run", "..."] if name in _CONTAINERS else [name, "..."]
        message = f"{OUT_OF_REACH} {_cannot_follow(name)} {_right_way_round(name, example, len(example))}"
        lines = ["#!/bin/sh", f"echo {shlex.quote(' '.join(message.split()))} >&2", "exit 1"]
        if trains := _STARTS_TRAINING.get(name):
            lines.insert(1, f'case " $* " in {trains}) ;; *) exec {shlex.quote(real)} "$@" ;; esac')
        _write_program(Path(folder, name), lines)


def write_lenient_mkdir(folder: str, placeholders: list[str]) -> None:
    """For a trial's PATH. To a wrapper's `mkdir logs`, a placeholder must not be in the way."""
    if placeholders and (real := shutil.which("mkdir")):
        call, paths = f"exec {shlex.quote(real)}", "|".join(map(shlex.quote, placeholders))
        forgive = f'for word; do case "$(realpath -qm -- "$word")" in {paths}) {call} -p "$@" ;; esac; done'
        _write_program(Path(folder, "mkdir"), ["#!/bin/sh", forgive, f'{call} "$@"'])


def _write_program(path: Path, lines: list[str]) -> None:
    path.write_text("\n".join(lines) + "\n")
    path.chmod(0o700)
