"""A real run with the recommended settings."""

import os
import signal
import sys
from typing import NoReturn

from loaderdoctor.errors import UsageError
from loaderdoctor.probe.protocol.plan import APPLY, Plan
from loaderdoctor.record.result import Result
from loaderdoctor.system.command import Command
from loaderdoctor.system.environment import probed_environment


def become_script(command: Command, result: Result) -> NoReturn:
    """Replaces this process, so that output, signals and the exit status are the script's own."""
    environment = dict(os.environ)
    if result.recommendation is not None:
        loader = result.tuned_loader
        if loader is None:
            raise UsageError("This result does not say which loader was tuned. Sweep the script again.")
        settings = dict(result.recommendation.settings)
        if settings.pop("cpu_affinity", None) and hasattr(os, "sched_getaffinity"):
            settings["cpu_affinity"] = sorted(os.sched_getaffinity(0))  # this job may have other CPUs
        others = result.recommendation.loaders or None
        plan = Plan(APPLY, settings, loader=loader.key if settings or not others else None, others=others)
        environment = probed_environment(plan)
    sys.stdout.flush()
    sys.stderr.flush()
    for name in ("SIGPIPE", "SIGXFSZ"):  # Python ignores them, and a launcher would inherit that
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_DFL)
    try:
        os.execvpe(command.argv[0], command.argv, environment)
    except OSError as error:
        raise UsageError(f"Cannot start {command.argv[0]}: {error.strerror}. Check that it runs.") from None
