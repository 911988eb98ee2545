"""From the recording of one run to the loaders, the tuned loop and its figures."""

import math
from collections import defaultdict
from statistics import fmean, median

from loaderdoctor.measure import one_offs, processes, step_parts, timing
from loaderdoctor.measure.configuration import config_files_for, options_for
from loaderdoctor.measure.duplicates import Sample, find_duplicates
from loaderdoctor.measure.environments import environment
from loaderdoctor.measure.faults import contained
from loaderdoctor.measure.inside import DATA_CHECKS, look_inside
from loaderdoctor.measure.inside.flames import kept_stacks
from loaderdoctor.measure.lanes import lay_out
from loaderdoctor.measure.ranks import describe_ranks, rank_of, samples_of_first_pass
from loaderdoctor.measure.recording import Recording, first, location
from loaderdoctor.measure.samples import samples_of
from loaderdoctor.measure.task_costs import task_costs
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.measure.uneven import uneven_ranks
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.events import REBUILT
from loaderdoctor.probe.protocol.kinds import KINDS, Kind
from loaderdoctor.probe.protocol.pacing import COSTLY_WAIT
from loaderdoctor.probe.protocol.parts import Site
from loaderdoctor.probe.protocol.plan import is_picked
from loaderdoctor.record.hangs import UnevenRanks
from loaderdoctor.record.result import Baseline, Duplicates, Horizon, Loader, PickleSize

BUILT_ANEW = "The loader is built anew for each epoch, so its workers cannot persist."
_MAX_LOADERS = 100
_MUCH_FASTER = 1.5
_IN_STEP = 0.5  # of the longest rank's time
_TRACER_ENDS_SECONDS = 0.3


def _why_not_swept(kind: Kind) -> str | None:
    if kind.tuned_as:
        return None
    instead = " Put its work in a DataLoader or a pool, and sweep that." if kind.has_batches else ""
    return f"{kind.title} has no settings to try.{instead}"


def list_loaders(recording: Recording, loops: list[Loop]) -> list[Loader]:
    described = {event.key: event for event in recording.of(events.SourceSeen)}
    inspected = {event.key: event for event in recording.of(events.Inspected)}
    training = {event.loop for event in recording.of(events.Trains)}

    def build(key: str) -> Loader:
        seen, inspection = described[key], inspected.get(key)
        shared = first(recording.of(events.SharedFiles, key=key))
        return Loader(
            key=key,
            kind=seen.kind,
            call=seen.call,
            dataset=seen.dataset,
            stream=seen.stream,
            samples=seen.samples,
            batch_size=seen.batch_size,
            settings=seen.settings,
            fixed=seen.fixed,
            verify=seen.verify,
            keeps_state=seen.keeps_state,
            has_worker_init=seen.has_worker_init,
            start_method_chosen_by=seen.start_method_chosen_by,
            not_swept_because=_why_not_swept(KINDS[seen.kind]),
            main_guard=inspection.main_guard if inspection else seen.main_guard,
            pickle=PickleSize.model_validate(inspection.pickle) if inspection else None,
            shared_files=shared.files if shared else {},
            contents=samples_of(recording, key),
            created_at=location(seen.created),
            fetched_at=location(seen.fetch),
            asked_for_at=location(seen.asked_for_at),
            workers_set_at=location(seen.workers_set_at),
            workers_argument=seen.workers_argument,
            called_from=list(filter(None, map(location, seen.called_from))),
            options=options_for(recording, seen),
            config_files=config_files_for(recording, seen),
            settings_class=seen.settings_class,
            call_ends_at=seen.call_ends_at,
            timeout=seen.timeout,
        )

    iterated: dict[str, Loader] = {}
    for loop in sorted(loops, key=lambda loop: loop.kind.is_last_resort):  # so that numbers stay the same
        is_unused = loop.kind.is_last_resort and not loop.passes
        if loop.key not in iterated and loop.loader_key in described and not is_unused:
            loader = iterated[loop.key] = build(loop.loader_key)
            loader.number, loader.loop_key, loader.iterated_at = len(iterated), loop.key, location(loop.site)
            loader.trains, loader.batches_seen = loop.key in training, loop.batches
            loader.in_background = loop.is_in_background
            changed = changed_between_epochs(recording, loop.key) or []
            loader.changes_between_epochs = [path for path in changed if path != REBUILT]
            loader.later_passes_fetch_faster = _fetches_faster_later(loop)
            if REBUILT in changed and not loader.settings.get("persistent_workers"):
                loader.fixed["persistent_workers"] = BUILT_ANEW
            if loop.passes:
                trips = one_offs.left_out(loop).passes
                parts = timing.weighted((1, timing.observed(trip)) for trip in trips)
                loader.wait_share = parts.wait_share - parts.elsewhere / max(parts.total, 1e-9)
            if loop.passes and loop.task:
                loader.dataset, loader.fetched_at = loop.task.name, location(loop.task.fetch)
                loader.tasks = task_costs(
                    recording, part if (part := scored_part(recording, loop, False)).passes else loop
                )
    used = {loader.key for loader in iterated.values()}
    unused = [
        key for key, seen in described.items() if key not in used and not KINDS[seen.kind].is_last_resort
    ]
    every = [*iterated.values(), *map(build, unused[:_MAX_LOADERS])]
    kept = sorted(every, key=lambda one: (not one.trains, -one.batches_seen))[:_MAX_LOADERS]
    return [loader for loader in every if any(loader is one for one in kept)]


