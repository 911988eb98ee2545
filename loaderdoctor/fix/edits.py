"""Words a candidate as changes that the user can make by hand."""

from collections.abc import Sequence

from loaderdoctor.fix.spelling import (
    ARGUMENTS,
    Argument,
    FromModule,
    argument,
    class_for,
    context_for,
    is_executor,
    is_in_a_config_file,
    process_calls,
    worker_hook,
    workers_setting,
)
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import Edit, Loader
from loaderdoctor.record.settings import Settings

_ALREADY_IMPORTED = ("torch", "cv2")
_WITHOUT_WORKERS = ", and drop any persistent_workers, prefetch_factor, timeout or multiprocessing_context"


def edits_for(model: Model, candidate: Candidate, others: Sequence[Loader] = ()) -> list[Edit]:
    """`others` are the script's loaders besides the tuned one."""
    return [
        edit for one in (model.loader, *others) for edit in _of_loader(model, one, candidate.changes_of(one))
    ]


def _of_loader(model: Model, loader: Loader, changes: Settings) -> list[Edit]:
    edits, hook = [], worker_hook(loader)
    if variables := changes.get("env"):
        lines = [
            f"unset {name}" if value is None else f"export {name}={value}"
            for name, value in variables.items()
        ]
        edits.append(
            Edit(instruction="In your shell or job script, before Python starts", code="\n".join(lines))
        )
    in_main, in_worker = ([_with_import(call) for call in calls] for calls in process_calls(model, changes))
    if in_main:
        edits.append(
            Edit(instruction="Add before the loop", code="\n".join(in_main), location=loader.iterated_at)
        )
    if loader.traits.tuned_as == "ray":
        return [*edits, _ray_edit(loader, changes)] if changes else []
    extra = []
    if in_worker and loader.has_worker_init:
        edits.append(Edit(instruction=f"Add to the end of your {hook}", code="\n".join(in_worker)))
    elif in_worker:
        body = "".join(f"\n    {line}" for line in in_worker)
        code = f"def set_up_worker({'' if loader.traits.sends_tasks else 'worker_id'}):{body}"
        edits.append(
            Edit(instruction="Add at the top level of the file", code=code, location=loader.created_at)
        )
        extra = [Argument(hook, "set_up_worker")]
    is_elsewhere = loader.workers_flag or (loader.workers_set_at and loader.workers_argument)
    is_plain = "executor" not in changes and "num_workers" in changes and not loader.traits.sends_tasks
    if is_elsewhere and is_plain:
        edits.append(_count_edit(loader, changes["num_workers"]))
        changes = {name: value for name, value in changes.items() if name != "num_workers"}
    if extra or changes.keys() & {"executor", *ARGUMENTS}:
        edits.append((_pool_edit if loader.traits.sends_tasks else _loader_edit)(loader, changes, extra))
    return edits


def _count_edit(loader: Loader, count: int) -> Edit:
    """Where the number lives, which is not the loader's own line."""
    rest = "" if count else _WITHOUT_WORKERS
    if loader.workers_flag:
        return Edit(instruction=f"Start the script with this{rest}", code=workers_setting(loader, count))
    if is_in_a_config_file(loader):
        instruction = f"Set {loader.workers_argument} to this{rest}"
        return Edit(instruction=instruction, code=str(count), location=loader.workers_set_at)
    code = workers_setting(loader, count)
    return Edit(instruction=f"Change the value{rest}", code=code, location=loader.workers_set_at)


def _with_import(call: FromModule) -> str:
    return str(call) if call.module in _ALREADY_IMPORTED else f"import {call.module}; {call}"


def _call(name: object, arguments: list[Argument]) -> str:
    return f"{name}({', '.join(['...', *map(str, arguments)])})"


def _imported_call(other: FromModule, arguments: list[Argument]) -> str:
    return f"from {other.module} import {other.code}\n{_call(other.code, arguments)}"


def _loader_edit(loader: Loader, changes: Settings, extra: list[Argument]) -> Edit:
    threads = class_for(loader, "thread") if changes.get("executor") == "thread" else None
    if threads:
        changes = {"num_workers": loader.settings["num_workers"], **changes}
    arguments = [argument(loader, name, changes[name]) for name in ARGUMENTS if name in changes] + extra
    name = "DataLoader" if "executor" in changes else loader.call
    code = _imported_call(threads, arguments) if threads else _call(name, arguments)
    instruction = "Change the arguments" if loader.call == "TrainingArguments" else "Change the loader"
    if changes.get("num_workers") == 0:  # torch refuses these without workers
        instruction += _WITHOUT_WORKERS
    return Edit(instruction=instruction, code=code, location=loader.created_at)


def _pool_edit(loader: Loader, changes: Settings, extra: list[Argument]) -> Edit:
    other = class_for(loader, changes.get("executor"))
    if other and changes["executor"] == "inline":
        instruction = f"Call {loader.dataset} directly, or put this in the pool's place"
        return Edit(instruction=instruction, code=_imported_call(other, []), location=loader.created_at)
    arguments = [argument(loader, "num_workers", changes.get("num_workers", loader.settings["num_workers"]))]
    name = other or loader.call
    if "start_method" in changes and is_executor(loader):
        arguments.append(argument(loader, "start_method", changes["start_method"]))
    elif "start_method" in changes:
        name = f"{context_for(changes['start_method'])}.Pool"
    return Edit(
        instruction="Change the pool", code=_call(name, arguments + extra), location=loader.created_at
    )


def _ray_edit(loader: Loader, changes: Settings) -> Edit:
    if "send_once" in changes:
        return Edit(
            instruction="Store this once, before the loop, and pass the reference to each task",
            code="\n".join(f"{name}_ref = ray.put({name})" for name in changes["send_once"]),
            location=loader.iterated_at,
        )
    return Edit(
        instruction="Call the plain function, in place of .remote() and ray.get()",
        code=f"result = {loader.dataset}(...)",
        location=loader.iterated_at,
    )
