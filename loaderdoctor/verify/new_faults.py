"""Runs the rules on the changed script, which must bring no new error and threaten no limit."""

from loaderdoctor import rules
from loaderdoctor.measure.diagnosis import list_loaders, measure_baseline
from loaderdoctor.measure.inside import DATA_CHECKS
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import Finding, Reason, Result
from loaderdoctor.rules.rule import Rule
from loaderdoctor.verify.hazard import Hazard, of_this_kind

_THREATENED_LIMITS = ("fd-exhaustion", "shm-exhaustion")


def new_trouble(before: list[Finding], after: list[Finding]) -> Finding | None:
    """An error, or a limit that the run would reach."""

    def is_grave(finding: Finding) -> bool:
        return finding.severity == "error" or (
            finding.id in _THREATENED_LIMITS and finding.severity != "note"
        )

    known = {finding.id for finding in before if is_grave(finding)}
    return next((finding for finding in after if is_grave(finding) and finding.id not in known), None)


def model_of(recording: Recording, model: Model, patched: Candidate) -> Model:
    """Of a timed trial of the fix. Only one that was watched describes its loader anew."""
    loops = read_loops(recording)
    described = (one for one in list_loaders(recording, loops) if one.loop_key == patched.tuned.loop_key)
    loader = next(described, patched.tuned).model_copy(update={"tuned": True, "settings": patched.settings})
    loader.needs_cuts = patched.tuned.needs_cuts
    baseline = measure_baseline(recording, loops, loader, model.baseline.horizon.epochs)
    baseline.setup_seconds, baseline.import_seconds = (
        model.baseline.setup_seconds,
        model.baseline.import_seconds,
    )
    if step := model.baseline.assumed_step:  # the script's own code did not run between the passes
        baseline.assumed_step, baseline.inside.order = step, model.baseline.inside.order
    return Model(model.machine, loader, baseline)


def _unchecked(patched: Candidate, what: str) -> Hazard:
    reason = f"A fault in loaderdoctor, and not in your script, kept it from running {what} on the fix."
    return of_this_kind(patched.settings, reason, Reason.UNCHECKED)


def watch_the_rules(recording: Recording, model: Model, patched: Candidate) -> Hazard | None:
    fixed = model_of(recording, model, patched)
    own = model.loader.model_copy(update={"tuned": True})
    before, after = (
        Result(verdict=model.verdict, machine=model.machine, loaders=[one], baseline=figures)
        for one, figures in ((own, model.baseline), (fixed.loader, fixed.baseline))
    )
    rules.add_findings(before)
    for rule in rules.add_findings(after):
        if not (isinstance(rule, Rule) and rule.about_speed):
            return _unchecked(patched, f"the check for {rule.id}")
    if any(DATA_CHECKS in note for note in after.notes):
        return _unchecked(patched, DATA_CHECKS)
    if (finding := new_trouble(before.findings, after.findings)) is None:
        return None
    because = Reason.CHANGES_DATA if finding.severity == "error" else Reason.BREAKS_THE_RUN
    place = f" ({finding.location})" if finding.location else ""
    return of_this_kind(patched.settings, f"It would bring a new fault: {finding.summary}{place}.", because)
