"""`profile` and `sweep` for a loader in hand. They work on a copy of it, in another, guarded process."""

import contextlib
import linecache
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from loaderdoctor import random_state, session
from loaderdoctor.api.interactive import InteractiveResult
from loaderdoctor.api.parcel import pack
from loaderdoctor.config.budgets import Budgets
from loaderdoctor.config.options import Config, config_of
from loaderdoctor.errors import OwnFault, UsageError
from loaderdoctor.gate.rounds import Gate, Side
from loaderdoctor.job import Job
from loaderdoctor.record.base import Location, locations_in
from loaderdoctor.record.result import Result
from loaderdoctor.record.secrets.results import mask_result
from loaderdoctor.record.store import ResultFolder
from loaderdoctor.report.progress import ConsoleProgress
from loaderdoctor.report.terminal import new_console
from loaderdoctor.rules import check_ids
from loaderdoctor.session import Kind, describe_fault, new_result
from loaderdoctor.system.command import parse_command
from loaderdoctor.system.excerpts import add_excerpts
from loaderdoctor.system.runner import ScriptRunner

_DRIVERS_LOOP = "1"  # it comes first, whatever loops the step has
Step = Callable[[Any], object] | None


def profile(loader: Any, step: Step = None, **options: Any) -> InteractiveResult:
    """Diagnoses `for batch in loader: step(batch)` from one short run. `options` are the config's keys."""
    return _measure("profile", loader, step, options, sys._getframe(1))


def sweep(loader: Any, step: Step = None, **options: Any) -> InteractiveResult:
    """Diagnoses that loop, searches the loader's settings and confirms the best."""
    return _measure("sweep", loader, step, options, sys._getframe(1))


def check_budgets(loader: Any, step: Step, budgets: Budgets, config: Config, caller: FrameType) -> Result:
    """For the pytest fixture."""
    check_ids([*budgets.fail_on, *budgets.accept])
    with _stand_in("profile", loader, step, config, caller) as (result, runner, progress):
        side = Side("the loader", runner, result)
        Gate(side.name, config, budgets, progress, side, pick=config.loader or _DRIVERS_LOOP).run()
    return result


def _measure(
    kind: Kind, loader: Any, step: Step, options: dict[str, Any], caller: FrameType
) -> InteractiveResult:
    config, fault = config_of(options), None
    with _stand_in(kind, loader, step, config, caller) as (result, runner, progress):
        if config.out:  # a refusal should not cost the measurement
            ResultFolder.claim(Path(config.out).expanduser()).close()
        try:
            pick = config.loader or _DRIVERS_LOOP
            session.carry_out(
                Job(result, config, runner, progress, lambda _: None, pick=pick, sees_the_epochs=False)
            )
        except OwnFault as error:
            result.own_fault = describe_fault(error)
            result.notes.append(result.own_fault)
            fault = error
    _forget_the_run(result)
    if step is None and result.baseline:
        result.notes.append(
            "No step was given, so this is the loader at full speed, and the loop can only wait."
        )
    interactive = InteractiveResult.model_construct(**vars(result))
    if config.out:
        interactive.save(config.out)
    if fault:
        raise fault
    return interactive


def _forget_the_run(result: Result) -> None:
    """It was a stand-in's, and says nothing of the caller's own."""
    result.whole_run = None
    for loader in result.loaders:
        loader.run_share = loader.run_wait_share = None
    if result.baseline:
        result.baseline.run_seconds = None
    if result.recommendation:
        result.recommendation.run_speedup = None


@contextlib.contextmanager
def _stand_in(
    kind: Kind, loader: Any, step: Step, config: Config, caller: FrameType
) -> Iterator[tuple[Result, ScriptRunner, ConsoleProgress]]:
    data = sys.modules.get("torch.utils.data")
    if data is None or not isinstance(loader, data.DataLoader):
        raise UsageError(
            f"Give a torch DataLoader, not a {type(loader).__name__}. For a script, use the command line."
        )
    if step is not None and not callable(step):
        raise UsageError("step must be a function that takes a batch, or None.")
    progress = ConsoleProgress(new_console(stderr=True))
    with (
        tempfile.TemporaryDirectory(prefix="ld-") as folder,
        contextlib.closing(progress),
        random_state.kept(),
    ):
        pack(loader, step, Path(folder))
        driver = shutil.copy(
            Path(__file__).with_name("driver.py"), Path(folder).resolve() / "loaderdoctor_driver.py"
        )
        command = parse_command([str(driver)], config.python)
        result = new_result(kind, command)
        yield result, ScriptRunner(command, config), progress
    result.command, result.command_digest = [], ""
    file, line = caller.f_code.co_filename, caller.f_lineno
    here = Location(file=file, line=line, source=linecache.getline(file, line).strip()[:200])
    for place in locations_in(result):
        if place.file.endswith("loaderdoctor_driver.py"):
            vars(place).update(vars(here))
    if result.recommendation:
        for edit in result.recommendation.edits:
            edit.location = None  # where the caller built the loader is not known
    add_excerpts(result)
    mask_result(result)
