"""The environment that carries a plan into the user's Python."""

import compileall
import importlib.util
import os
import sys
import tempfile

from loaderdoctor.probe.protocol import trackers
from loaderdoctor.probe.protocol.folder import BARRIERS_FOLDER, TEMPORARY_FOLDER, door_to
from loaderdoctor.probe.protocol.marks import BOOT_FOLDER, PROBE_FOLDER
from loaderdoctor.probe.protocol.plan import AUDIT, FIRST_SEED, PLAN_VARIABLE, Plan
from loaderdoctor.system import launchers
from loaderdoctor.system.guard import staged
from loaderdoctor.system.guard.cache_folders import inductor_cache
from loaderdoctor.system.guard.writable import Guard

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def compile_probe() -> None:
    """Trials write no bytecode, and each of their processes would compile the probe anew."""
    if not sys.dont_write_bytecode and os.access(PROBE_FOLDER, os.W_OK):
        compileall.compile_dir(PROBE_FOLDER, quiet=2)


def complete(plan: Plan) -> Plan:
    spec = importlib.util.find_spec("threadpoolctl")
    return plan._replace(threadpoolctl=str(spec and spec.origin))


def probed_environment(plan: Plan) -> dict[str, str]:
    environment = dict(os.environ)
    for name, value in plan.settings.get("env", {}).items():
        if value is None:
            environment.pop(name, None)
        else:
            environment[name] = value
    environment[PLAN_VARIABLE] = complete(plan).encode()
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [BOOT_FOLDER, environment.get("PYTHONPATH")]))
    return environment


def trial_environment(plan: Plan, guard: Guard) -> dict[str, str]:
    folder = door_to(plan.folder) if plan.overlays else plan.folder  # as the script reaches it
    environment = {**probed_environment(plan), **trackers.VARIABLES, **_QUIET}
    environment["TMPDIR"] = tempfile.gettempdir()
    if not guard.lets_trials_use(tempfile.gettempdir()):
        mirrors = "TMPDIR" in os.environ and plan.writable is not None
        temporary = os.path.join(plan.folder, TEMPORARY_FOLDER)
        # Inductor builds its headers in TMPDIR whatever its variable says, so that name must be writable.
        headers = os.path.join(temporary, os.path.basename(inductor_cache()))
        if moved := guard.compiler_folders.get("TORCHINDUCTOR_CACHE_DIR"):
            os.symlink(moved, headers)
        else:
            os.mkdir(headers)
        staged.show_in(temporary, mirrors)
        environment["TMPDIR"] = os.path.join(folder, TEMPORARY_FOLDER)
    programs = os.path.join(plan.folder, BARRIERS_FOLDER)
    launchers.write_barriers(programs)
    launchers.write_lenient_mkdir(programs, plan.placeholders or [])
    if os.listdir(programs):
        environment["PATH"] = os.pathsep.join([os.path.join(folder, BARRIERS_FOLDER), *os.get_exec_path()])
    environment.pop("MLFLOW_RUN_ID", None)
    environment["RAY_TMPDIR"] = folder  # in the usual one, Ray would find and join a running cluster
    environment.setdefault("TORCHINDUCTOR_CACHE_DIR", inductor_cache())  # or it would follow TMPDIR
    if plan.mode == AUDIT or plan.seed:  # or a set of strings would have another order in each run
        environment.setdefault("PYTHONHASHSEED", str(FIRST_SEED))
    environment.update(guard.compiler_folders)
    if guard.level != "off":
        environment["HF_HUB_DISABLE_XET"] = "1"  # a compiled client, whose requests could not be read
    environment["GIT_OPTIONAL_LOCKS"] = "0"  # a script's `git status` would rewrite the index
    environment["PYTHONDONTWRITEBYTECODE"] = "1"  # no __pycache__ beside the user's modules
    return environment
