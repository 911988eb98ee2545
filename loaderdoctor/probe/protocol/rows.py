"""What happens too often for an event each. Rows travel in bulk, and their times are nanoseconds."""

from __future__ import annotations

from typing import NamedTuple, Union

# For a pool, a batch is one task's result. CALL_SEND hands tasks over, and CALL_WAIT yields nothing.
CALL_ITER, CALL_BATCH, CALL_END, CALL_SHUTDOWN, CALL_SEND, CALL_WAIT = range(6)
PACK_ARGUMENTS, UNPACK_ARGUMENTS, PACK_RESULT, UNPACK_RESULT = range(4)
IN_WORKER = -1  # as a pass's id: a worker does not know its pass, so its pid and the time must tell
OF_A_STALL = 0  # as a pass's id in a CudaRow


class CallRow(NamedTuple):
    pass_id: int
    kind: int
    entered: int
    left: int
    batches: int


class CudaRow(NamedTuple):
    """The same call, on the CUDA stream's clock."""

    pass_id: int
    call: int
    entered: int
    left: int


class FetchRow(NamedTuple):
    pass_id: int
    started: int
    read_wall: int
    read_cpu: int
    read_queued: int
    collate_wall: int = 0
    collate_cpu: int = 0
    collate_queued: int = 0
    from_disk: int = 0  # bytes that were not in the page cache


class QuickFetchRow(NamedTuple):
    """Most very short fetches give only their wall time."""

    pass_id: int
    started: int
    wall: int


class IndicesRow(NamedTuple):
    pass_id: int
    started: int  # as its fetch did
    indices: list[int]
    slowest: int
    slowest_took: int


class SampleCostRow(NamedTuple):
    pass_id: int
    started: int  # as its fetch did
    position: int  # its index in the dataset
    took: int
    size: int


class MemoryRow(NamedTuple):
    """Bytes of the loop's process."""

    pass_id: int
    batches: int  # of the loop, in all its passes
    used: int
    allocated: int
    on_device: int
    batch_size: int


class TaskRow(NamedTuple):
    caller: int  # this and the next make a Tag
    call_site: int | str
    sent: int
    started: int
    wall: int
    cpu: int
    queued: int
    stands_for: int  # tasks, since only some of the shortest are timed
    opens_message: bool


class TransferRow(NamedTuple):
    caller: int
    call_site: int | str
    phase: int
    took: int


class SamplerRow(NamedTuple):
    pass_id: int
    took: int


class CollectionRow(NamedTuple):
    """A pause for the garbage collector."""

    started: int
    took: int


class StallRow(NamedTuple):
    """A call that is neither model nor data. On a GPU, the CudaRow of that number goes with it."""

    number: int
    work: str  # a key of STALLS
    file: str
    line: int
    started: int
    took: int
    every: int = 1  # steps or epochs, by a condition around it


class CalibrationRow(NamedTuple):
    time: int
    fetch_cpu: int  # since the row before
    rounds: int  # of a fixed workload
    rounds_cpu: int


Row = Union[
    CallRow,
    CudaRow,
    FetchRow,
    QuickFetchRow,
    IndicesRow,
    SampleCostRow,
    MemoryRow,
    TaskRow,
    TransferRow,
    SamplerRow,
    CollectionRow,
    StallRow,
    CalibrationRow,
]
