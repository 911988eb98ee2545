"""One builder for each table, whatever the markup."""

from dataclasses import replace

from loaderdoctor.record.inside import Inside
from loaderdoctor.record.result import (
    Baseline,
    GuardReport,
    Loader,
    Machine,
    Process,
    Reason,
    Result,
    Split,
    Trial,
)
from loaderdoctor.record.settings import changes_from, describe
from loaderdoctor.record.units import cpu_list, duration, percent, plural, ratio, shape, size
from loaderdoctor.report import figures
from loaderdoctor.report.table import Table as Table
from loaderdoctor.report.wording import SAMPLED_PARTS


def _remark(result: Result, trial: Trial) -> str:
    if trial.status != "ok":
        return f"{trial.status}: {trial.reason}"
    advised = result.advised_trial
    if trial is advised or trial.baseline:
        return "advised" if trial is advised else "as it is"
    loader, unconfirmed = result.tuned_loader, result.unconfirmed
    if loader and unconfirmed and changes_from(loader.settings, trial.settings) == unconfirmed.settings:
        return "best so far, unconfirmed"
    if trial.confirmations:
        return "not confirmed by new trials"
    seconds, shown = trial.seconds_per_batch, advised and figures.timing(result, advised)
    if not (advised and shown and seconds):
        return ""
    if seconds >= (advised.seconds_per_batch or 0):
        return "slower than the advised row's first trial" if seconds < shown.seconds else ""
    is_threads = trial.settings["executor"] == "thread" != advised.settings["executor"]
    if is_threads and loader and loader.traits.has_dataset:
        return "threads need loaderdoctor at training time"
    return "threads must win by 25%" if is_threads else "not clearly faster"


def _prediction(trial: Trial) -> float | None:
    """A row that could not win has in its reason the one that decided. The first release gave no codes."""
    was_pruned = trial.status == "skipped" and trial.because in (Reason.CANNOT_WIN, None)
    return None if was_pruned else trial.predicted_seconds_per_batch


def _about_predictions(result: Result) -> str:
    said = "The prediction is the best that the first run's figures allow."
    timed = [(trial, shown) for trial in result.trials if (shown := figures.timing(result, trial))]
    if any(min(shown.seconds, t.seconds_per_batch or 0) < (_prediction(t) or 0) for t, shown in timed):
        said += (
            " A row can beat it if that run was slowed, as by a fight for CPUs."
            " A prediction in a remark is lowered by as much as the best row had beaten its own."
        )
    return said


def trials(result: Result) -> Table:
    predicts = any(map(_prediction, result.trials))
    rows = []
    keys: list[list[float | str]] = []
    for trial in result.trials:
        shown, wait = figures.timing(result, trial), trial.wait_share or 0
        measured = [duration(shown.seconds), percent(wait), f"{ratio(shown.speed)}x"] if shown else [""] * 3
        predicted = [_prediction(trial)] * predicts
        expected = [duration(time) if time else "" for time in predicted]
        rows.append(
            [
                describe(trial.settings) + ", cured" * bool(trial.cures),
                *expected,
                *measured,
                _remark(result, trial),
            ]
        )
        numbers = [*predicted, *((shown.seconds, wait, shown.speed) if shown else (None, None, None))]
        keys.append([rows[-1][0], *("" if n is None else round(n, 9) for n in numbers), rows[-1][-1]])
    said = ["Each row is one setting.", *figures.about_the_rows(result)]
    return Table(
        "Trials",
        ["Settings", *["Predicted"] * predicts, f"A {result.unit}", "Waiting", "Speed", "Remark"],
        rows,
        set(range(1, 4 + predicts)),
        " ".join(said + [_about_predictions(result)] * predicts),
        keys,
    )


def time_account(baseline: Baseline, unit: str) -> Table:
    names = {
        "startup": "Starting workers",
        "wait": "Waiting for results" if unit == "task" else "Waiting for batches",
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
        [
            "Part",
            f"Seen in {plural(baseline.batches_seen, unit)}",
            "An epoch, projected" if unit == "batch" else "A run, projected",
            "Share",
        ],
        rows,
        {1, 2, 3},
        " ".join(figures.about_the_parts(baseline)),
    )


def fetch_account(heading: str, splits: dict[str, Split]) -> Table:
    rows = [
        [label, *map(duration, (split.wall, split.cpu, split.queued, split.blocked))]
        for label, split in splits.items()
    ]
    return Table(
        "Inside one fetch", [heading, "Wall", "On a CPU", "Queueing for one", "Blocked"], rows, {1, 2, 3, 4}
    )


def hot_lines(inside: Inside) -> Table:
    names = SAMPLED_PARTS
    rows = [
        [
            names[line.part],
            percent(line.share),
            str(line.location or ""),
            line.location.source if line.location else "",
            (line.library if line.location else line.innermost) or "",
        ]
        for line in sorted(inside.hot_lines, key=lambda line: list(names).index(line.part))
        if line.share >= 0.05
    ]
    caption = f"From stacks sampled {'by py-spy' if inside.sampled_by == 'py-spy' else 'in the script'}."
    caption += " A share is of the part named. A finding's may be of the whole fetch, or of the loop."
    return Table("Lines", ["Part", "Share of it", "Line", "Code", "Calls"], rows, {1}, caption)


def transforms(inside: Inside) -> Table:
    rows = [
        [step.name, step.path, percent(step.share), shape(step.takes), shape(step.gives)]
        for step in inside.transforms
    ]
    return Table("Transforms", ["Name", "Path", "Share of a fetch", "Takes", "Gives"], rows, {2})


