from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Trial
from loaderdoctor.record.units import percent
from loaderdoctor.rules.rule import ANY_STEP, Rule

EXPLANATION = """The loop waits for simulators that step one after another.

Sampled stacks give the share of the loop that is spent beneath stable-baselines3's `DummyVecEnv` or
Gymnasium's `SyncVectorEnv`. Both libraries can run each simulator in a process of its own. Simulators that
wait then gain on any machine, and those that compute gain only with free CPUs."""

_SIDE_BY_SIDE = {
    "DummyVecEnv": "Use SubprocVecEnv, as with make_vec_env(..., vec_env_cls=SubprocVecEnv).",
    "SyncVectorEnv": 'Use AsyncVectorEnv, as with make_vec(..., vectorization_mode="async").',
}


def check(model: Model, trials: list[Trial]) -> Finding | None:
    found = model.baseline.environment
    if found is None or not model.waits_for_simulators:
        return None
    # The rest of the loop can account for no more CPU time than its own share.
    is_blocked = model.baseline.main.cpu + model.baseline.main.queued < 1 - found.share / 2
    how = "is mostly blocked, and not computing" if is_blocked else "mostly computes, so it needs free CPUs"
    where = (
        f" Most of that is at `{found.location.source}`, which {how}." if found.location else f" It {how}."
    )
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"Simulators that step one after another take {percent(found.share)} of the loop",
        detail=f"{found.runner} steps each in turn.{where}",
        fix=f"{_SIDE_BY_SIDE[found.runner]} It helps only with several simulators. Those that draw from a "
        "global random generator then get other numbers.",
        location=found.location or model.loader.iterated_at,
        saves_share=found.share,
        evidence={"runner": found.runner, "share": found.share, "blocked": is_blocked},
    )


RULE = Rule("slow-environment", EXPLANATION, check, ANY_STEP, about_speed=False)
