"""What `sweep`, `profile` and `demo` share: from options to a saved result and an exit code."""

import datetime
import signal
from pathlib import Path
from typing import Any, Literal

import typer
from rich.console import Console

from loaderdoctor import workflow
from loaderdoctor.cli.output import present
from loaderdoctor.config import Config, load_config
from loaderdoctor.errors import EXIT_INTERRUPTED, EXIT_SCRIPT_FAILED, UsageError
from loaderdoctor.report.progress import ConsoleProgress
from loaderdoctor.result import Result
from loaderdoctor.run.command import Command, parse_command
from loaderdoctor.run.machine import describe_machine
from loaderdoctor.run.runner import ScriptRunner
from loaderdoctor.store import RESULT_FILE, ResultFolder, load_result
from loaderdoctor.workflow.job import Job

Kind = Literal["sweep", "profile"]
_DEFAULT_PARENT = Path("reports")
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def measure(kind: Kind, words: list[str], flags: dict[str, Any]) -> None:
    config = _config(flags)
    command = parse_command(words, config.python)
    if flags.get("resume"):
        folder, result = _resumed(command, config)
    else:
        folder, result = _folder(config, command.name), _new_result(kind, command)
    _carry_out(result, command, config, folder, flags["json"])


def measure_example(example: Path, flags: dict[str, Any]) -> None:
    """A copy goes beside the result, where the reader can open it and try the fix."""
    config = Config.model_validate({k: v for k, v in _config(flags).model_dump().items() if k in flags})
    parse_command([str(example)], config.python)
    folder = _folder(config, "demo")
    folder.write(example.name, example.read_text())
    command = parse_command([str(folder.path / example.name)], config.python)
    _carry_out(_new_result("sweep", command), command, config, folder, flags["json"])


def _config(flags: dict[str, Any]) -> Config:
    given = {name: value for name, value in flags.items() if name in Config.model_fields}
    given["allow_write"] = list(given.get("allow_write") or []) or None
    given["exhaustive"] = given.get("exhaustive") or None
    given["guard"] = False if flags.get("no_guard") else None
    return load_config(Path(flags["config"]) if flags.get("config") else None, given, Path())


def _folder(config: Config, name: str) -> ResultFolder:
    return (
        ResultFolder.claim(Path(config.out).expanduser())
        if config.out
        else ResultFolder.new(_DEFAULT_PARENT, name)
    )


def _new_result(kind: Kind, command: Command) -> Result:
    return Result(
        kind=kind,
        verdict="inconclusive",
        command=command.shown,
        command_digest=command.digest(),
        created=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        machine=describe_machine(),
    )


def _resumed(command: Command, config: Config) -> tuple[ResultFolder, Result]:
    path = Path(config.out).expanduser() if config.out else _latest_result(command)
    result, machine = load_result(path / RESULT_FILE), describe_machine()
    if result.command_digest != command.digest():
        raise UsageError(
            f"{path} is from another command, or the script has changed since. Sweep without --resume."
        )
    compared = ("cpus_installed", "cpu_quota", "usable_cpus", "gpus", "variables")
    if changed := [name for name in compared if getattr(machine, name) != getattr(result.machine, name)]:
        raise UsageError(f"This machine differs from that of {path} in {changed[0]}. Sweep without --resume.")
    result.kind, result.finished = "sweep", False
    return ResultFolder.claim(path), result


def _latest_result(command: Command) -> Path:
    for file in sorted(_DEFAULT_PARENT.glob(f"*/{RESULT_FILE}"), key=lambda file: -file.stat().st_mtime):
        try:
            if load_result(file).command == command.shown:
                return file.parent
        except UsageError:
            continue
    raise UsageError(
        f"{_DEFAULT_PARENT}/ holds no sweep of this command to resume. Name its folder with --out."
    )


def _interrupt(*_: object) -> None:
    _handle_signals(signal.SIG_IGN)  # a second Ctrl-C must not cut the saving short
    raise KeyboardInterrupt


def _handle_signals(handler: Any) -> None:
    for number in _STOP_SIGNALS:
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)


def _carry_out(result: Result, command: Command, config: Config, folder: ResultFolder, as_json: bool) -> None:
    progress = ConsoleProgress(Console(stderr=True, highlight=False))
    job = Job(result, config, ScriptRunner(command, config, stdin=0), progress, folder.save)
    try:
        _handle_signals(_interrupt)
        job.save()
        workflow.carry_out(job)
        _handle_signals(signal.SIG_IGN)
    except KeyboardInterrupt:
        job.save()
    finally:
        progress.close()
    present(result, folder, as_json, config.python)
    if not result.finished or result.failure:
        raise typer.Exit(EXIT_SCRIPT_FAILED if result.finished else EXIT_INTERRUPTED)
