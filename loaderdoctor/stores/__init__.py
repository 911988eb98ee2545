"""Chooses advice from the evidence. All that is known of a store or a library is one entry in this folder."""

from loaderdoctor.record.units import plural, size
from loaderdoctor.stores import archives, arrays, media, objects, remote, tables, text
from loaderdoctor.stores.evidence import MUCH, Evidence
from loaderdoctor.stores.store import KEPT, ROUNDING, SAME, Advice, Store

STORES: list[Store] = [
    store for module in (archives, arrays, media, objects, remote, tables, text) for store in module.STORES
]
FACTS = {kind: paths for store in STORES for kind, paths in store.facts.items()}
SET_UP_CALLS = sorted({call for store in STORES for call in store.set_up_by})
NO_CURE = "No known cure fits what was seen."
_MANY_TURNS, _MANY_REPEATS = 50, 16


def cure_for(seen: Evidence) -> Advice | None:
    """Returns the most particular advice that the evidence bears out."""
    stores = _stores_in(seen)
    for choose in _IN_ORDER:
        for store in [*stores, None]:
            if advice := choose(seen, store):
                return _completed(advice, store, reads_less=choose in (_kept_open, _read_less, _hoisted))
    return None


def _stores_in(seen: Evidence) -> list[Store]:
    """The one that the line calls comes before those beneath it, as torch.load does before pickle."""
    found = [store for store in STORES if store.share_in(seen) >= MUCH]
    return sorted(found, key=lambda store: (-store.share_in(seen), seen.depth_of(store.signs), store.name))


def _completed(advice: Advice, store: Store | None, reads_less: bool) -> Advice:
    if store is None:
        return advice._replace(saves_waiting=reads_less)
    return advice._replace(
        set_up_by=advice.set_up_by or store.set_up_by,
        saves_waiting=reads_less or store.is_waited_for,
        source=store.name,
    )


def reading_less(seen: Evidence) -> str | None:
    """For a line that is known to load too much, whatever that costs in time."""
    return next((store.read_less.text for store in _stores_in(seen) if store.read_less), None)


def _once_a_batch(seen: Evidence, store: Store | None) -> Advice | None:
    if store is not None or seen.repeats < _MANY_REPEATS:
        return None
    return Advice(
        f"The line runs {seen.repeats:,.0f} times for each batch, and reads nothing that differs from one "
        "sample to the next. Do it once for the batch, and draw all its samples in one call.",
        "If it draws at random, a seeded run then gets other numbers.",
    )


def _its_own(seen: Evidence, store: Store | None) -> Advice | None:
    return store.advise(seen) if store and store.advise else None


def _kept_open(seen: Evidence, store: Store | None) -> Advice | None:
    if store is None or not store.opening or not (place := seen.reopens(store.opening)):
        return None
    how = store.keep_open or (
        "Open it once in each process: keep it in a dict under os.getpid(), so that forked workers do not "
        "share it."
    )
    return Advice(f"The {store.name} is opened anew for each sample. {how}", KEPT, at=place)


def _read_less(seen: Evidence, store: Store | None) -> Advice | None:
    if not (seen.waste and store and store.read_less):
        return None
    advice = store.read_less
    if seen.constant:
        once = "Every traced sample got the same result, so you can also load that once for each path."
        return Advice(f"{advice.change if advice.effect == KEPT else advice.text} {once}", KEPT)
    return advice


def _hoisted(seen: Evidence, store: Store | None) -> Advice | None:
    if store is not None or seen.constant is None:
        return None
    return Advice(
        f"That work gave the same result for all {seen.constant.samples} samples that were traced. "
        "Do it once, and keep the result by its inputs, as functools.lru_cache does.",
        KEPT,
    )


def _made_smaller(seen: Evidence, store: Store | None) -> Advice | None:
    if store is not None or not seen.waste:
        return None
    if seen.read >= seen.handled / 2:
        return Advice("Read only the part that a sample needs.", SAME)
    if seen.never_varies:
        return None
    return Advice(
        "Take the part that a sample needs first, and work on that alone.",
        "That changes the values if the work looks beyond that part, as a blur or a mean does.",
    )


def _vectorised(seen: Evidence, store: Store | None) -> Advice | None:
    is_a_librarys_time = seen.never_varies and not seen.is_unexplained
    if store is not None or seen.turns < _MANY_TURNS or is_a_librarys_time:
        return None
    once = " Nothing random comes before it, so you can also do it once, ahead of training."
    return Advice(
        f"Python runs the line {seen.turns:,.0f} times over. Replace that loop with one operation on the "
        f"whole array, or with a lookup in a dict that is built once.{once if seen.never_varies else ''}",
        ROUNDING if seen.never_varies else f"{ROUNDING} Random draws in it may come out otherwise.",
    )


def _usual(seen: Evidence, store: Store | None) -> Advice | None:
    return store.otherwise if store else None


def _done_once(seen: Evidence, store: Store | None) -> Advice | None:
    if store is not None or not seen.never_varies or seen.traced is None or seen.fixed_length is None:
        return None
    whole = size(seen.fixed_length * seen.traced.delivered)
    more = f" As delivered, all {plural(seen.fixed_length, 'sample')} take {whole}."
    if seen.traced.draws:
        more = " Leave the random steps after it in the dataset."
    return Advice(
        "No random draw was seen before it, so each epoch repeats the same work. Convert the data once, "
        f"ahead of training, and keep or store the result.{more if seen.traced.delivered else ''}",
        KEPT,
    )


_IN_ORDER = (
    _once_a_batch,
    _its_own,
    _kept_open,
    _read_less,
    _hoisted,
    _made_smaller,
    _usual,
    _vectorised,
    _done_once,
)
