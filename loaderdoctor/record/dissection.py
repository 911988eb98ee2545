"""What a few samples did, traced line by line. Counts and sizes are for one sample, and sizes are bytes."""

from loaderdoctor.record.base import Location, Record


class Work(Record):
    """Of a statement, or of a function that it calls."""

    share: float  # of a sample's time for a statement, and of the statement's for a call
    runs: float
    samples: int  # in which it ran
    results: int  # how many different ones they got

    @property
    def is_constant(self) -> bool:
        return self.samples >= 3 and self.results == 1


class LineWork(Work):
    location: Location
    last_line: int
    turns: float  # its runs, and those of a comprehension in it
    read: float = 0
    made: float = 0
    follows_a_draw: bool = True
    names: list[str] = []  # of its values' classes, and with () of the functions and classes that it names
    calls: dict[str, Work] = {}

    def holds(self, place: Location) -> bool:
        return place.file == self.location.file and self.location.line <= place.line <= self.last_line


class StoreSeen(Record):
    kind: str  # its package and class
    facts: dict[str, bool | int | str | list[int]]  # by attribute


class Dissection(Record):
    samples: int
    entries: int  # calls of the dataset: fewer, where it is asked for whole batches
    read: float = 0
    delivered: float = 0
    unit: str = "sample"  # or "batch", where the dataset joins an unknown number of samples itself
    opens: float = 0
    seeks: float = 0
    connections: float = 0
    requests: float = 0  # over HTTP
    received: float = 0  # from sockets, which `read` may leave out
    draws: bool = True  # whether a random generator moved
    lines: list[LineWork] = []
    stores: list[StoreSeen] = []

    @property
    def bytes_in(self) -> float:
        """From files or sockets. The two counts may overlap, so the larger stands."""
        return max(self.read, self.received)
