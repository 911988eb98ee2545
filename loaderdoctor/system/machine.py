"""Facts about this machine, as loaderdoctor itself was given it."""

import os
import platform
import shutil
import subprocess
import sys

import psutil

from loaderdoctor.probe.protocol.folder import SHM_FOLDER
from loaderdoctor.probe.protocol.plan import REPORTED_VARIABLES
from loaderdoctor.record.result import Machine
from loaderdoctor.system.cgroups import Cgroups


def memory(cgroups: Cgroups) -> tuple[int, int]:
    """Total and available bytes, under the container's limit if there is one."""
    host = psutil.virtual_memory()
    limit, room = cgroups.memory() or (host.total, host.available)
    return min(host.total, limit), min(host.available, room)


def shared_memory(root: str = "") -> tuple[int, int] | None:
    """Total and free bytes."""
    try:
        usage = shutil.disk_usage(root + SHM_FOLDER)
    except OSError:
        return None
    return (usage.total, usage.free) if usage.total else None


def stolen_seconds() -> float:
    """How long a hypervisor has kept the average CPU from running."""
    return float(getattr(psutil.cpu_times(), "steal", 0)) / (os.cpu_count() or 1)


def describe_machine(cgroups: Cgroups | None = None, root: str = "") -> Machine:
    """With another process's groups and root folder, its limits."""
    cgroups, shm = cgroups or Cgroups(), shared_memory(root)
    total, available = memory(cgroups)
    return Machine(
        platform=f"{platform.system()} {platform.machine()}",
        cpu_model=_cpu_model(),
        cpus_installed=os.cpu_count() or 1,
        cpu_mask=sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None,
        cpu_quota=cgroups.quota.cpus if cgroups.quota else None,
        cpu_quota_source=cgroups.quota.file.name if cgroups.quota else None,
        memory_total=total,
        memory_available=available,
        shm_total=shm[0] if shm else None,
        shm_free=shm[1] if shm else None,
        open_files_limit=_open_files_limit(),
        variables={name: os.environ[name] for name in REPORTED_VARIABLES if name in os.environ},
        gpus=_gpus(),
        missing=_missing(),
    )


def _cpu_model() -> str:
    try:
        with open("/proc/cpuinfo", errors="replace") as facts:
            names = (
                line.partition(":")[2].strip()
                for line in facts
                if line.startswith(("model name", "CPU part"))
            )
            return next(names, "")
    except OSError:
        return platform.processor()


def _open_files_limit() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _gpus() -> list[str]:
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        return subprocess.run(
            query, capture_output=True, text=True, timeout=10, check=True
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


def _missing() -> list[str]:
    needs = {
        "CPU masks": hasattr(os, "sched_getaffinity"),
        "CPU quotas": os.path.exists("/proc/self/cgroup"),
        "run-queue time and native thread use": os.path.exists("/proc/thread-self/schedstat"),
        "shared memory": os.path.isdir(SHM_FOLDER),
        "shared file positions": os.path.isdir("/proc/self/fd"),
    }
    return [measurement for measurement, present in needs.items() if not present]