def _fetches_faster_later(loop: Loop) -> bool:
    second = loop.passes[1].calls[0].host_entered if loop.passes[1:] else math.inf
    first_pass, later = (
        [one.read_wall + one.collate_wall for one in loop.fetches if (one.started >= second) == is_later]
        for is_later in (False, True)
    )
    return bool(first_pass and later) and median(first_pass) > _MUCH_FASTER * median(later)


def changed_between_epochs(recording: Recording, loop_key: str | None) -> list[str] | None:
    """None if no second epoch began."""
    between = recording.of(events.BetweenEpochs, loop=loop_key)
    changed = {path for event in between for path in event.changed}
    return sorted(changed, key=lambda path: (path != REBUILT, path))[:20] if between else None


def disk_bytes(ranks: list[Loop]) -> float | None:
    """Bytes that a fetch read from a disk. The step, and each process's first fetch, may load libraries."""
    read = [
        fetch.from_disk for loop in ranks if loop.kind.has_dataset for fetch in timing.later_fetches(loop)
    ]
    return fmean(read) if read else None


def seconds_until(recording: Recording, kind: type[events.Event]) -> float | None:
    begun, reached = recording.of(events.Hello), recording.of(kind)
    return (reached[0].time - begun[0].time) / 1e9 if begun and reached else None


def choose_loader(
    recording: Recording, loaders: list[Loader], pick: str | None, weighs_waits: bool = True
) -> Loader | None:
    """The one that was asked for; else the one that trains; else the one that gave most batches."""
    settled = {event.loop for event in recording.of(events.Settled)}
    running = [loader for loader in loaders if loader.batches_seen]
    if pick is not None:
        chosen = {event.loop for event in recording.of(events.PassBegan) if event.is_chosen}
        running = [loader for loader in running if loader.loop_key in chosen or _is_picked(pick, loader)]
    most_fed = max((one.batches_seen for one in running if one.traits.has_batches and one.trains), default=0)

    def claim(one: Loader) -> tuple[bool, ...]:
        is_settled = one.loop_key in settled
        has_taken_over = not one.traits.has_batches and (is_settled or one.batches_seen > 10 * most_fed)
        return has_taken_over, is_settled, one.trains, one.traits.has_dataset, not one.traits.is_last_resort

    def weight(one: Loader) -> tuple[int, float, bool, float]:
        if not (weighs_waits and one.trains and one.batches_seen >= most_fed - 1):
            return one.batches_seen, 0, False, 0
        # Zipped loaders give as many batches as each other.
        wait, is_cycled = one.wait_share or 0, len(recording.of(events.Again, loop=one.loop_key)) > 1
        return most_fed, wait * (wait >= COSTLY_WAIT), not is_cycled, wait

    return max(running, key=lambda one: (claim(one), weight(one)), default=None)


