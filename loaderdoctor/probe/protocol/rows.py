"""Rows."""

from __future__ import annotations

ROW_KINDS = ("calls", "cuda", "fetches", "indices", "tasks", "transfers", "sampling", "pauses", "calibration")
# A `calls` row is [pass, kind, entered, left, batches]. A `cuda` row is [pass, call number, entered, left].
# For a pool, a batch is one task's result; CALL_SEND hands tasks over, and CALL_WAIT yields nothing.
CALL_ITER, CALL_BATCH, CALL_END, CALL_SHUTDOWN, CALL_SEND, CALL_WAIT = range(6)
# A `tasks` row is [caller's pid, pass, sent, started, wall, CPU and run-queue time, tasks that it stands for,
# whether it opened a message]. A `transfers` row is [caller's pid, pass, phase, time]. A Ray worker knows
# neither pid nor pass, and gives 0 and the function's name.
PACK_ARGUMENTS, UNPACK_ARGUMENTS, PACK_RESULT, UNPACK_RESULT = range(4)
# An `indices` row is [pass, when the fetch started, its indices, the slowest of them, that one's time].
# A `sampling` row is [pass, time in the sampler]. A `pauses` row is [started, time] of a garbage collection.
# A `fetches` row is [pass, started, then wall, CPU and run-queue time of reading, then of collating].
# A `calibration` row is [time, CPU time of fetches since the last, rounds of a workload, their CPU time].
# Most very short fetches give only [pass, started, wall].
IN_WORKER = -1  # a worker does not know its pass; its pid and the time say which it is
