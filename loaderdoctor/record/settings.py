"""The settings that a sweep may change. Batch size, shuffling and order are not among them."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from loaderdoctor.probe.protocol.plan import REPORTED_VARIABLES
from loaderdoctor.probe.protocol.plan import Settings as Settings
from loaderdoctor.record.units import cpu_list, plural

StartMethod = Literal["fork", "spawn", "forkserver"]
Executor = Literal["inline", "thread", "process"]
MAX_WORKERS = 1024

_NEED_WORKERS = ("persistent_workers", "prefetch_factor")
_NEED_PROCESSES = ("start_method", "worker_threads", "send_once")


class _Known(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    executor: Executor | None = None
    num_workers: int | None = Field(None, ge=0)
    start_method: StartMethod | None = None
    persistent_workers: bool | None = None
    prefetch_factor: int | None = Field(None, ge=1)
    pin_memory: bool | None = None
    main_threads: int | None = Field(None, ge=1)
    worker_threads: int | None = Field(None, ge=1)
    cpu_affinity: list[int] | None = Field(None, min_length=1)
    send_once: list[str] | None = None  # arguments of a Ray task
    env: dict[str, str | None] | None = None  # None unsets the variable


def _check(settings: Settings) -> Settings:
    try:
        _Known.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{first['loc'][0]}: {first['msg']}") from None
    for name, value in settings.items():
        if value is None:
            raise ValueError(f"{name}: needs a value")
    # `run --with` applies these, so a result from elsewhere must not be able to set LD_PRELOAD.
    for name in settings.get("env", {}):
        if name not in REPORTED_VARIABLES:
            raise ValueError(f"env: {name} is not a variable that loaderdoctor sets")
    return settings


CheckedSettings = Annotated[Settings, AfterValidator(_check)]


def combine(base: Settings, changes: Settings) -> Settings:
    """`base` with `changes`, and with the executor and the number of workers in agreement."""
    merged = {**base, **changes}
    if changes.get("executor") == "inline" or merged["num_workers"] == 0:
        return {**merged, "executor": "inline", "num_workers": 0}
    return {**merged, "executor": "process"} if merged["executor"] == "inline" else merged


def in_force(settings: Settings) -> Settings:
    """Without those that the executor ignores."""
    ignored = {"inline": _NEED_WORKERS + _NEED_PROCESSES, "thread": _NEED_PROCESSES, "process": ()}
    return {name: value for name, value in settings.items() if name not in ignored[settings["executor"]]}


def changes_from(base: Settings, settings: Settings) -> Settings:
    changes = {name: value for name, value in in_force(settings).items() if base.get(name) != value}
    is_loader = "prefetch_factor" in base
    if is_loader and "thread" not in (base["executor"], settings["executor"]):
        changes.pop("executor", None)  # num_workers says it
    return changes


def uses_processes(settings: Settings) -> bool:
    return bool(settings["executor"] == "process")


def describe_workers(settings: Settings) -> str:
    if settings["executor"] == "inline":
        return "no workers"
    return plural(settings["num_workers"], "thread" if settings["executor"] == "thread" else "worker")


def describe(settings: Settings) -> str:
    settings = in_force(settings)
    words = [describe_workers(settings)]
    if "start_method" in settings:
        words.append(settings["start_method"])
    if settings.get("persistent_workers"):
        words.append("persistent")
    if settings.get("prefetch_factor", 2) != 2:
        words.append(f"prefetch {settings['prefetch_factor']}")
    if settings.get("pin_memory"):
        words.append("pinned memory")
    if "main_threads" in settings:
        words.append(plural(settings["main_threads"], "main thread"))
    if "worker_threads" in settings:
        words.append(f"{plural(settings['worker_threads'], 'thread')} a worker")
    if "send_once" in settings:
        words.append(f"{' and '.join(settings['send_once'])} sent once")
    if "cpu_affinity" in settings:
        words.append(f"CPUs {cpu_list(settings['cpu_affinity'])}")
    for name, value in settings.get("env", {}).items():
        words.append(f"{name} unset" if value is None else f"{name}={value}")
    return ", ".join(words)
