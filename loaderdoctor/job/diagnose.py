"""The first run: the script as it is."""

from loaderdoctor.job import Job
from loaderdoctor.measure import failures
from loaderdoctor.measure.conditions import busy_note, is_busy_machine
from loaderdoctor.measure.diagnosis import choose_loader, list_loaders, measure_baseline
from loaderdoctor.measure.runs import run_of
from loaderdoctor.measure.timeline import read_loops
from loaderdoctor.measure.trials import timed_trial
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.plan import DIAGNOSE, Plan
from loaderdoctor.record.result import WORTH_A_WARNING
from loaderdoctor.record.units import duration, percent, plural

WAVES = 3  # of a pool's tasks


def first_plan(job: Job) -> Plan:
    return Plan(
        DIAGNOSE,
        {},
        pick=job.pick,
        window_seconds=job.config.window,
        waves=WAVES,
        linger_seconds=job.linger_seconds,
    )


def diagnose(job: Job, what: str = "Watching the script as it is", plan: Plan | None = None) -> None:
    result, config = job.result, job.config
    recording = job.run(what, plan or first_plan(job))
    if failures.lost_another_machine(recording):
        recording.ending = "done"
    loops = read_loops(recording)
    result.python = next((event.python for event in reversed(recording.of(events.Hello))), None)
    result.torch = next((event.torch for event in recording.of(events.ProcessFacts) if event.torch), None)
    result.loaders = list_loaders(recording, loops)
    loader = choose_loader(recording, result.loaders, job.pick)
    result.failure = failures.abnormal_end(recording)
    if result.failure is not None or loader is None:
        result.failure = result.failure or failures.nothing_to_measure(recording, result.loaders, job.pick)
        result.verdict = "failed"
        job.progress.end("failed")
        return
    loader.tuned = True
    baseline = result.baseline = measure_baseline(recording, loops, loader, config.epochs)
    if baseline.world_size > baseline.ranks:
        loader.not_swept_because = (
            f"Only {baseline.ranks} of {baseline.world_size} ranks run on this machine, and all must get "
            "the same "
            "settings. Run profile on each machine, and give all the results to `loaderdoctor report`."
        )
    if loader.not_swept_because and result.kind == "profile":
        job.note(loader.not_swept_because)
    model = Model(result.machine, loader, baseline)
    result.verdict, result.runs = model.verdict, [run_of(model, recording)]
    result.trials = [timed_trial(model.candidate(), baseline.epoch, baseline.horizon)]
    result.trials[0].baseline = True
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
    job.progress.end(
        f"{duration(baseline.seconds_per_batch)} a {loader.unit}, waiting {percent(baseline.wait_share)}"
    )
    job.save()
