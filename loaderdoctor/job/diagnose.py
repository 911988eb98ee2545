"""The first run: the script as it is."""

from loaderdoctor import stores
from loaderdoctor.job import Job
from loaderdoctor.job.unread_fields import note_unread_fields
from loaderdoctor.job.whole_run import add_the_run
from loaderdoctor.measure import failures
from loaderdoctor.measure.conditions import DRIFT, busy_note, is_busy_machine
from loaderdoctor.measure.diagnosis import choose_loader, list_loaders, measure_baseline
from loaderdoctor.measure.faults import contained
from loaderdoctor.measure.inside.over_time import growth_before_a_failure
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.runs import other_sources, run_of, run_of_all
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.measure.trials import timed_trial
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.plan import DIAGNOSE, Plan
from loaderdoctor.record.result import WORTH_A_WARNING, Loader, OtherLoop
from loaderdoctor.record.units import duration, percent, plural
from loaderdoctor.source.skipped_steps import skips_in

WAVES = 3  # of a pool's tasks
_BRIEFLY = 4


def first_plan(job: Job) -> Plan:
    return Plan(
        DIAGNOSE,
        {},
        pick=job.pick,
        # With --step, the script's own step has only to show which loop trains, and it may be very slow.
        window_seconds=job.config.window / (_BRIEFLY if job.config.step and job.goes_on else 1),
        waves=WAVES,
        linger_seconds=job.linger_seconds,
        store_facts=stores.FACTS,
        set_up_calls=stores.SET_UP_CALLS,
        is_thorough=True,
        may_cut=job.may_cut_passes,
        skip_steps=job.config.skip_steps,
        stays=job.goes_on,
        keeps_spares=job.wants_cures,
    )


def _first_run(job: Job, what: str, plan: Plan) -> Recording:
    """What goes wrong after a pass was ended early may be the shortcut's doing, and is never the script's."""
    recording = job.run(what, plan)
    if failures.lost_another_machine(recording):
        recording.ending = "done"
    failure = failures.abnormal_end(recording)
    is_cut, is_measured = bool(recording.of(events.PassCut)), bool(recording.of(events.Settled))
    got_stuck = recording.ending in ("exited", "hang") or recording.of(events.HeldBack)
    error = failure and (failures.last_error(failure.output) if failure.kind == "crash" else failure.message)
    ran_out = error == "StopIteration"  # a script that calls `next` itself has only run out of batches
    # A check must fail a script that crashes by itself, and only a run with no shortcut can tell.
    is_check = plan.calibrates
    is_in_doubt = not is_measured or (is_check and failure is not None and not ran_out)
    if is_cut and got_stuck and is_in_doubt and not job.once_because:
        job.progress.end("it needs whole epochs")
        return _first_run(job, what, plan._replace(may_cut=False))
    if failure is None or not is_measured or not (is_cut or (recording.ending == "exited" and not is_check)):
        return recording
    if is_cut and not ran_out:
        job.note(
            "loaderdoctor ended a pass early, to see the rest of the run. The script could not go on from "
            f"there, which need be no fault of its own: {error}"
        )
    elif not is_cut:
        job.note(f"After its loop had been measured, the script stopped: {error}")
    recording.ending, recording.shortage = "done", None
    return recording


def _choose(recording: Recording, loaders: list[Loader], job: Job, plan: Plan) -> Loader | None:
    """A check must come to the same loop on both sides, so it never goes by which one waits most."""
    running = [one for one in loaders if one.batches_seen]
    wanted = [one for one in running if one.loop_key == plan.loop]
    if not wanted and not plan.is_thorough:  # as for a baseline of the first release, which knew only batches
        wanted = [one for one in running if one.traits.has_batches]
    return choose_loader(recording, wanted or loaders, job.pick, plan.is_thorough and not plan.calibrates)


def _add_figures(job: Job, plan: Plan, recording: Recording, loops: list[Loop], model: Model) -> None:
    """Those that `check` and `compare` go by."""
    result = job.result
    if not plan.is_thorough:
        result.runs = [run_of(model, recording)]
        return
    others = other_sources(model, recording, loops, result.loaders) if job.pick is None else []
    result.runs = [run_of_all(model, others, recording, loops)]
    if plan.calibrates:  # a check looks for wrong data and dear lines even in a loader that keeps up
        known = {other.loop_key for other in result.others}
        for other in others:
            key = other.loader.loop_key or ""
            if key not in known and (result.runs[0].others or {})[key].feeds_steps:
                result.others.append(OtherLoop(loop_key=key, baseline=other.baseline))


