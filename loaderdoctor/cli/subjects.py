"""Which scripts a check covers, and what each is held against. All of it is read before anything runs."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loaderdoctor.config.budgets import Budgets, NamedScript, nearest
from loaderdoctor.config.options import Config
from loaderdoctor.errors import UsageError
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.own_files import RESULT_FILE
from loaderdoctor.record.result import Result
from loaderdoctor.record.secrets.results import mask_result
from loaderdoctor.record.store import load_result
from loaderdoctor.rules import check_ids
from loaderdoctor.system.command import Command, parse_command


@dataclass(frozen=True)
class Subject:
    name: str
    command: Command
    budgets: Budgets
    loader: str | None
    baseline: Path | None
    stored: Result | None


def load_comparable(path: Path) -> Result:
    result = load_result(path)
    mask_result(result)  # an earlier release masked less
    if result.kind in ("monitor", "attach"):
        raise UsageError(
            f"{path} is from {result.kind}, and holds no figures to compare. Use `profile` or `check`."
        )
    return result


def load_measured(path: Path) -> Result:
    result = load_comparable(path)
    if Model.of(result) is None:
        raise UsageError(f"{path} holds no measurement: its run failed or was interrupted. Measure it again.")
    return result


def subjects(words: list[str], config: Config, flags: dict[str, Any]) -> list[Subject]:
    if flags["against"] is not None and (flags["baseline"] or flags["update_baseline"]):
        raise UsageError("--against measures a commit, and needs no baseline. Give one or the other.")
    chosen = _chosen(words, config.scripts)
    if len(chosen) > 1 and config.baseline and flags["against"] is None:
        raise UsageError(
            "Several scripts cannot share one baseline. Give each its own in the config, or name one."
        )
    return [_subject(name, script, config, flags) for name, script in chosen]


def _chosen(words: list[str], scripts: dict[str, NamedScript]) -> list[tuple[str | None, NamedScript]]:
    if not words and scripts:
        return list(scripts.items())
    if not words:
        raise UsageError("Name a script to check, or list some in the config under [scripts.NAME].")
    if len(words) == 1 and scripts and not os.path.isfile(words[0]) and not words[0].endswith(".py"):
        if words[0] not in scripts:
            raise UsageError(
                f"The config names no script {words[0]!r}. The nearest is {nearest(words[0], scripts)}."
            )
        return [(words[0], scripts[words[0]])]
    spelt = [os.path.normpath(word) for word in words]
    same = [item for item in scripts.items() if list(map(os.path.normpath, item[1].command)) == spelt]
    return [same[0]] if same else [(None, NamedScript(command=words))]


def _subject(name: str | None, script: NamedScript, config: Config, flags: dict[str, Any]) -> Subject:
    command, budgets = parse_command(script.command, config.python), script.over(config.budgets)
    check_ids([*budgets.fail_on, *budgets.accept])
    named = None if flags["against"] is not None else flags["baseline"] or script.baseline or config.baseline
    path, stored = Path(named).expanduser() if named else None, None
    if path and path.is_dir():
        path /= RESULT_FILE
    if flags["update_baseline"]:
        _check_replaceable(path, name or command.name)
    elif path and not path.exists():
        raise UsageError(f"There is no baseline {path}. Check its path, or make it: add --update-baseline.")
    elif path:
        stored = load_measured(path)
    return Subject(
        name or command.name,
        command,
        budgets,
        flags["loader"] or script.loader or config.loader,
        path,
        stored,
    )


def _check_replaceable(path: Path | None, name: str) -> None:
    if path is None:
        raise UsageError(
            f"--update-baseline needs a file for {name}. Add --baseline FILE, or set baseline in the config."
        )
    try:
        if path.exists():
            load_result(path)
    except UsageError as error:
        raise UsageError(f"{error} It was left alone: remove it, or name another file.") from None
