"""What `check` and `compare` share: from options to the outputs for CI and an exit code."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from rich.console import Console

from loaderdoctor.cli.named_files import check_named_files, write_named_file
from loaderdoctor.cli.preparation import interruptible, out_folder, read_config
from loaderdoctor.cli.subjects import Subject, load_comparable, load_measured, subjects
from loaderdoctor.config.options import Config
from loaderdoctor.errors import EXIT_INTERRUPTED, EXIT_OWN_FAULT, EXIT_REGRESSION, UsageError
from loaderdoctor.gate import verdict
from loaderdoctor.gate.rounds import Gate, Side
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.checks import Check, Item
from loaderdoctor.record.own_files import CHECK_FILE, CHECK_FILES, JUNIT_FILE, RESULT_AND_REPORTS, RESULT_FILE
from loaderdoctor.record.result import Result
from loaderdoctor.record.store import ResultFolder, result_json
from loaderdoctor.report import ci
from loaderdoctor.report.files import write_reports
from loaderdoctor.report.progress import ConsoleProgress
from loaderdoctor.report.terminal import new_console, say_code
from loaderdoctor.rules import check_ids
from loaderdoctor.session import describe_fault, new_result
from loaderdoctor.system.checkout import Checkout, checked_out, find_commit
from loaderdoctor.system.excerpts import add_excerpts
from loaderdoctor.system.runner import ScriptRunner
from loaderdoctor.system.streams import ReplayedInput


def check_scripts(words: list[str], flags: dict[str, Any]) -> None:
    config = read_config(flags)
    chosen = subjects(words, config, flags)
    check_named_files(flags)
    commit = None if flags["against"] is None else find_commit(flags["against"])
    folder, folders = _claim_folders(chosen, config)
    results = [new_result("profile", subject.command) for subject in chosen]
    try:
        _measure(chosen, results, commit, config, flags)
    except UsageError:
        raise
    except Exception as fault:
        said = describe_fault(fault)
        for subject, result in zip(chosen, results, strict=True):
            if not result.finished:
                item = Item(name=ci.OWN_FAULT, outcome="inconclusive", message=said)
                result.check = _check_of(subject.name, item, config)
        # The same fault may strike again here. The first is the one to report.
        with contextlib.suppress(Exception):
            _conclude(chosen, results, folders, folder, config, flags)
        raise
    for subject, result in zip(chosen, results, strict=True):
        if not result.finished:
            result.check = _not_measured(subject.name, result, config)
    _conclude(chosen, results, folders, folder, config, flags)
    if not all(result.finished for result in results):
        raise typer.Exit(EXIT_INTERRUPTED)
    failed = [result.failure.exit_code for result in results if result.failure]
    raise typer.Exit(max(failed) if failed else _exit_code(results, config))


def _claim_folders(chosen: list[Subject], config: Config) -> tuple[ResultFolder, list[ResultFolder]]:
    """The check's own folder, and that of each script."""
    if len(chosen) == 1:
        folder = out_folder(config, f"check-{chosen[0].name}", (*CHECK_FILES, *RESULT_AND_REPORTS))
        folders = [folder]
    else:
        folder = out_folder(config, "check", CHECK_FILES)
        folders = [ResultFolder.claim(folder.path / one.name) for one in chosen]
    for subject, place in zip(chosen, folders, strict=True):
        if (
            subject.stored
            and subject.baseline
            and subject.baseline.resolve() == (place.path / RESULT_FILE).resolve()
        ):
            raise UsageError(
                f"The result would replace the baseline {subject.baseline}. Give --out another folder."
            )
    return folder, folders


def _measure(
    chosen: list[Subject],
    results: list[Result],
    commit: tuple[Path, str] | None,
    config: Config,
    flags: dict[str, Any],
) -> None:
    progress, stdin, began = ConsoleProgress(new_console(stderr=True)), ReplayedInput(0), time.monotonic()
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        stack.callback(progress.close)
        stack.enter_context(interruptible())
        checkout = stack.enter_context(checked_out(*commit)) if commit else None
        for number, (subject, result) in enumerate(zip(chosen, results, strict=True)):
            gate = _gate(subject, config, result, progress, stdin, checkout, flags)
            if config.given_budget:
                gate.budget = (config.given_budget - time.monotonic() + began) / (len(chosen) - number)
            gate.run()


def _conclude(
    chosen: list[Subject],
    results: list[Result],
    folders: list[ResultFolder],
    folder: ResultFolder,
    config: Config,
    flags: dict[str, Any],
) -> None:
    for subject, result, place in zip(chosen, results, folders, strict=True):
        result.check = result.check or _not_measured(subject.name, result, config)
        add_excerpts(result)
        place.save(result)
    written = []
    for subject, result, place in zip(chosen, results, folders, strict=True):
        write_reports(result, place)
        if flags["update_baseline"] and subject.baseline and result.finished and not result.failure:
            write_named_file("baseline", subject.baseline, result_json(_as_baseline(result)))
            written.append(subject.baseline)
    _publish(results, config, flags, folder)
    for baseline in written:
        say_code(new_console(stderr=True), f"Wrote the baseline {baseline}", style="")


