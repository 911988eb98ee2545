"""Joins the profiles that several machines made of one distributed run."""

from loaderdoctor import rules
from loaderdoctor.errors import UsageError
from loaderdoctor.record.result import Result


def merge(results: dict[str, Result]) -> Result:
    """The machine that waits most sets the pace, so its figures stand, beside the ranks of all."""
    ranks, loops, waits = {}, set(), {}
    for name, result in results.items():
        baseline, loader = result.baseline, result.tuned_loader
        if baseline is None or loader is None or not baseline.per_rank:
            raise UsageError(f"{name} holds no measurement of a distributed run. Report it on its own.")
        # A monitored loop's key holds its dataset's length, and each rank may have a shard of its own.
        loops.add((loader.dataset if result.history else loader.loop_key, baseline.world_size))
        if len(loops) > 1:
            raise UsageError(f"{name} is of another loop or world size. Give the profiles of one run.")
        for rank in baseline.per_rank:
            if rank.rank in ranks:
                raise UsageError(
                    f"Rank {rank.rank} is in {name} and in another result. Give each machine's once."
                )
            ranks[rank.rank] = rank
        waits[name] = baseline.wait_share
    slowest = max(waits, key=lambda name: waits[name])
    merged = results[slowest].model_copy(deep=True)
    assert merged.baseline is not None and merged.tuned_loader is not None
    merged.baseline.per_rank = [ranks[number] for number in sorted(ranks)]
    growths = (one.baseline.inside.over_time.memory for one in results.values() if one.baseline)
    merged.baseline.inside.over_time.memory = max(
        filter(None, growths), key=lambda one: one.per_step, default=None
    )
    rules.add_findings(merged)
    for result in results.values():  # wrong data on any machine is wrong for all
        known = {finding.id for finding in merged.findings}
        merged.findings[:0] = [f for f in result.findings if f.severity == "error" and f.id not in known]
    merged.notes = [note for note in merged.notes if note != merged.tuned_loader.not_swept_because]
    merged.notes.append(
        f"Merged from {len(results)} machines, with {len(ranks)} of {merged.baseline.world_size} ranks. "
        f"The other figures are those of {slowest}, which waits most."
    )
    return merged
