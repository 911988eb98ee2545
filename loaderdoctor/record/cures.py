"""Rewrites of the dataset's code that a sweep considered."""

from loaderdoctor.record.base import Location, Record
from loaderdoctor.record.proof import Compared


class CureTrial(Record):
    id: str
    summary: str
    answers: list[str] = []  # the ids of the findings that it is for
    location: Location | None = None
    other_loader: str | None = None  # its name, for a cure of another loader than the tuned one
    left_out_because: str | None = None  # None: it is in the patch, if the sweep has ended
    compared: list[Compared] = []  # bit for bit
    speedup: float | None = None  # its own, where it was timed with the script's settings
    memory_saved: int | None = None  # by all workers
    cache_bytes: int | None = None  # for the whole dataset


class CuredFile(Record):
    """For `run --with`."""

    file: str  # from the folder where the sweep ran
    digest: str  # of the file as it was
    edits: list[tuple[int, int, str]]  # a range of its lines, and what stands there instead


class CuredScript(Record):
    files: list[CuredFile] | None  # None if the new lines hold a secret, or are not UTF-8
    keys: dict[str, str] = {}  # of the loaders whose keys the cures change