def _is_picked(pick: str, loader: Loader) -> bool:
    places = filter(None, (loader.created_at, loader.iterated_at))
    sites = [Site(file=place.file, line=place.line, source=place.source, function="") for place in places]
    return is_picked(pick, loader.number or 0, loader.call if loader.tasks else loader.dataset, sites)


def ranks_of(loops: list[Loop], loop_key: str | None) -> list[Loop]:
    return [loop for loop in loops if loop.key == loop_key and loop.passes]


def slowest(ranks: list[Loop], horizon: Horizon) -> Loop:
    """Ranks that synchronise take equally long, so the one that waits most for its data sets the pace.

    Each is timed over batches of its own, so one hiccup can make a rank that never waits seem the longest.
    Only a rank that is far quicker, and so cannot be in step with the others, is left out.
    """
    epochs = [(timing.mean_epoch(loop, horizon), loop) for loop in ranks]
    longest = max(epoch.total for epoch, _ in epochs)
    in_step = [(epoch, loop) for epoch, loop in epochs if epoch.total >= _IN_STEP * longest]
    return max(in_step, key=lambda pair: pair[0].wait_share)[1]


def stolen_from_the_loop(of_each_cpu: float, workers: int) -> float:
    """A loop with workers stands still for its own CPU, and for that of the worker that it waits for."""
    return min(1, of_each_cpu * min(2, 1 + workers))


def unscored_span(recording: Recording, loop_key: str | None, fingerprints: bool) -> tuple[float, float]:
    """When stacks were sampled or samples fingerprinted, which slows the script."""
    settled, ends = recording.of(events.Settled, loop=loop_key), recording.of(events.Looked)
    if not settled and ends:  # An evaluation is slowed too, if it runs while the training is looked into.
        settled, fingerprints = recording.of(events.Settled), False
    looked = any(
        isinstance(one, events.Look | events.Stretches | events.DataFlow) for one in recording.events
    )
    if not settled or not (fingerprints or looked):
        return math.inf, math.inf
    end = ends[-1].time / 1e9 + _TRACER_ENDS_SECONDS if ends and not fingerprints else math.inf
    return settled[0].time / 1e9, end


def scored_part(recording: Recording, loop: Loop, fingerprints: bool) -> Loop:
    begin, end = unscored_span(recording, loop.key, fingerprints)
    if begin == math.inf:
        return loop
    if loop.is_pool or end == math.inf or (loop.cycle > 1 and not loop.passes[0].is_over):
        return timing.cut_at(loop, begin)
    return timing.without(loop, begin, end)


def takes_fingerprints(loader: Loader, world_size: int) -> bool:
    return bool(loader.stream and max(loader.settings["num_workers"], world_size) > 1)


