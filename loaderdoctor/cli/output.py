"""How a command that has a result ends: reports on disk, the answer on screen, the next command to type."""

import shlex
import sys
from typing import Literal

from rich.console import Console

from loaderdoctor.config.options import Config
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.own_files import RESULT_FILE
from loaderdoctor.record.result import Result
from loaderdoctor.record.secrets import put_back
from loaderdoctor.record.store import ResultFolder, result_json
from loaderdoctor.report.brief import brief_json
from loaderdoctor.report.files import write_reports
from loaderdoctor.report.terminal import new_console, say_code, show_result

Form = Literal["text", "json", "brief"]  # of what goes to stdout


def form_of(json: bool, brief: bool = False) -> Form:
    return "brief" if brief else "json" if json else "text"


def present(
    result: Result,
    folder: ResultFolder,
    form: Form,
    config: Config | None = None,
    verbose: bool = False,
    remark: str = "",
) -> None:
    write_reports(result, folder)
    console = new_console(stderr=form != "text")
    show_result(console, result, verbose)
    say_code(console, f"\n{remark}Report: {folder.path / 'report.html'}", style="")
    config = config or Config()
    shared = [*(["--python", config.python] if config.python else []), *result.command]
    loader = result.tuned_loader
    if (advice := result.recommendation) and (advice.cured_script is None or advice.cured_script.files):
        words = ["loaderdoctor", "run", "--with", str(folder.path / RESULT_FILE), *shared]
        _offer(console, "Or, unedited", words)
    elif (
        result.kind == "profile"
        and result.verdict == "input-bound"
        and loader
        and not loader.not_swept_because
        and (result.others or ((model := Model.of(result)) and model.waits))
    ):
        words = ["loaderdoctor", "sweep", *shared_flags(result, config), *result.command]
        _offer(console, "Find and measure a fix", words)
    print_for_programs(result, folder, form)


def print_for_programs(result: Result, folder: ResultFolder, form: Form) -> None:
    if form != "text":
        sys.stdout.write(brief_json(result, folder.path) if form == "brief" else result_json(result))


def _offer(console: Console, purpose: str, words: list[str]) -> None:
    command = shlex.join(words)
    say_code(console, f"{purpose}{put_back(command)}: {command}", style="")


def shared_flags(result: Result, config: Config) -> list[str]:
    """The script may not run, or not be measured alike, without them."""
    guard, words = result.guard, []
    for name in ("python", "loader", "epochs", "skip_steps"):
        if value := getattr(config, name):
            words += [f"--{name.replace('_', '-')}", str(value)]
    words += ["--step", f"{config.step * 1000:g}ms"] if config.step else []
    words += ["--no-cures"] * (not config.cures)
    words += ["--no-helpers"] * (not config.helpers)
    if guard is not None and guard.level == "off":
        return [*words, "--no-guard"]
    words += ["--partial-guard"] if config.partial_guard else []
    words += [word for host in (guard.allowed_hosts if guard else []) for word in ("--allow-network", host)]
    return words + [word for path in (guard.allowed if guard else []) for word in ("--allow-write", path)]