def diagnose(job: Job, what: str = "Watching the script as it is", plan: Plan | None = None) -> bool:
    """Returns whether the script ran to its own end."""
    result, config, plan = job.result, job.config, plan or first_plan(job)
    recording = _first_run(job, what, plan)
    if plan.step and not recording.of(events.StoodIn) and not failures.abnormal_end(recording):
        job.progress.end("it could not be put in place")
        return False
    loops = read_loops(recording, parts_evaluations=plan.is_thorough)
    result.python = next((event.python for event in reversed(recording.of(events.Hello))), None)
    result.torch = next((event.torch for event in recording.of(events.ProcessFacts) if event.torch), None)
    result.loaders = list_loaders(recording, loops)
    loader = _choose(recording, result.loaders, job, plan)
    result.failure = failures.abnormal_end(recording)
    has_skipped = loader is not None and recording.of(events.Skipped)
    if plan.skip_steps and not has_skipped and not result.failure and recording.of(events.FirstBatch):
        result.failure = failures.skipped_too_many(plan.skip_steps, recording)
    if result.failure is not None or loader is None:
        result.failure = result.failure or failures.nothing_to_measure(recording, result.loaders, job.pick)
        with contained(result.notes, "the growth of memory before the failure"):
            result.failure.growth = growth_before_a_failure(recording)
        if (hang := result.failure.hang) and len(recording.of(events.JoinedRanks)) > 1:
            trained = (one.iterated_at for one in result.loaders if one.trains and one.iterated_at)
            hang.skips_at = [place for loop in trained for place in skips_in(loop)]
        result.verdict = "failed"
        job.progress.end("failed")
        return False
    loader.tuned = True
    baseline = result.baseline = measure_baseline(recording, loops, loader, config.epochs)
    if baseline.world_size > baseline.ranks:
        loader.not_swept_because = (
            f"Only {baseline.ranks} of {baseline.world_size} ranks run on this machine, and all must get "
            "the same "
            "settings. Run profile on each machine, and give all the results to `loaderdoctor report`."
        )
    if loader.not_swept_because and result.kind == "profile" and loader.traits.has_batches:
        job.note(loader.not_swept_because)
    with contained(baseline.inside.faults, "the fields that the loop reads"):
        note_unread_fields(loader, result.loaders)
    model = Model(result.machine, loader, baseline)
    result.verdict = model.verdict
    result.trials = [timed_trial(model.candidate(), baseline.epoch, baseline.horizon)]
    result.trials[0].baseline = True
    if plan.is_thorough:
        with contained(baseline.inside.faults, "the whole run and the other loaders"):
            add_the_run(job, recording, loops, model)
    _add_figures(job, plan, recording, loops, model)
    if loader.in_background:
        job.note("Another thread reads this loader, so only what the loop itself waits for it counts.")
    cached = baseline.horizon.cached_read_seconds
    if cached is not None and baseline.horizon.epochs > 1 and DRIFT * cached < baseline.read.wall:
        job.note(
            f"{baseline.horizon.own_cache} fills as the script runs: reading a batch took "
            f"{duration(baseline.read.wall)}, and {duration(cached)} once it was cached. The figures count "
            "that for the later epochs. Workers that start anew each epoch would lose this cache."
        )
    if recording.ending == "budget":
        job.note("The budget ended the first run early, so its figures rest on few batches.")
    if pauses := baseline.one_off_pauses:
        job.note(
            f"The figures leave out {plural(len(pauses), 'long step')} ({duration(sum(pauses))}), as for a "
            f"recompile. Nothing like it came again in {plural(baseline.batches_seen, 'batch')}."
        )
    if baseline.stolen_share >= 2 * WORTH_A_WARNING:
        job.note(
            f"This virtual machine's host held its CPUs back for {percent(baseline.stolen_share)} of "
            "the loop. "
            "That lengthens waits, and is not the script's doing."
        )
    if is_busy_machine(baseline.busy_share) and (result.kind == "profile" or result.verdict != "input-bound"):
        job.note(busy_note(baseline.busy_share))
    if recording.tracing_refused:
        job.note(f"Stacks were sampled from inside the script, because {recording.tracing_refused}.")
    if result.machine.missing:
        job.note(f"Not measured on this system: {', '.join(result.machine.missing)}.")
    waiting = f", waiting {percent(baseline.wait_share)}" if loader.traits.has_batches else ""
    job.progress.end(f"{duration(baseline.seconds_per_batch)} a {loader.unit}{waiting}")
    job.save()
    return recording.ending == "exited" or recording.has_run_through