def measure_baseline(recording: Recording, loops: list[Loop], loader: Loader, epochs: int | None) -> Baseline:
    ranks = ranks_of(loops, loader.loop_key)
    horizon = timing.find_horizon(ranks[0], recording.has_run_through, epochs)
    horizon = timing.within_a_longer_loop(ranks[0], horizon, loops, epochs if loader.tuned else None)
    world_size = rank.world if (rank := rank_of(recording, ranks[0])) else 1
    fingerprints = takes_fingerprints(loader, world_size)
    scored = [
        part for whole in ranks if (part := scored_part(recording, whole, fingerprints)).passes
    ] or ranks
    loop = slowest(scored, horizon)
    whole = next(one for one in ranks if one.pid == loop.pid)
    epoch = timing.mean_epoch(loop, horizon)
    read, collate = timing.fetch_splits(loop)
    first_batch = first(recording.of(events.FirstBatch, loop=loop.key))
    trains = first(recording.of(events.Trains, loop=loop.key))
    inside, preparation = look_inside(recording, loader, whole, loop, horizon), []
    if recording.of(events.Settled, loop=loop.key):
        with contained(inside.faults, "the share of data that the loop prepares itself"):
            preparation = step_parts.preparation(recording, whole, epoch)
    skipped = first(recording.of(events.Skipped))
    baseline = Baseline(
        wait_share=epoch.wait_share,
        wait_interval=timing.wait_interval(loop, epoch.wait_share),
        data_share=min(1, epoch.wait_share + sum(one.share for one in preparation)),
        steps_seen=max(1, loop.batches // loop.batches_a_step),
        batches_a_step=loop.batches_a_step,
        cycle=loop.cycle,
        skipped_seconds=(skipped.time - recording.of(events.PassBegan)[0].time) / 1e9 if skipped else 0,
        preparation=preparation,
        seconds_per_batch=max(epoch.total / horizon.batches, 1e-9),
        clock=loop.clock,
        batches_seen=whole.batches,
        observed=timing.weighted((1, timing.observed(trip)) for trip in whole.passes),
        epoch=epoch,
        one_off_pauses=[pause.seconds for pause in one_offs.find(loop)],
        horizon=horizon,
        read=read,
        collate=collate,
        main=processes.main_process(recording, loop),
        workers=processes.worker_processes(recording, loop),
        worker_starts=len({trip.workers[0] for trip in whole.passes if trip.workers}),
        ranks=max(len(ranks), len({event.pid for event in recording.of(events.JoinedRanks)})),
        world_size=world_size,
        uses_nccl=bool(rank and rank.uses_nccl),
        per_rank=describe_ranks(recording, scored, loader, horizon) if world_size > 1 else [],
        uneven=_uneven(recording),
        narrowings=processes.narrowings(recording, loop),
        throttled_share=recording.throttled_share,
        throttled_seconds=recording.throttled_seconds,
        stolen_share=stolen_from_the_loop(recording.stolen_share, len(loop.workers)),
        busy_share=recording.busy_share,
        disk_bytes=disk_bytes(scored),
        import_seconds=seconds_until(recording, events.TorchImported),
        setup_seconds=seconds_until(recording, events.PassBegan),
        batch_bytes=first_batch.size if first_batch else 0,
        batch_devices=first_batch.devices if first_batch else [],
        step_devices=trains.devices if trains else [],
        inside=inside,
    )
    with contained(inside.faults, "the simulators' share"):
        baseline.environment = environment(recording, whole)
    with contained(inside.faults, "the stalls"):
        baseline.stalls = step_parts.stalls(recording, loop, epoch)
    with contained(inside.faults, DATA_CHECKS):
        baseline.duplicates = _duplicates(recording, whole) if loader.stream else None
    with contained(inside.faults, "the charts"):
        baseline.timeline = lay_out(whole, unscored_span(recording, whole.key, fingerprints))
        baseline.stacks = kept_stacks(recording, whole)
    return baseline


def _uneven(recording: Recording) -> UnevenRanks | None:
    """Ranks that all got into a second epoch must be coping with their uneven batches, so none is blamed."""
    uneven = uneven_ranks(recording)
    went_on = {event.pid for event in recording.of(events.Again)}
    if uneven is None or uneven.allows_for_it or recording.ending == "exited":
        return None
    return None if len(went_on) >= len(uneven.batches) and uneven.unfinished else uneven


def _duplicates(recording: Recording, loop: Loop) -> Duplicates | None:
    asks = any(event.pid in loop.passes[0].workers for event in recording.of(events.AskedWorker))
    heads: dict[int, list[Sample]] = defaultdict(list)
    wholes: dict[int, list[Sample]] = defaultdict(list)
    for event in samples_of_first_pass(recording, loop):
        wholes[event.pid] += map(tuple, event.samples)
        heads[event.pid] += map(tuple, event.samples if event.head else [])
    return find_duplicates(list(heads.values()), asks) or find_duplicates(list(wholes.values()), asks)
