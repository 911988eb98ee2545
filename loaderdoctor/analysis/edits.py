"""Words the recommended settings as changes to the user's code."""

from loaderdoctor.analysis.model import Model
from loaderdoctor.result import Edit
from loaderdoctor.settings import Settings
from loaderdoctor.units import cpu_list

_ARGUMENTS = {
    "num_workers": "num_workers",
    "start_method": "multiprocessing_context",
    "persistent_workers": "persistent_workers",
    "prefetch_factor": "prefetch_factor",
    "pin_memory": "pin_memory",
}


def _literal(value: object) -> str:
    return f'"{value}"' if isinstance(value, str) else repr(value)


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
    in_main, in_worker = _process_lines(model, changes)
    if in_main:
        edits.append(
            Edit(instruction="Add before the loop", code="\n".join(in_main), location=loader.iterated_at)
        )
    arguments = [f"{_ARGUMENTS[name]}={_literal(changes[name])}" for name in _ARGUMENTS if name in changes]
    if changes.get("executor") == "thread" and "num_workers" not in changes:
        arguments.insert(0, f"num_workers={model.settings['num_workers']}")
    if in_worker:
        body = "\n".join(f"    {line}" for line in in_worker)
        instruction = (
            "Add to the end of your worker_init_fn"
            if loader.has_worker_init
            else "Add at the top level of the file"
        )
        code = "\n".join(in_worker) if loader.has_worker_init else f"def set_up_worker(worker_id):\n{body}"
        edits.append(
            Edit(
                instruction=instruction,
                code=code,
                location=None if loader.has_worker_init else loader.created_at,
            )
        )
        arguments += [] if loader.has_worker_init else ["worker_init_fn=set_up_worker"]
    if arguments or "executor" in changes:
        edits.append(_loader_edit(model, changes, arguments))
    return edits


def _loader_edit(model: Model, changes: Settings, arguments: list[str]) -> Edit:
    threaded = changes.get("executor", model.settings["executor"]) == "thread"
    code = f"{'ThreadedDataLoader' if threaded else 'DataLoader'}({', '.join(['...', *arguments])})"
    if changes.get("executor") == "thread":
        code = f"from loaderdoctor.threads import ThreadedDataLoader\n{code}"
    instruction = "Change the loader"
    if changes.get("num_workers") == 0:  # torch refuses these without workers
        instruction += (
            ", and drop any persistent_workers, prefetch_factor, timeout or multiprocessing_context"
        )
    return Edit(instruction=instruction, code=code, location=model.loader.created_at)


def _process_lines(model: Model, changes: Settings) -> tuple[list[str], list[str]]:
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