def call_sites(result: Result) -> Table:
    def sent(count: int | None, seconds: float) -> str:
        return ", ".join(
            filter(None, ["" if count is None else size(count), duration(seconds) if seconds else ""])
        )

    rows = [
        [
            f"{loader.dataset} at {loader.iterated_at}",
            *(
                "" if seconds is None else duration(seconds)
                for seconds in (costs.own_seconds, costs.queue_seconds)
            ),
            sent(costs.argument_bytes, costs.argument_seconds),
            sent(costs.result_bytes, costs.result_seconds),
            duration(costs.wait_seconds),
            duration(costs.step_seconds),
        ]
        for loader in result.loaders
        if (costs := loader.tasks)
    ]
    columns = ["Call site", "Itself", "Queueing", "Arguments", "Result", "Caller waits", "Caller's step"]
    caption = (
        "A task's own time here includes its waits for a CPU, which the findings leave out. "
        "Sizes are of all its arguments together."
    )
    return Table("What one task costs", columns, rows, set(range(1, 7)), caption)


def ranks(result: Result) -> Table:
    rows = [
        [
            str(rank.rank),
            percent(rank.wait_share),
            *[duration(rank.seconds_per_batch)] * (not result.from_outside),
            duration(rank.fetch_seconds),
        ]
        for rank in (result.baseline.per_rank if result.baseline else [])
    ]
    timed = ["Fetching, in each second"] if result.from_outside else ["A batch", "Fetching one"]
    return Table("Ranks", ["Rank", "Waiting", *timed], rows, {1, 2, 3})


def other_trials(result: Result) -> list[Table]:
    found = []
    for other in result.others:
        if (loader := result.loader_of(other)) and other.trials[1:]:
            own = Result(verdict=result.verdict, loaders=[loader.model_copy(update={"tuned": True})])
            own.baseline, own.trials, own.recommendation = other.baseline, other.trials, other.recommendation
            found.append(replace(trials(own), title=f"Trials of {loader.name}"))
    return found


def loaders(result: Result) -> Table:
    rows = [
        [
            str(loader.number or "-"),
            loader.dataset,
            str(loader.created_at or ""),
            describe(loader.settings),
            "" if (wait := figures.wait_for(result, loader)) is None else percent(wait),
            size(loader.pickle.copied) if loader.pickle else "",
            "tuned" if loader.tuned else "" if loader.number else "not reached",
        ]
        for loader in result.loaders
    ]
    said = figures.about_the_waits(result)
    if len(rows) > 1 and not result.history:
        said.append("Pick another with --loader and its number, dataset, variable name or file:line.")
    columns = ["#", "Dataset", "Built at", "Settings", "Waiting", "Pickle", ""]
    return Table("Loaders", columns, rows, {4, 5}, " ".join(said))


def processes(baseline: Baseline) -> Table:
    def row(name: str, process: Process) -> list[str]:
        return [
            name,
            cpu_list(process.mask) if process.mask else "",
            ", ".join(f"{pool} {count}" for pool, count in process.pools.items()),
            f"{process.cpu + process.native_cpu:.2f}",
            f"{process.queued + process.native_queued:.2f}",
            size(process.private_memory) if process.private_memory else "",
            str(max((files for *_, files in process.over_time), default="")),
        ]

    rows = [
        row("main", baseline.main),
        *(row(f"worker {n}", worker) for n, worker in enumerate(baseline.workers, 1)),
    ]
    causes = [
        f"{n.by or 'A library'} narrowed the mask to CPU {cpu_list(n.mask)}." for n in baseline.narrowings
    ]
    columns = [
        "Process",
        "CPU mask",
        "Thread pools",
        "CPUs used",
        "Threads queueing",
        "Private memory",
        "Open files",
    ]
    said = ["CPUs used and threads queueing are means over time, summed over a process's threads.", *causes]
    return Table("Processes", columns, rows, {3, 4, 5, 6}, " ".join(said))


def held_back(guard: GuardReport) -> Table:
    return Table("Requests held back", ["Request"], [[request] for request in guard.held_back], set(), "")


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
        *([["CPU", facts.cpu_model]] if facts.cpu_model else []),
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


def _of_the_loop(result: Result, baseline: Baseline, loader: Loader) -> list[Table]:
    """`attach` and `monitor` measure less than a trial does, and what they do not measure is left out."""
    lines, parts = (
        hot_lines(baseline.inside),
        {"Reading samples": baseline.read, "Collating": baseline.collate},
    )
    if result.from_outside:
        seen = {name: split for name, split in parts.items() if split.wall}
        return [ranks(result), fetch_account("In each second", seen), lines, processes(baseline)]
    account = time_account(baseline, loader.unit)
    if result.history:
        account = replace(account, rows=[]) if result.history.is_wait_hidden else account
        return [
            account,
            ranks(result),
            fetch_account("A batch", {"Reading and collating": baseline.read}),
            lines,
        ]
    inside = [] if loader.tasks or not loader.traits.has_batches else [fetch_account("A batch", parts)]
    return [account, ranks(result), *inside, lines, transforms(baseline.inside), processes(baseline)]


def details(result: Result) -> list[Table]:
    """Only what this run has data for."""
    baseline, loader = result.baseline, result.tuned_loader
    tables = _of_the_loop(result, baseline, loader) if baseline and loader else []
    tables += [] if result.from_outside else [call_sites(result), loaders(result)]
    tables += [diverted_writes(result.guard), held_back(result.guard)] if result.guard else []
    return [table for table in (*tables, machine(result.machine)) if table.rows]
