"""Proves the very fix that a sweep would hand over."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from loaderdoctor.job import Job
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.proof import Compared
from loaderdoctor.record.result import DataVerdict, Loader, Reason, Result
from loaderdoctor.record.settings import Settings, changes_from, combine
from loaderdoctor.record.version import Version
from loaderdoctor.verify.data_check import moves_the_fetch
from loaderdoctor.verify.hazard import DataCheck, Hazard, of_this_kind
from loaderdoctor.verify.rehearsal import Outcome, Pair, Rehearsal

if TYPE_CHECKING:
    from loaderdoctor.fix.editing import Rewrite
    from loaderdoctor.fix.patch import Fix

_READ_BACK = ("executor", "num_workers", "start_method", "persistent_workers", "prefetch_factor")


class OutOfBudget(Exception):
    pass


@dataclass
class Proof:
    """Without a hazard, the fix may be advised."""

    hazard: Hazard | None = None
    verdict: DataVerdict | None = None
    caveats: list[str] = field(default_factory=list)
    compared: list[Compared] = field(default_factory=list)
    doubt: str | None = None  # what was not seen, though settings alone cannot change it
    fix: "Fix | None" = None
    no_patch_because: str | None = None
    reached: dict[str, Settings] = field(default_factory=dict)  # what the fix changes, by loader
    keys: dict[str, str] = field(default_factory=dict)  # of the loaders, without the fix and with it
    loop_keys: dict[str, str] = field(default_factory=dict)  # likewise
    is_exact: bool = False  # Every byte was the same, in two passes over the same samples.
    blamed: dict[str, Hazard] = field(default_factory=dict)  # by loader, where its own settings are at fault

    def patched(self, loader: Loader) -> tuple[Version, Loader] | None:
        """Returns the patched script, and that loader as it is known there."""
        if self.fix is None or loader.key not in self.keys or loader.loop_key not in self.loop_keys:
            return None
        cuts = [self.loop_keys[key] for key in loader.needs_cuts if key in self.loop_keys]
        names = {
            "key": self.keys[loader.key],
            "loop_key": self.loop_keys[loader.loop_key],
            "needs_cuts": cuts,
        }
        return self.fix.version, loader.model_copy(update=names)


class Prover:
    def __init__(self, job: Job, tuned: Model) -> None:
        self._job = job
        self._rehearsal = Rehearsal(job, tuned)
        self._of_cures: dict[tuple[Rewrite, ...], Proof] = {}
        self.likely_fix = ""  # in words, to be shown as its rehearsal begins
        self._shown = ""
        self._copied: Version | None = None  # the script as it is, if it has been rehearsed in a copy

    @property
    def seconds_to_prove_another(self) -> float:
        """The script as it is has been rehearsed, so this takes one run."""
        return self._rehearsal.longest_seconds

    def prove_cures(self, model: Model, cures: "Sequence[Rewrite]") -> Proof:
        """With the script's own settings, every byte must be the same."""
        if (key := tuple(cures)) not in self._of_cures:
            self._of_cures[key] = self.prove(model, model.candidate(), {}, cures)
        proof = self._of_cures[key]
        if proof.hazard or proof.is_exact:
            return proof
        if proof.doubt:
            return _unproved(model.settings, proof.doubt)
        if proof.verdict == "identical":
            return _unproved(model.settings, "Its values are rounded differently, and so not the same bits.")
        why = "Two runs of the script as it is differ, so the cure cannot be proved bit for bit."
        return _unproved(model.settings, why)

    def prove(
        self,
        model: Model,
        candidate: Candidate,
        earlier: dict[str, Settings],
        cures: "Sequence[Rewrite]" = (),
    ) -> Proof:
        """`earlier` is the advice for other loaders, which the fix holds too."""
        for loader in self._job.whole_result.loaders:
            if loader.key in earlier and loader.key not in candidate.loaders:
                candidate = candidate.changed(earlier[loader.key], loader)
        self._rehearsal.repeats |= bool(cures)
        proof = self._of_the_patch(model, candidate, cures)
        if isinstance(proof, Proof) and cures and not (proof.hazard or proof.patched(model.loader)):
            return _unproved(candidate.settings, "The cured loop was not found again, so it cannot be timed.")
        if isinstance(proof, Proof):
            return proof
        if cures:  # overrides would leave them out
            return _unproved(candidate.settings, proof)
        known = {one.key for one in self._job.whole_result.loaders if one.traits.has_dataset}
        others = {key: settings for key, settings in earlier.items() if key in known}
        self._show_the_likely_fix()
        self._rehearsal.dropped = set()
        outcome = self._rehearsal.of_overrides(model, candidate.changes, others)
        judged = replace(self._judge(outcome, model, candidate), no_patch_because=proof or None)
        if self._job.typed and model.loader.tasks and candidate.settings["executor"] == "inline":
            from loaderdoctor.fix.patch import lost_by_going_inline

            judged.caveats += lost_by_going_inline(self._job.whole_result, self._job.typed, model.loader)
        return judged

    def _show_the_likely_fix(self) -> None:
        if self.likely_fix != self._shown:
            self._shown = self.likely_fix
            self._job.progress.begin("The likely fix, not yet proved")
            self._job.progress.end(self.likely_fix)

    def _of_the_patch(self, model: Model, candidate: Candidate, cures: "Sequence[Rewrite]") -> Proof | str:
        """Returns the proof, or the reason why there is no patch to prove."""
        from loaderdoctor.fix.patch import write_fix  # its parser takes a while to import
        from loaderdoctor.source.refusal import NoSafeEdit

        job, harmful = self._job, None
        caps: dict[str, int] = {}
        result = job.whole_result
        if job.typed is None:
            return ""
        calls_tasks = bool(model.loader.tasks) and candidate.settings["executor"] == "inline"
        if calls_tasks and model.loader.fetched_at is None:
            return "The task is a library's function, so a patch that calls it could not be rehearsed."
        while True:
            try:
                fix = write_fix(result, job.typed, job.config.python or "python", candidate, caps, cures)
            except NoSafeEdit as reason:
                return harmful or str(reason)
            self._show_the_likely_fix()
            if self._copied and not fix.version.files:  # In the same place, that baseline serves again.
                fix = replace(fix, version=replace(fix.version, files=self._copied.files))
            unchanged = fix.version.undone() if fix.version.files else None
            if _moves_a_fetch(result, candidate) and self._rehearsal.has_unpinned_draws(unchanged, model):
                if cures and (alone := self.prove_cures(model, cures)).hazard:
                    return alone
                self._rehearsal.run_the_controls(unchanged, model)
            self._rehearsal.dropped = fix.dropped
            outcome = self._rehearsal.of_versions(unchanged, fix.version, model, calls_tasks)
            if outcome.no_baseline and outcome.no_baseline.code is not Reason.BUDGET and fix.version.files:
                return f"The script does not run in a copy of its folder. {outcome.no_baseline.text}"
            self._copied = self._copied if outcome.no_baseline else unchanged
            if outcome.problem and outcome.problem.code is Reason.SCRIPT_FAILED and not outcome.pairs:
                # No loader ran, so the fault is in how the patch spells the change.
                why = f"The patch that loaderdoctor wrote for it does not run. {outcome.problem.text}"
                return _unproved(candidate.settings, why)
            proof = self._judge(outcome, model, candidate)
            if proof.hazard is None:
                unseen = _unseen_sharers(outcome, result, job.typed, candidate)
                if not (held := [one for one in unseen if one.key not in caps]):
                    return self._with_fix(proof, fix, outcome, candidate)
                caps |= {one.key: one.settings["num_workers"] for one in held}
                result = result.model_copy(update={"loaders": [*result.loaders, *held]})
                continue
            lower = {
                key: cap for key, cap in _caps_for(outcome, candidate).items() if cap < caps.get(key, cap + 1)
            }
            if not lower:
                return proof
            caps, harmful = caps | lower, proof

    def _with_fix(self, proof: Proof, fix: "Fix", outcome: Outcome, candidate: Candidate) -> Proof | str:
        counts = {settings["num_workers"] for settings in candidate.loaders.values()}
        for pair in outcome.pairs:
            wanted = candidate.changes_of(pair.loader) if pair.loader else {}
            for name in wanted.keys() & pair.after.settings.keys() & set(_READ_BACK):
                now = pair.after.settings[name]
                if now != wanted[name] and not (
                    name == "num_workers" and now in counts - {0} and now > wanted[name]
                ):
                    return f"A patch was rehearsed, and did not take effect: {name} was still {now}."
        proof.keys = {pair.before.key: pair.after.key for pair in outcome.pairs}
        proof.loop_keys = {
            old: new
            for one in outcome.pairs
            for old, new in zip(one.before.loops, one.after.loops, strict=False)
        }
        proof.fix, proof.caveats = fix, [*fix.caveats, *proof.caveats]
        return proof

    def _judge(self, outcome: Outcome, model: Model, candidate: Candidate) -> Proof:
        settings, failed = candidate.settings, outcome.no_baseline or outcome.problem
        if failed and failed.code is Reason.BUDGET:
            raise OutOfBudget
        if outcome.no_baseline:
            reason = f"Its data could not be checked. {outcome.no_baseline.text}"
            return Proof(Hazard(reason, lambda _: True, Reason.UNCHECKED))
        for pair, hazard in outcome.harmed:
            is_beside = pair.is_left_as_it_is and pair.before.key not in candidate.loaders
            if hazard.because is Reason.UNCHECKED and is_beside and not model.loader.tasks:
                pair.check = DataCheck("same-samples", verify=[hazard.reason], doubt=hazard.reason)
        if outcome.harmed and not (outcome.problem and outcome.harmed[0][1].because is Reason.UNCHECKED):
            return Proof(_for_the_swept_loader(*outcome.harmed[0], model, settings), blamed=_blamed(outcome))
        if outcome.problem and outcome.problem.code is Reason.SCRIPT_FAILED:
            reason = f"With this change, the rehearsal failed. {outcome.problem.text}"
            return Proof(of_this_kind(settings, reason, Reason.BREAKS_THE_RUN))
        is_there = any(pair.loader and pair.loader.key == model.loader.key for pair in outcome.pairs)
        if outcome.problem or not is_there:
            why = outcome.problem.text if outcome.problem else "The rehearsal did not reach the tuned loop."
            return Proof(of_this_kind(settings, f"Its data could not be checked. {why}", Reason.UNCHECKED))
        if outcome.gone:
            why = f"With this change, {outcome.gone[0]} was not seen, so its data could not be checked."
            return _unproved(settings, why)
        reached = {
            pair.before.key: changes
            for pair in outcome.pairs
            if not model.loader.tasks and (changes := _changes(pair))
        }
        doubt = next((f"{one.name}: {one.check.doubt}" for one in outcome.pairs if one.check.doubt), None)
        proof = Proof(None, outcome.verdict, outcome.caveats, outcome.compared, doubt, reached=reached)
        has_two_passes = any(one.passes > 1 for one in proof.compared)
        proof.doubt = proof.doubt or (None if has_two_passes else "No second epoch could be rehearsed.")
        proof.is_exact = self._rehearsal.repeats and not proof.doubt and outcome.has_the_same_bits
        return proof


