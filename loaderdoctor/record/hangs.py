"""What was seen of a run that stood still."""

from loaderdoctor.record.base import Location, Record


class Death(Record):
    """Of something that the script may be waiting for."""

    who: str
    error: str
    location: Location | None = None


class Hang(Record):
    seconds: float
    set_by: str = "--hang-timeout"  # the option that gave those seconds
    in_loader: bool  # inside a DataLoader's `iter` or `next`
    waits_for: str | None = None  # such as "a pool"
    stands_at: dict[str, Location] = {}  # the user's own line in each stuck stack, the most telling first
    retries_after: str | None = None  # the error that a loop keeps catching; empty if it was not seen
    redraws: bool = False  # a loop draws at random until a draw will do
    forked_after_openmp: bool = False
    skips_at: list[Location] = []  # lines by which one rank can leave out a step that the others take
    deaths: list[Death] = []


class UnevenRanks(Record):
    batches: dict[str, int]  # of one epoch, by rank
    unfinished: list[str] = []  # ranks that had taken that many, and had not come to their end
    location: Location | None = None
    allows_for_it: bool = False
    has_parted: bool = False  # one rank has come to the end of that epoch
