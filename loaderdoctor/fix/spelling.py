"""Spells settings as code, once for both the patch and the advice in words."""

import os
from typing import NamedTuple

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.parts import CONFIG_FILES
from loaderdoctor.probe.protocol.plan import opencv_threads_in_a_worker
from loaderdoctor.record.result import Loader
from loaderdoctor.record.settings import Settings
from loaderdoctor.record.units import cpu_list

ARGUMENTS = ("num_workers", "start_method", "persistent_workers", "prefetch_factor", "pin_memory")
# What torch demands when there are no workers.
WITHOUT_WORKERS = {"start_method": None, "persistent_workers": False, "prefetch_factor": None, "timeout": 0}
_TORCH_ORDER = [
    *("dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers", "collate_fn"),
    *("pin_memory", "drop_last", "timeout", "worker_init_fn", "multiprocessing_context"),
]
_ORDER = {
    "DataLoader": _TORCH_ORDER,
    "ThreadedDataLoader": _TORCH_ORDER,
    "create_loader": ["dataset", "input_size", "batch_size", "is_training"],  # timm's
    "ProcessPoolExecutor": ["max_workers", "mp_context", "initializer"],
    "ThreadPoolExecutor": ["max_workers", "thread_name_prefix", "initializer"],
    "Pool": ["processes", "initializer"],
    "ThreadPool": ["processes", "initializer"],
}


class Argument(NamedTuple):
    name: str
    code: str

    def __str__(self) -> str:
        return f"{self.name}={self.code}"


class FromModule(NamedTuple):
    """A name or a call, and the module that must be imported for it."""

    module: str
    code: str

    def __str__(self) -> str:
        return f"{self.module}.{self.code}"


def is_executor(loader: Loader) -> bool:
    """Whether it is one of concurrent.futures', and not one of multiprocessing's."""
    return "Executor" in loader.call


def positional_order(loader: Loader, call: str | None = None) -> list[str]:
    """The call's first parameters, where they are known."""
    return _ORDER.get(call or loader.call, [])


def worker_hook(loader: Loader) -> str:
    return "initializer" if loader.traits.sends_tasks else "worker_init_fn"


def context_for(start_method: object) -> FromModule:
    return FromModule("multiprocessing", f'get_context("{start_method}")')


def argument(loader: Loader, setting: str, value: object) -> Argument:
    """As the user's own line would have it: each framework and pool has its names."""
    if loader.traits.sends_tasks:
        if setting == "start_method":
            return Argument("mp_context", str(context_for(value)))
        return Argument("max_workers" if is_executor(loader) else "processes", str(value))
    name = "multiprocessing_context" if setting == "start_method" else setting
    prefix = "dataloader_" if loader.call == "TrainingArguments" else ""
    return Argument(prefix + name, f'"{value}"' if isinstance(value, str) else repr(value))


def is_in_a_config_file(loader: Loader) -> bool:
    """Its number of workers."""
    return loader.workers_set_at is not None and loader.workers_set_at.file.endswith(CONFIG_FILES)


def workers_setting(loader: Loader, count: int) -> str:
    """As the user would type it."""
    if loader.workers_flag:
        return f"{loader.workers_flag}{' ' if loader.workers_flag.startswith('-') else '='}{count}"
    if is_in_a_config_file(loader):
        return f"{loader.workers_argument}={count} in {os.path.basename(str(loader.workers_set_at))}"
    return str(
        Argument(loader.workers_argument, str(count))
        if loader.workers_argument
        else argument(loader, "num_workers", count)
    )


def class_for(loader: Loader, executor: str | None) -> FromModule | None:
    """What takes the place of the user's own class, to get that executor."""
    if not loader.traits.sends_tasks:
        classes = {
            "thread": ("loaderdoctor.threads", "ThreadedDataLoader"),
            "process": ("torch.utils.data", "DataLoader"),
        }
    elif is_executor(loader):
        classes = {
            "inline": ("loaderdoctor.inline", "InlineExecutor"),
            "thread": ("concurrent.futures", "ThreadPoolExecutor"),
            "process": ("concurrent.futures", "ProcessPoolExecutor"),
        }
    else:
        classes = {
            "inline": ("loaderdoctor.inline", "InlinePool"),
            "thread": ("multiprocessing.pool", "ThreadPool"),
            "process": ("multiprocessing", "Pool"),
        }
    return FromModule(*classes[executor]) if executor in classes else None


def process_calls(model: Model, changes: Settings) -> tuple[list[FromModule], list[FromModule]]:
    """The very calls that the trial made, for the main process and for each worker."""
    in_main, in_worker = [], []
    pools = model.baseline.main.pools
    if cpus := changes.get("cpu_affinity"):
        wanted = f"range({cpus[0]}, {cpus[-1] + 1})" if "," not in cpu_list(cpus) else repr(cpus)
        in_main.append(FromModule("os", f"sched_setaffinity(0, {wanted})"))
        if any(narrowing.in_worker for narrowing in model.baseline.narrowings):
            in_worker.append(in_main[-1])
    if threads := changes.get("main_threads"):
        in_main.append(FromModule("torch", f"set_num_threads({threads})"))
        if pools.keys() - {"torch", "OpenMP", "OpenCV"}:
            in_main.append(FromModule("threadpoolctl", f"threadpool_limits({threads})"))
        if "OpenCV" in pools:
            in_main.append(FromModule("cv2", f"setNumThreads({threads})"))
    if threads := changes.get("worker_threads"):
        in_worker.append(FromModule("threadpoolctl", f'threadpool_limits({threads}, "blas")'))
        if "OpenCV" in pools:
            in_worker.append(FromModule("cv2", f"setNumThreads({opencv_threads_in_a_worker(threads)})"))
    return in_main, in_worker
