from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.units import duration, percent
from loaderdoctor.rules.rule import ANY_LOOP, Rule

EXPLANATION = """Fetching a batch mostly waits, on a disk, a network or a lock, and hardly computes.

Each fetch is split into time on a CPU, time queueing for one, and the rest, which is blocked. Blocked
workers need no CPU, so more workers than CPUs can help. The lasting cure is nearer data or fewer, larger
reads."""
_MOSTLY = 0.5


def check(model: Model, trials: list[Trial]) -> Finding | None:
    blocked = model.fetch_blocked / model.fetch_wall
    saves = model.fetch_bound_share * blocked
    if blocked < _MOSTLY or saves < WORTH_A_WARNING:
        return None
    line = model.baseline.inside.hottest("read")
    where = (
        f" {percent(line.share)} of reading is at `{line.location.source}`." if line and line.location else ""
    )
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"Fetching is blocked {percent(blocked)} of the time, as on slow storage",
        detail=(
            f"Of the {duration(model.fetch_wall)} that a {model.loader.unit} takes, "
            f"{duration(model.fetch_cpu)} is computing "
            f"and {duration(model.fetch_queued)} is queueing for a CPU.{where}"
        ),
        fix=(
            "Overlap the waits with more workers, even more than CPUs. Or copy the data to a local disk, "
            "or read it in larger pieces."
        ),
        location=(line and line.location) or model.loader.fetched_at or model.loader.created_at,
        saves_share=saves,
        evidence={
            "wall_seconds": model.fetch_wall,
            "cpu_seconds": model.fetch_cpu,
            "run_queue_seconds": model.fetch_queued,
            "blocked_seconds": model.fetch_blocked,
            "line_share": line and line.share,
            "library_call": line and line.library,
            "file_systems": model.baseline.inside.file_systems,
        },
    )


RULE = Rule("io-wait", EXPLANATION, check, ANY_LOOP)