def _gate(
    subject: Subject,
    config: Config,
    result: Result,
    progress: ConsoleProgress,
    stdin: ReplayedInput,
    checkout: Checkout | None,
    flags: dict[str, Any],
) -> Gate:
    command, ref = subject.command, flags["against"]
    new = Side(
        subject.name, ScriptRunner(command, config, stdin, checkout and checkout.working_tree()), result
    )
    built = Gate(
        subject.name, config, subject.budgets, progress, new, stored=subject.stored, pick=subject.loader
    )
    built.makes_baseline, built.against = (
        flags["update_baseline"],
        str(subject.baseline) if subject.stored else "",
    )
    if checkout:
        runner = ScriptRunner(command, config, stdin, checkout)
        built.old = Side(f"{subject.name} at {ref}", runner, new_result("profile", command))
        built.against = (
            checkout.commit[:9] if checkout.commit.startswith(ref) else f"{ref} ({checkout.commit[:9]})"
        )
        result.notes += checkout.notes
    return built


def _not_measured(name: str, result: Result, config: Config) -> Check:
    item = Item(name="The script", outcome="inconclusive", message="The check was interrupted.")
    if result.failure and not result.failure.is_the_scripts:
        item.message = result.failure.message
    elif result.failure:
        item.outcome, item.message = (
            "regression",
            " ".join([result.failure.message, *result.failure.output.splitlines()[-1:]]),
        )
        item.location = next((finding.location for finding in result.findings if finding.location), None)
    return _check_of(name, item, config)


def _check_of(name: str, item: Item, config: Config) -> Check:
    return Check(
        name=name, threshold=config.threshold, runs=0, items=[item], outcome=verdict.worst([item.outcome])
    )


def _as_baseline(result: Result) -> Result:
    """Without what only a report needs, since this file is committed."""
    lean = result.model_copy(deep=True, update={"check": None})
    assert lean.baseline is not None
    for baseline in (lean.baseline, *(other.baseline for other in lean.others)):
        baseline.timeline = baseline.stacks = None
    return lean


def compare_results(old_path: Path, new_path: Path, flags: dict[str, Any]) -> None:
    config = read_config(flags)
    check_ids([*config.budgets.fail_on, *config.budgets.accept])
    check_named_files(flags)
    old, new = load_measured(old_path), load_comparable(new_path)
    if new.failure is None and Model.of(new) is None:
        load_measured(new_path)
    name = str(new_path)
    new.check = (
        _not_measured(name, new, config)
        if new.failure
        else verdict.judge(name, old, new, config.budgets, config.threshold)
    )
    if new.failure and new.failure.kind != "own-fault":  # a result with nothing measured never passes
        new.check.outcome = new.check.items[0].outcome = "regression"
    new.check.against = str(old_path)
    for item in new.check.items:
        item.needs_more_runs = False  # none can be added
    _publish([new], config, flags, None)
    is_our_fault = new.failure is not None and new.failure.kind == "own-fault"
    raise typer.Exit(EXIT_OWN_FAULT if is_our_fault else _exit_code([new], config))


def _exit_code(results: list[Result], config: Config) -> int:
    outcome = verdict.worst([result.check.outcome for result in results if result.check])
    return EXIT_REGRESSION if ci.fails(outcome, config.strict) else 0


def _publish(
    results: list[Result], config: Config, flags: dict[str, Any], folder: ResultFolder | None
) -> None:
    checks = [result.check for result in results if result.check]
    comment, junit = ci.markdown(checks, config.strict), ci.junit(checks, config.strict)
    if folder:
        folder.write(CHECK_FILE, comment)
        folder.write(JUNIT_FILE, junit)
    summary_trouble = _add_to_step_summary(comment)
    try:
        for flag, text in (("markdown", comment), ("junit", junit)):
            if flags[flag]:
                write_named_file(flag, Path(flags[flag]), text)
    finally:  # a file that cannot be written does not hide the answer
        console = new_console(stderr=flags["json"])
        with _on_github(console, checks, config.strict):
            ci.show(console, results, config.strict)
        if folder:
            say_code(console, f"Reports: {folder.path}", style="")
        say_code(console, summary_trouble, "yellow")
    if flags["json"]:
        several = [result.model_dump() for result in results]
        sys.stdout.write(result_json(results[0]) if len(results) == 1 else json.dumps(several) + "\n")


def _add_to_step_summary(comment: str) -> str:
    """Returns what went wrong, if anything."""
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(summary, "a", encoding="utf-8") as stream:
                stream.write(f"\n{comment}")
        except OSError as error:
            return f"Cannot add to GITHUB_STEP_SUMMARY: {error.strerror}."
    return ""


@contextlib.contextmanager
def _on_github(console: Console, checks: list[Check], strict: bool) -> Iterator[None]:
    """GitHub obeys commands in a job's output, so they are off while the script's own text is printed."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        yield
        return
    token = os.urandom(16).hex()
    print(f"::stop-commands::{token}", file=console.file)
    yield
    lines = ci.annotations(checks, strict, os.environ.get("GITHUB_WORKSPACE") or os.getcwd())
    print(f"::{token}::", *lines, sep="\n", file=console.file)
