"""One run's figures, for each sample, so that another batch size compares fairly."""

from statistics import fmean

from loaderdoctor.analysis.model import Model
from loaderdoctor.analysis.recording import Recording
from loaderdoctor.checks import Run

_FEWEST_CALIBRATIONS = 4


def run_of(model: Model, recording: Recording | None = None) -> Run:
    """Without its recording, as for a result that holds no runs, there is no calibration."""
    baseline, loader, events = model.baseline, model.loader, recording or Recording()
    fetched = [len(row[2]) for event in events.of("indices") for row in event["rows"]]
    samples = loader.batch_size or fmean(fetched or [1])
    rows = [row for event in events.of("calibration") for row in event["rows"]]
    alongside = len(rows) >= _FEWEST_CALIBRATIONS
    rows = rows if alongside else [(one["rounds"], one["nanoseconds"]) for one in events.of("calibrated")]
    rounds, nanoseconds = (sum(row[column] for row in rows) for column in (0, 1))
    sizes = [event["size"] for event in events.of("batch_size", loop=loader.loop_key)]
    return Run(
        cpu=model.fetch_cpu / samples,
        blocked=(baseline.read.blocked + baseline.collate.blocked) / samples,
        seconds=baseline.seconds_per_batch / samples,
        step_seconds=max(0, baseline.step_seconds / samples),
        calibration=nanoseconds / 1e9 / rounds if nanoseconds else None,
        calibrated_alongside=alongside,
        counts_samples=bool(loader.batch_size) or samples > 1,
        wait_share=baseline.wait_share,
        startup_seconds=baseline.epoch.startup + baseline.epoch.shutdown,
        pickle_bytes=loader.pickle.copied if loader.pickle else None,
        batch_bytes=fmean(sizes or [baseline.batch_bytes]) / samples,
        worker_memory=max((worker.private_memory or 0 for worker in baseline.workers), default=0) or None,
        busy_share=baseline.busy_share,
    )
