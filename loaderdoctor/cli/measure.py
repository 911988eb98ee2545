"""What `sweep`, `profile` and `demo` share: from options to a saved result and an exit code."""

from pathlib import Path
from typing import Any

import typer

from loaderdoctor import workflow
from loaderdoctor.cli.output import present
from loaderdoctor.cli.preparation import (
    DEFAULT_PARENT,
    Kind,
    interruptible,
    new_result,
    out_folder,
    read_config,
)
from loaderdoctor.config import Config
from loaderdoctor.errors import EXIT_INTERRUPTED, EXIT_SCRIPT_FAILED, UsageError
from loaderdoctor.report.progress import ConsoleProgress
from loaderdoctor.report.terminal import new_console
from loaderdoctor.result import Result
from loaderdoctor.run.command import Command, parse_command
from loaderdoctor.run.excerpts import add_excerpts
from loaderdoctor.run.machine import describe_machine
from loaderdoctor.run.runner import ScriptRunner
from loaderdoctor.run.streams import ReplayedInput
from loaderdoctor.store import PATCH_FILE, RESULT_FILE, ResultFolder, load_result
from loaderdoctor.workflow.job import Job


def measure(kind: Kind, words: list[str], flags: dict[str, Any]) -> None:
    config = read_config(flags)
    command = parse_command(words, config.python)
    if flags.get("resume"):
        folder, result = _resumed(command, config)
    else:
        folder, result = out_folder(config, command.name), new_result(kind, command)
    _carry_out(result, command, config, folder, flags)


def measure_example(example: Path, flags: dict[str, Any]) -> None:
    """A copy goes beside the result, where the reader can open it and try the fix."""
    config = Config.model_validate({k: v for k, v in read_config(flags).model_dump().items() if k in flags})
    parse_command([str(example)], config.python)
    folder = out_folder(config, "demo")
    folder.write(example.name, example.read_text())
    command = parse_command([str(folder.path / example.name)], config.python)
    _carry_out(new_result("sweep", command), command, config, folder, flags)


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
    for file in sorted(DEFAULT_PARENT.glob(f"*/{RESULT_FILE}"), key=lambda file: -file.stat().st_mtime):
        try:
            if load_result(file).command == command.shown:
                return file.parent
        except UsageError:
            continue
    raise UsageError(
        f"{DEFAULT_PARENT}/ holds no sweep of this command to resume. Name its folder with --out."
    )


def _carry_out(
    result: Result, command: Command, config: Config, folder: ResultFolder, flags: dict[str, Any]
) -> None:
    progress = ConsoleProgress(new_console(stderr=True))
    job = Job(result, config, ScriptRunner(command, config, ReplayedInput(0)), progress, folder.save)
    try:
        with interruptible():
            job.save()
            workflow.carry_out(job)
    except KeyboardInterrupt:
        job.save()
    finally:
        progress.close()
    add_excerpts(result, command.typed)
    _write_patch(result, command, config, folder)
    folder.save(result)
    present(result, folder, flags["json"], config.python, flags["verbose"])
    if not result.finished or result.failure:
        raise typer.Exit(EXIT_SCRIPT_FAILED if result.finished else EXIT_INTERRUPTED)


def _write_patch(result: Result, command: Command, config: Config, folder: ResultFolder) -> None:
    patch = None
    if result.recommendation:
        from loaderdoctor.patch import make_patch

        patch = make_patch(result, command.typed, config.python or "python")
        result.recommendation.patch_file = str(folder.path / PATCH_FILE) if patch else None
    folder.write(PATCH_FILE, patch)
