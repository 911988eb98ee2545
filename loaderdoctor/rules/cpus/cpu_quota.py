from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.units import duration, percent, plural
from loaderdoctor.rules.rule import ANY_LOOP, Rule, severity_of

EXPLANATION = """A container or job quota pauses the run whenever it has used its share of CPU time.

It is measured from the control group's own count of throttled periods, under cgroup v1 or v2. Libraries
size their thread pools by the CPUs installed and do not see the quota. Raise the CPU limit, or keep
workers and threads within it."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    quota, baseline = model.machine.cpu_quota, model.baseline
    if quota is None or baseline.throttled_share < WORTH_A_WARNING:
        return None
    saves = min(baseline.throttled_share, baseline.wait_share + model.step_slowdown)
    return Finding(
        id=RULE.id,
        severity=severity_of(saves),
        summary=f"A quota of {plural(round(quota, 2), 'CPU')} pauses the run",
        detail=(
            f"{model.machine.cpu_quota_source} paused it in {percent(baseline.throttled_share)} of "
            "scheduling periods, "
            f"for {duration(baseline.throttled_seconds)} of CPU time. "
            f"{model.machine.cpus_installed} CPUs are installed."
        ),
        fix=(
            "Raise the limit (docker run --cpus, Kubernetes limits.cpu), "
            "or keep workers and threads within it."
        ),
        saves_share=saves,
        evidence={
            "quota_cpus": quota,
            "throttled_share": baseline.throttled_share,
            "throttled_seconds": baseline.throttled_seconds,
        },
    )


RULE = Rule(
    "cpu-quota",
    EXPLANATION,
    check,
    ANY_LOOP,
    explains=("slow-sample-code", "slow-collate", "too-few-workers", "stragglers"),
)
