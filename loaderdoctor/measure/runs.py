"""One run's figures, for each sample, so that another batch size compares fairly."""

from statistics import fmean, harmonic_mean

from loaderdoctor.measure.diagnosis import takes_fingerprints, unscored_span
from loaderdoctor.measure.recording import Recording
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.rows import CalibrationRow, IndicesRow
from loaderdoctor.record.checks import Run

_FEWEST_CALIBRATIONS = 4


def _calibration_alongside(model: Model, recording: Recording) -> float | None:
    """Seconds for one round of the fixed workload, weighted by how much fetching ran at each speed."""
    fingerprints = takes_fingerprints(model.loader, model.baseline.world_size)
    begin, end = unscored_span(recording, model.loader.loop_key, fingerprints)
    rows = [
        row for _, row in recording.rows(CalibrationRow) if all(row) and not begin < row.time / 1e9 <= end
    ]
    if len(rows) < _FEWEST_CALIBRATIONS:
        return None
    speeds = [row.rounds_cpu / 1e9 / row.rounds for row in rows]
    return float(harmonic_mean(speeds, [row.fetch_cpu for row in rows]))


def run_of(model: Model, recording: Recording | None = None) -> Run:
    """Without its recording, as for a result that holds no runs, there is no calibration."""
    baseline, loader, recording = model.baseline, model.loader, recording or Recording()
    fetched = [len(row.indices) for _, row in recording.rows(IndicesRow)]
    samples = loader.batch_size or fmean(fetched or [1])
    alongside = _calibration_alongside(model, recording)
    alone = [one.nanoseconds / 1e9 / one.rounds for one in recording.of(events.Calibrated) if one.nanoseconds]
    sizes = [event.size for event in recording.of(events.BatchSize, loop=loader.loop_key)]
    return Run(
        cpu=model.fetch_cpu / samples,
        blocked=(baseline.read.blocked + baseline.collate.blocked) / samples,
        seconds=baseline.seconds_per_batch / samples,
        step_seconds=max(0, baseline.step_seconds / samples),
        calibration=alongside or (fmean(alone) if alone else None),
        calibrated_alongside=alongside is not None,
        counts_samples=bool(loader.batch_size) or samples > 1,
        wait_share=baseline.wait_share,
        elsewhere_share=model.share(baseline.epoch.elsewhere),
        startup_seconds=baseline.epoch.startup + baseline.epoch.shutdown,
        pickle_bytes=loader.pickle.copied if loader.pickle else None,
        batch_bytes=fmean(sizes or [baseline.batch_bytes]) / samples,
        worker_memory=max((worker.private_memory or 0 for worker in baseline.workers), default=0) or None,
        busy_share=baseline.busy_share,
    )
