"""Notes which fields of a loader's batches no loop reads."""

from loaderdoctor.record.result import Loader
from loaderdoctor.source.batch_reads import Key, keys_read, other_loops
from loaderdoctor.source.project import Project


def note_unread_fields(tuned: Loader, loaders: list[Loader]) -> None:
    """Every loader over such a dataset counts, since they all run the same code."""
    fields, alike = dict(tuned.contents.fields), [one for one in loaders if one.dataset == tuned.dataset]
    loops = [one.iterated_at for one in alike if one.iterated_at]
    if len(fields) < 2 or len(loops) < len(alike):
        return
    project, read = Project([one.file for one in loops], []), set[Key]()
    later = other_loops(project, {one.name.rpartition(".")[2] for one in alike})
    if later is None:
        return
    for loop in (*loops, *later):
        keys = keys_read(project, loop)
        if not keys or not keys <= fields.keys():  # Then the loop gets something else than these batches.
            return
        read |= keys
    tuned.contents = tuned.contents.model_copy(
        update={"unread": tuple(one for one in fields if one not in read)}
    )
