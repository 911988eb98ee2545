"""Words the recommended settings as changes to the user's code."""

from loaderdoctor.fix.spelling import argument, is_executor
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Edit, Loader
from loaderdoctor.record.settings import Settings
from loaderdoctor.record.units import cpu_list

_ARGUMENTS = ("num_workers", "start_method", "persistent_workers", "prefetch_factor", "pin_memory")


def edits_for(model: Model, changes: Settings) -> list[Edit]:
    edits, loader = [], model.loader
    if "env" in changes:
        lines = [
            f"unset {name}" if value is None else f"export {name}={value}"
            for name, value in changes["env"].items()
        ]
        edits.append(
            Edit(instruction="In your shell or job script, before Python starts", code="\n".join(lines))
        )
    in_main, in_worker = process_lines(model, changes)
    if in_main:
        edits.append(
            Edit(instruction="Add before the loop", code="\n".join(in_main), location=loader.iterated_at)
        )
    if loader.traits.tuned_as == "ray":
        return [*edits, _ray_edit(loader, changes)]
    hook = "initializer" if loader.traits.tuned_as == "pool" else "worker_init_fn"
    if in_worker and loader.has_worker_init:
        edits.append(Edit(instruction=f"Add to the end of your {hook}", code="\n".join(in_worker)))
    elif in_worker:
        body = "".join(f"\n    {line}" for line in in_worker)
        code = f"def set_up_worker({'' if loader.kind == 'pool' else 'worker_id'}):{body}"
        edits.append(
            Edit(instruction="Add at the top level of the file", code=code, location=loader.created_at)
        )
    extra = [f"{hook}=set_up_worker"] if in_worker and not loader.has_worker_init else []
    if extra or changes.keys() & {"executor", *_ARGUMENTS}:
        edits.append(
            (_pool_edit if loader.traits.tuned_as == "pool" else _loader_edit)(loader, changes, extra)
        )
    return edits


def _call(name: str, arguments: list[str]) -> str:
    return f"{name}({', '.join(['...', *arguments])})"


def _loader_edit(loader: Loader, changes: Settings, extra: list[str]) -> Edit:
    if changes.get("executor") == "thread":
        changes = {"num_workers": loader.settings["num_workers"], **changes}
    arguments = [argument(loader, name, changes[name]) for name in _ARGUMENTS if name in changes] + extra
    code = _call("DataLoader" if "executor" in changes else loader.call, arguments)
    if changes.get("executor") == "thread":
        code = f"from loaderdoctor.threads import ThreadedDataLoader\nThreaded{code}"
    instruction = "Change the arguments" if loader.call == "TrainingArguments" else "Change the loader"
    if changes.get("num_workers") == 0:  # torch refuses these without workers
        instruction += (
            ", and drop any persistent_workers, prefetch_factor, timeout or multiprocessing_context"
        )
    return Edit(instruction=instruction, code=code, location=loader.created_at)


def _pool_edit(loader: Loader, changes: Settings, extra: list[str]) -> Edit:
    executor, futures = changes.get("executor"), is_executor(loader)
    if executor == "inline":
        name = "InlineExecutor" if futures else "InlinePool"
        return Edit(
            instruction=f"Call {loader.dataset} directly, or put this in the pool's place",
            code=f"from loaderdoctor.inline import {name}\n{_call(name, [])}",
            location=loader.created_at,
        )
    arguments = [argument(loader, "num_workers", changes.get("num_workers", loader.settings["num_workers"]))]
    name = loader.call
    if executor and futures:
        name = f"concurrent.futures.{executor.title()}PoolExecutor"
    elif executor:
        name = "multiprocessing.pool.ThreadPool" if executor == "thread" else "multiprocessing.Pool"
    if "start_method" in changes and futures:
        arguments.append(argument(loader, "start_method", changes["start_method"]))
    elif "start_method" in changes:
        name = f'multiprocessing.get_context("{changes["start_method"]}").Pool'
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


def process_lines(model: Model, changes: Settings) -> tuple[list[str], list[str]]:
    """The very calls that the trial made, for the main process and for each worker."""
    in_main, in_worker = [], []
    pools = model.baseline.main.pools
    has_blas = bool(pools.keys() - {"torch", "OpenMP", "OpenCV"})
    if "cpu_affinity" in changes:
        cpus = changes["cpu_affinity"]
        wanted = f"range({cpus[0]}, {cpus[-1] + 1})" if "," not in cpu_list(cpus) else repr(cpus)
        line = f"import os; os.sched_setaffinity(0, {wanted})"
        in_main.append(line)
        if any(narrowing.in_worker for narrowing in model.baseline.narrowings):
            in_worker.append(line)
    if threads := changes.get("main_threads"):
        in_main.append(f"torch.set_num_threads({threads})")
        if has_blas:
            in_main.append(f"import threadpoolctl; threadpoolctl.threadpool_limits({threads})")
        if "OpenCV" in pools:
            in_main.append(f"cv2.setNumThreads({threads})")
    if threads := changes.get("worker_threads"):
        in_worker.append(f'import threadpoolctl; threadpoolctl.threadpool_limits({threads}, "blas")')
        if "OpenCV" in pools:
            in_worker.append(f"cv2.setNumThreads({threads})")
    return in_main, in_worker
