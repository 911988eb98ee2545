"""A real run with the recommended settings and cures."""

import hashlib
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from loaderdoctor.errors import UsageError
from loaderdoctor.probe.protocol.plan import APPLY, CuredFile, Plan
from loaderdoctor.record.cures import CuredScript
from loaderdoctor.record.result import Result
from loaderdoctor.system.command import Command
from loaderdoctor.system.environment import probed_environment


def _cured_files(cured: CuredScript) -> list[CuredFile]:
    """The cures were proved for the files as they were."""
    if cured.files is None:
        raise UsageError(
            "This result does not hold the cures, as they hold a secret or are not UTF-8. Apply "
            "its fix.patch."
        )
    for one in cured.files:
        if not os.path.isfile(one.file):
            raise UsageError(
                f"The cures are for {one.file}, which is not here. Run this where the sweep ran."
            )
        if hashlib.sha256(Path(one.file).read_bytes()).hexdigest() != one.digest:
            raise UsageError(
                f"{one.file} has changed since the sweep, so its cures may no longer be right. If "
                "you applied "
                "fix.patch, run the script without loaderdoctor. Otherwise sweep it again."
            )
    return [
        CuredFile(path=os.path.realpath(one.file), digest=one.digest, edits=one.edits) for one in cured.files
    ]


def plan_for(result: Result | None) -> Plan | None:
    """None if there is nothing to apply."""
    if result is None or result.recommendation is None:
        return None
    loader = result.tuned_loader
    if loader is None:
        raise UsageError("This result does not say which loader was tuned. Sweep the script again.")
    settings = dict(result.recommendation.settings)
    if settings.pop("cpu_affinity", None) and hasattr(os, "sched_getaffinity"):
        settings["cpu_affinity"] = sorted(os.sched_getaffinity(0))  # this job may have other CPUs
    cured = result.recommendation.cured_script
    keys = cured.keys if cured else {}
    others = {keys.get(key, key): its for key, its in result.recommendation.loaders.items()} or None
    tuned = keys.get(loader.key, loader.key) if settings or not (others or cured) else None
    return Plan(APPLY, settings, loader=tuned, others=others, cured=_cured_files(cured) if cured else None)


def become_script(command: Command, plan: Plan | None, record: str = "") -> NoReturn:
    """Replaces this process, so that output, signals and the exit status are the script's own."""
    plan = (plan or Plan(APPLY, {}))._replace(record=record) if record else plan
    environment = probed_environment(plan) if plan else dict(os.environ)
    sys.stdout.flush()
    sys.stderr.flush()
    for name in ("SIGPIPE", "SIGXFSZ"):  # Python ignores them, and a launcher would inherit that
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_DFL)
    try:
        os.execvpe(command.argv[0], command.argv, environment)
    except OSError as error:
        raise UsageError(f"Cannot start {command.argv[0]}: {error.strerror}. Check that it runs.") from None
