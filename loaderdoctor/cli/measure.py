"""What `sweep`, `profile`, `verify` and `demo` share: from options to a saved result and an exit code."""

import contextlib
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from loaderdoctor import session
from loaderdoctor.cli.output import Form, form_of, present, print_for_programs, shared_flags
from loaderdoctor.cli.preparation import DEFAULT_PARENT, interruptible, out_folder, read_config
from loaderdoctor.config.options import Config
from loaderdoctor.errors import EXIT_INTERRUPTED, UsageError
from loaderdoctor.job import Job
from loaderdoctor.record import own_files
from loaderdoctor.record.own_files import PATCH_FILE, RESULT_AND_REPORTS, RESULT_FILE
from loaderdoctor.record.result import Result
from loaderdoctor.record.secrets import are_the_same_command
from loaderdoctor.record.store import ResultFolder, load_result, would_replace
from loaderdoctor.report.files import write_reports
from loaderdoctor.report.progress import ConsoleProgress
from loaderdoctor.report.terminal import new_console, say_code
from loaderdoctor.session import Kind, describe_fault, new_result
from loaderdoctor.system.command import Command, parse_command
from loaderdoctor.system.excerpts import add_excerpts
from loaderdoctor.system.machine import describe_machine
from loaderdoctor.system.runner import ScriptRunner
from loaderdoctor.system.streams import ReplayedInput

Work = Callable[[Job], bytes | None]  # gives the patch
_FILES = {"profile": RESULT_AND_REPORTS, "sweep": (*RESULT_AND_REPORTS, PATCH_FILE)}


def measure(kind: Kind, words: list[str], flags: dict[str, Any]) -> None:
    config = read_config(flags)
    command = parse_command(words, config.python)
    if flags.get("resume"):
        folder, result = _resumed(command, config)
    else:
        folder, result = out_folder(config, command.name, _FILES[kind]), new_result(kind, command)
    carry_out(result, command, config, folder, flags)


def measure_example(example: Path, flags: dict[str, Any]) -> None:
    """A copy goes beside the result, where the reader can open it and try the fix."""
    config = read_config(flags, only=flags)
    parse_command([str(example)], config.python)
    folder = out_folder(config, "demo", _FILES["sweep"])
    copy, text = folder.path / example.name, example.read_bytes()
    if not os.path.lexists(copy):
        folder.write(copy.name, text)
    elif own_files.head(copy) != text:  # an edited copy is the reader's own work
        raise would_replace(folder.path, [copy.name])
    command = parse_command([str(copy)], config.python)
    carry_out(new_result("sweep", command), command, config, folder, flags)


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
    result.notes, result.own_fault = [note for note in result.notes if note != result.own_fault], None
    return ResultFolder.claim(path, _FILES["sweep"]), result


def _latest_result(command: Command) -> Path:
    for file in sorted(DEFAULT_PARENT.glob(f"*/{RESULT_FILE}"), key=lambda file: -file.stat().st_mtime):
        try:
            if are_the_same_command(load_result(file).command, command.typed):
                return file.parent
        except UsageError:
            continue
    raise UsageError(
        f"{DEFAULT_PARENT}/ holds no sweep of this command to resume. Name its folder with --out."
    )


def carry_out(
    result: Result,
    command: Command,
    config: Config,
    folder: ResultFolder,
    flags: dict[str, Any],
    work: Work = session.carry_out,
) -> None:
    form = form_of(flags["json"], flags.get("brief", False))
    progress = ConsoleProgress(new_console(stderr=True))
    runner = ScriptRunner(command, config, ReplayedInput(0))
    job = Job(result, config, runner, progress, folder.save, typed=command.typed)
    try:
        patch = _run(job, progress, work)
        add_excerpts(result)
        _name_the_files(result, folder, config, has_patch=patch is not None)
    except UsageError:
        raise
    except Exception as fault:
        _keep_what_was_measured(job, describe_fault(fault), folder, form)
        raise
    folder.save(result)
    folder.write(PATCH_FILE, patch)
    present(result, folder, form, config, flags["verbose"])
    if not result.finished:
        raise typer.Exit(EXIT_INTERRUPTED)
    if result.failure:
        raise typer.Exit(result.failure.exit_code)


def _run(job: Job, progress: ConsoleProgress, work: Work) -> bytes | None:
    try:
        with interruptible():
            job.save()
            return work(job)
    except KeyboardInterrupt:
        job.result.recommendation = None  # its patch is only handed over at the end
        job.save()
        return None
    finally:
        progress.close()


def _keep_what_was_measured(job: Job, note: str, folder: ResultFolder, form: Form) -> None:
    job.result.finished, job.result.own_fault = False, note
    job.note(note)
    # The same fault may strike again here. The first is the one to report.
    with contextlib.suppress(Exception):
        folder.save(job.result)
        with contextlib.suppress(Exception):
            job.save()
            write_reports(job.result, folder)
        say_code(new_console(stderr=True), f"What was measured is in {folder.path}", style="")
        print_for_programs(job.result, folder, form)


def _name_the_files(result: Result, folder: ResultFolder, config: Config, has_patch: bool) -> None:
    if result.recommendation and has_patch:
        result.recommendation.patch_file = str(folder.path / PATCH_FILE)
    if result.unconfirmed:
        budget = f"{max(120, 3 * config.budget):.0f}"
        words = ["--resume", "--budget", budget, "--out", str(folder.path), *shared_flags(result, config)]
        result.unconfirmed.resume_command = shlex.join(["loaderdoctor", "sweep", *words, *result.command])
