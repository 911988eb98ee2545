from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Storage, Trial
from loaderdoctor.record.units import duration, percent, size
from loaderdoctor.rules.fetch.slow_spot import slow_spot
from loaderdoctor.rules.rule import ANY_LOOP, Rule

EXPLANATION = """Fetching a batch mostly waits, on a disk, a network or a lock, and hardly computes.

Each fetch is split into time on a CPU, time queueing for one, and the rest, which is blocked. Blocked
workers need no CPU, so more workers than CPUs can help. The lasting cure is nearer data or fewer, larger
reads."""
_MOSTLY = 0.5
_NEARER = "the data to a local disk, or read it in larger pieces."


def check(model: Model, trials: list[Trial]) -> Finding | None:
    blocked = model.fetch_blocked / model.fetch_wall
    saves = model.fetch_bound_share * blocked
    if blocked < _MOSTLY or saves < WORTH_A_WARNING:
        return None
    spot = slow_spot(model)
    line, cure = spot.line, spot.cure if spot.cure and spot.cure.saves_waiting else None
    where = (
        f" {percent(line.share)} of reading is at `{line.location.source}`." if line and line.location else ""
    )
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"Fetching is blocked {percent(blocked)} of the time, as on slow storage",
        detail=(
            f"Of the {duration(model.fetch_wall)} that a {model.loader.unit} takes, "
            f"{duration(model.fetch_blocked)} is blocked, {duration(model.fetch_cpu)} is computing "
            f"and {duration(model.fetch_queued)} is queueing for a CPU.{where}{spot.what_was_seen}"
            f"{_traffic(model.baseline.storage)}"
        ),
        fix=cure.text if cure else _fix(model, trials),
        location=spot.location,
        saves_share=saves,
        evidence={
            "wall_seconds": model.fetch_wall,
            "cpu_seconds": model.fetch_cpu,
            "run_queue_seconds": model.fetch_queued,
            "blocked_seconds": model.fetch_blocked,
            "line_share": line and line.share,
            **spot.evidence,
            "store": (cure and cure.source) or None,
            "file_systems": model.baseline.inside.file_systems,
        },
    )


def _traffic(storage: Storage | None) -> str:
    if storage is None or not (storage.requests_a_second and storage.bytes_a_second):
        return ""
    requests, received = storage.requests_a_second, size(storage.bytes_a_second)
    return f" Each second, the loader makes {requests:,.0f} requests and reads {received}."


def _fix(model: Model, trials: list[Trial]) -> str:
    more = [trial for trial in trials if trial.settings["num_workers"] > model.settings["num_workers"]]
    kept_the_data = any(trial.status == "ok" and trial.data for trial in more)
    if not kept_the_data and any(trial.status == "unsafe" for trial in more):
        return f"Copy {_NEARER} More workers would overlap the waits, but are unsafe here."
    if not kept_the_data and model.loader.stream:
        return f"Copy {_NEARER} More workers overlap the waits, but are safe only if the stream is sharded."
    return f"Overlap the waits with more workers, even more than CPUs. Or copy {_NEARER}"


RULE = Rule("io-wait", EXPLANATION, check, ANY_LOOP, settings=("num_workers",), other_cure=f"Copy {_NEARER}")
