from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.units import percent, plural, size
from loaderdoctor.rules.rule import Rule

EXPLANATION = """Forked workers slowly copy the dataset's Python objects, until each holds its own.

Reading an object changes its reference count, so the kernel copies its page. For each attribute with many
objects, the kernel's page map shows how much of it a worker has copied. Arrays and mapped files stay
shared. Pack the attribute into a NumPy array with a fixed type, or an Arrow table."""
_BY_CHANCE, _CLEAR = 0.003, 0.02
_NOTABLE = 20e6
_LARGE = 100e6  # in all workers


def check(model: Model, trials: list[Trial]) -> Finding | None:
    baseline, machine = model.baseline, model.machine
    # A short run reads little of a large dataset, and a few pages are copied by chance.
    read = baseline.batches_seen * (model.loader.batch_size or 1) / max(1, model.settings["num_workers"])
    copied = [
        one
        for one in baseline.inside.copied
        if one.copied_share >= max(_BY_CHANCE, min(_CLEAR, read / one.objects / 2))
    ]
    each = sum(one.size for one in copied)
    if each < _NOTABLE:
        return None
    largest = max(copied, key=lambda one: one.size)
    workers = model.settings["num_workers"] * baseline.ranks
    private = [worker.private_memory for worker in baseline.workers if worker.private_memory]
    return Finding(
        id=RULE.id,
        severity="warning"
        if each * workers >= min(_LARGE, WORTH_A_WARNING * machine.memory_total)
        else "note",
        summary=f"Each worker is copying {largest.path}",
        detail=(
            f"It holds {largest.objects:,} Python objects of {size(largest.size)}, and a worker has copied "
            f"{percent(largest.copied_share)} so far. {plural(workers, 'worker')} are heading for "
            f"{size(each * workers)}, and {size(machine.memory_available)} was free."
        ),
        fix=f'Pack {largest.path} into an Arrow table or one array, as np.array(texts, dtype="S") does.',
        location=model.loader.fetched_at or model.loader.created_at,
        evidence={
            "attribute": largest.path,
            "copied_share": largest.copied_share,
            "private_bytes_per_worker": private,
            "projected_bytes": each * workers,
            "free_bytes": machine.memory_available,
        },
    )


RULE = Rule("copy-on-read", EXPLANATION, check, about_speed=False)
