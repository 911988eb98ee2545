"""CPU quota, throttling and memory limit of a process's control groups, v1 and v2."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_OWN = Path("/proc/self")


@dataclass(frozen=True)
class Quota:
    cpus: float
    file: Path


@dataclass(frozen=True)
class Throttling:
    periods: int = 0
    throttled_periods: int = 0
    seconds: float = 0


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []


def _counters(file: Path) -> dict[str, int]:
    words = _words(file)
    return {name: int(value) for name, value in zip(words[::2], words[1::2], strict=False) if value.isdigit()}


class Cgroups:
    def __init__(self, proc: Path = _OWN, reader: Path = _OWN) -> None:
        """The kernel names a process's group as the reader sees it, so the reader's mounts hold it."""
        self._cpu = list(_folders(proc, reader, "cpu"))
        self._memory = list(_folders(proc, reader, "memory"))
        self.quota = self._tightest_quota()

    def _tightest_quota(self) -> Quota | None:
        quotas = []
        for folder in self._cpu:
            v2, v1 = folder / "cpu.max", folder / "cpu.cfs_quota_us"
            file, words = (
                (v2, _words(v2)) if v2.exists() else (v1, _words(v1) + _words(folder / "cpu.cfs_period_us"))
            )
            if len(words) == 2 and words[0].isdigit():
                quotas.append(Quota(int(words[0]) / int(words[1]), file))
        return min(quotas, key=lambda quota: quota.cpus, default=None)

    def throttling(self) -> Throttling:
        counters = _counters(self.quota.file.with_name("cpu.stat")) if self.quota else {}
        seconds = counters.get("throttled_usec", 0) / 1e6 + counters.get("throttled_time", 0) / 1e9
        return Throttling(counters.get("nr_periods", 0), counters.get("nr_throttled", 0), seconds)

    def memory(self) -> tuple[int, int] | None:
        """The tightest limit and the room under it. File pages that the kernel can drop count as room."""
        limits = []
        for folder in self._memory:
            limit = _words(folder / "memory.max") or _words(folder / "memory.limit_in_bytes")
            if not limit or not limit[0].isdigit() or int(limit[0]) >= 1 << 60:
                continue
            used = _words(folder / "memory.current") or _words(folder / "memory.usage_in_bytes") or ["0"]
            stat = _counters(folder / "memory.stat")
            cached = sum(
                stat.get(f"total_{name}", stat.get(name, 0)) for name in ("inactive_file", "active_file")
            )
            limits.append((int(limit[0]), int(limit[0]) - int(used[0]) + cached))
        return min(limits, key=lambda pair: pair[1], default=None)


def _folders(proc: Path, reader: Path, controller: str) -> Iterator[Path]:
    """The process's group and all above it, since any of them may hold the limit."""
    try:
        groups = [line.split(":", 2) for line in (proc / "cgroup").read_text().splitlines()]
        mounts = [line.split() for line in (reader / "mountinfo").read_text(errors="replace").splitlines()]
    except OSError:
        return
    for mount in mounts:
        kind, options = mount[-3], mount[-1].split(",")
        if kind != "cgroup2" and not (kind == "cgroup" and controller in options):
            continue
        wanted = "" if kind == "cgroup2" else controller
        root, top = Path(mount[3]), Path(mount[4])
        for group in (Path(path) for _, names, path in groups if wanted in names.split(",")):
            # A container may see its own group mounted as the top.
            inside = (
                group.relative_to(root) if group.is_relative_to(root) and ".." not in group.parts else Path()
            )
            yield from (top / part for part in (inside, *inside.parents))