def _unproved(settings: Settings, reason: str) -> Proof:
    return Proof(of_this_kind(settings, reason, Reason.UNCHECKED))


def _blamed(outcome: Outcome) -> dict[str, Hazard]:
    """Other values in one loader may be the doing of another, so only dangers with a known cause count."""
    return {
        pair.before.key: hazard
        for pair, hazard in outcome.harmed
        if pair.check.has_a_known_cause and not pair.is_left_as_it_is
    }


def _moves_a_fetch(result: Result, candidate: Candidate) -> bool:
    loaders = (one for one in result.loaders if one.traits.has_dataset)
    return any(
        moves_the_fetch(one.settings, combine(one.settings, candidate.changes_of(one))) for one in loaders
    )


def _changes(pair: Pair) -> Settings:
    changes = changes_from(pair.before.settings, pair.after.settings)
    return {name: value for name, value in changes.items() if name in _READ_BACK}


def _caps_for(outcome: Outcome, candidate: Candidate) -> dict[str, int]:
    """The most workers that are safe, for loaders that only share the setting."""
    caps: dict[str, int] = {}
    for pair, hazard in outcome.harmed:
        now, then = pair.before.settings["num_workers"], pair.after.settings["num_workers"]
        if pair.before.key in candidate.loaders or then <= now:
            return caps
        is_one_safe = not now and then > 1 and not hazard.applies({**pair.after.settings, "num_workers": 1})
        caps[pair.before.key] = 1 if is_one_safe else now
    return caps


