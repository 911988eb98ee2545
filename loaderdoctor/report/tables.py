"""One builder for each table, whatever the markup."""

from dataclasses import dataclass, field

from loaderdoctor.result import Baseline, GuardReport, Machine, PickleSize, Process, Result, Trial
from loaderdoctor.settings import changes_from, describe
from loaderdoctor.units import cpu_list, duration, percent, ratio, size


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]
    numeric: set[int] = field(default_factory=set)
    caption: str = ""


def _remark(result: Result, trial: Trial) -> str:
    if trial.status != "ok":
        return f"{trial.status}: {trial.reason}"
    loader, advised = result.tuned_loader, result.recommendation
    if loader and advised and changes_from(loader.settings, trial.settings) == advised.settings:
        return "advised"
    return "as it is" if trial.baseline else ""


def trials(result: Result) -> Table:
    own = result.baseline.seconds_per_batch if result.baseline else 0
    rows = []
    for trial in result.trials:
        seconds = trial.seconds_per_batch
        figures = (
            [duration(seconds), percent(trial.wait_share or 0), f"{ratio(own / seconds)}x"]
            if seconds
            else [""] * 3
        )
        rows.append([describe(trial.settings), *figures, _remark(result, trial)])
    return Table(
        "Trials", ["Settings", "A batch", "Waiting", "Speed", ""], rows, {1, 2, 3}, "Each row is one run."
    )


def time_account(baseline: Baseline) -> Table:
    names = {
        "startup": "Starting workers",
        "wait": "Waiting for batches",
        "step": "The step",
        "shutdown": "Stopping workers",
    }
    epoch, seen = baseline.epoch, baseline.observed
    rows = [
        [
            label,
            duration(getattr(seen, name)),
            duration(getattr(epoch, name)),
            percent(getattr(epoch, name) / (epoch.total or 1)),
        ]
        for name, label in names.items()
    ]
    rows.append(["Total", duration(seen.total), duration(epoch.total), "100%"])
    return Table(
        "Where the loop's time goes",
        ["Part", f"Seen in {baseline.batches_seen:,} batches", "An epoch", "Share"],
        rows,
        {1, 2, 3},
    )


def fetch_account(baseline: Baseline) -> Table:
    rows = [
        [label, *map(duration, (split.wall, split.cpu, split.queued, split.blocked))]
        for label, split in (("Reading samples", baseline.read), ("Collating", baseline.collate))
    ]
    return Table(
        "Inside one fetch", ["A batch", "Wall", "On a CPU", "Queueing for one", "Blocked"], rows, {1, 2, 3, 4}
    )


def loaders(result: Result) -> Table:
    rows = [
        [
            str(loader.number or "-"),
            loader.dataset,
            str(loader.created_at or ""),
            describe(loader.settings),
            "" if loader.wait_share is None else percent(loader.wait_share),
            size(loader.pickle.copied) if loader.pickle else "",
            "tuned" if loader.tuned else "" if loader.number else "not reached",
        ]
        for loader in result.loaders
    ]
    caption = (
        "Pick another with --loader and its number, dataset, variable name or file:line."
        if len(rows) > 1
        else ""
    )
    return Table(
        "Loaders", ["#", "Dataset", "Built at", "Settings", "Waiting", "Pickle", ""], rows, {4, 5}, caption
    )


def pickle_parts(pickle: PickleSize) -> Table:
    rows = [
        [part.path, size(part.copied) + (" (estimated)" if part.estimated else ""), size(part.shared)]
        for part in pickle.parts[:8]
    ]
    rows += [[part.path, "cannot be pickled", ""] for part in pickle.unpicklable]
    return Table(
        "The dataset's pickle", ["Attribute", "Copied to each spawned worker", "Shared"], rows, {1, 2}
    )


def processes(baseline: Baseline) -> Table:
    def row(name: str, process: Process) -> list[str]:
        return [
            name,
            cpu_list(process.mask) if process.mask else "",
            ", ".join(f"{pool} {count}" for pool, count in process.pools.items()),
            f"{process.cpu + process.native_cpu:.2f}",
            f"{process.queued + process.native_queued:.2f}",
            size(process.private_memory) if process.private_memory else "",
        ]

    rows = [
        row("main", baseline.main),
        *(row(f"worker {n}", worker) for n, worker in enumerate(baseline.workers)),
    ]
    causes = [
        f"{n.by or 'A library'} narrowed the mask to CPU {cpu_list(n.mask)}." for n in baseline.narrowings
    ]
    columns = ["Process", "CPU mask", "Thread pools", "CPUs used", "Threads queueing", "Private memory"]
    return Table("Processes", columns, rows, {3, 4, 5}, " ".join(causes))


def diverted_writes(guard: GuardReport) -> Table:
    rows = [
        [write.path, write.action, str(write.runs), size(write.size) if write.size else ""]
        for write in guard.diverted
    ]
    hidden = guard.diverted_count - len(rows)
    return Table(
        "Diverted writes",
        ["Path", "Would have been", "Runs", "Size"],
        rows,
        {2, 3},
        f"And {hidden:,} more." if hidden else "",
    )


def machine(facts: Machine) -> Table:
    mask = f"{len(facts.cpu_mask)} ({cpu_list(facts.cpu_mask)})" if facts.cpu_mask else "not known"
    rows = [
        ["System", facts.platform],
        ["CPUs installed", str(facts.cpus_installed)],
        ["CPUs in the mask", mask],
        ["CPU quota", f"{facts.cpu_quota:g} ({facts.cpu_quota_source})" if facts.cpu_quota else "none"],
        ["Memory", f"{size(facts.memory_available)} free of {size(facts.memory_total)}"],
        [
            "Shared memory",
            f"{size(facts.shm_free or 0)} free of {size(facts.shm_total)}"
            if facts.shm_total
            else "not known",
        ],
        ["Open files limit", str(facts.open_files_limit or "not known")],
        ["GPUs", ", ".join(facts.gpus) or "none found"],
        [
            "Thread variables",
            " ".join(f"{name}={value}" for name, value in facts.variables.items()) or "none set",
        ],
    ]
    rows += [["Not measured here", ", ".join(facts.missing)]] if facts.missing else []
    return Table("Machine", ["Fact", "Value"], rows)


def details(result: Result) -> list[Table]:
    """Only what this run has data for."""
    baseline, loader = result.baseline, result.tuned_loader
    tables = [trials(result)] if len(result.trials) > 1 else []
    tables += [time_account(baseline), fetch_account(baseline), processes(baseline)] if baseline else []
    tables += [loaders(result)]
    tables += [pickle_parts(loader.pickle)] if loader and loader.pickle else []
    tables += [diverted_writes(result.guard)] if result.guard else []
    return [table for table in (*tables, machine(result.machine)) if table.rows]
