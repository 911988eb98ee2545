"""A script that joins a running Ray cluster is started only once."""

from loaderdoctor.measure.recording import Recording
from loaderdoctor.probe.protocol import events

NOT_SWEPT = (
    "A sweep runs the script many times, and it must not do so on a Ray cluster that was already running. "
    'To sweep, use ray.init(address="local").'
)
_WHY = (
    "so it was not started again. The cluster's workers are outside the write guard: what they wrote is "
    "real, and loaderdoctor neither measures nor stops them."
)


def why_run_once(recording: Recording) -> str | None:
    if any(event.is_sure for event in recording.of(events.JoinedCluster)):
        return f"The script joined a Ray cluster that was already running, {_WHY}"
    if recording.of(events.JoinedCluster):
        return f"loaderdoctor could not tell whether the script joined a running Ray cluster, {_WHY}"
    return None