def _unseen_sharers(outcome: Outcome, result: Result, typed: list[str], candidate: Candidate) -> list[Loader]:
    """Returns the loaders that would get more workers from a shared setting, and that were not rehearsed."""
    from loaderdoctor.fix.origins import Origins

    tuned = candidate.tuned
    gaining = [
        one
        for one in (tuned, *result.loaders)
        if not one.tasks and candidate.changes_of(one).get("num_workers", 0) > one.settings["num_workers"]
    ]
    if tuned.tasks or not gaining:
        return []
    bare: dict[str, object] = {"number": None, "asked_for_at": None, "called_from": [], "dataset": "a loader"}
    later = [tuned.model_copy(update={**bare, "key": str(at), "created_at": at}) for at in outcome.unbuilt]
    seen = {str(pair.loader.created_at) for pair in outcome.pairs if pair.loader}
    unseen = [one for one in (*outcome.unreached, *later) if str(one.created_at) not in seen]
    origins = Origins([*result.loaders, *later], typed)
    shared = [origins.of(one, "num_workers") for one in gaining]
    return [one for one in unseen if origins.of(one, "num_workers") in shared]


def _for_the_swept_loader(pair: Pair, hazard: Hazard, model: Model, settings: Settings) -> Hazard:
    if pair.before.key == model.loader.key:
        return hazard
    reason = f"It reaches {pair.name} too. {hazard.reason}"
    if "num_workers" not in _changes(pair):
        return of_this_kind(settings, reason, hazard.because)
    own = pair.before.settings

    def applies(other: Settings) -> bool:
        return hazard.applies(combine(own, {"num_workers": other["num_workers"]}))

    return Hazard(reason, applies, hazard.because)
