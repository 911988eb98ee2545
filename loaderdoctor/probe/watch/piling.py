"""Follows a process's memory as its loops go on, and which of the script's objects grow."""

from __future__ import annotations

import os
import re
import sys
from time import perf_counter_ns
from typing import Any

from ..core.recorder import observer, open_descriptor, recorder
from ..inspect import holders
from ..inspect.filling import filling_line, making_line
from ..inspect.holders import content_size
from ..protocol import events
from ..protocol.parts import Bound, Count, Holder, Site
from ..protocol.rows import MemoryRow
from .loops import Loop, Pass

_READ_EVERY_NS, _READINGS_AT_THAT_PACE = 100_000_000, 100
_FIRST_COUNT, _FEWEST_BETWEEN = 2, 6  # batches
_WORTH_A_COUNT = 32e6  # bytes
_MOST_LOOPS, _MOST_COUNTS, _PASS_ENDS = 6, 8, 2
_MOST_NS = 150_000_000  # for all counts, while memory stays level
_REPORTED = 8
_FIELD = re.compile(rb"(RssAnon|RssShmem|VmSwap|VmData):\s+(\d+)")


def memory_now() -> tuple[int, int]:
    """Bytes in use, apart from mapped files, and bytes allocated, whether touched or not."""
    try:
        descriptor = open_descriptor("/proc/self/status", os.O_RDONLY)
    except OSError:  # not Linux, or no descriptor is left
        return 0, 0
    try:
        fields = {name: int(count) * 1024 for name, count in _FIELD.findall(os.read(descriptor, 8192))}
    finally:
        os.close(descriptor)
    allocated = fields.pop(b"VmData", 0) + fields.get(b"RssShmem", 0)
    return sum(fields.values()), allocated


class _Track:
    def __init__(self) -> None:
        self.current: Pass | None = None
        self.earlier = 0  # batches, of the passes before it
        self.due = self.readings = self.pass_ends = 0
        self.used = 0  # bytes, at the last count
        self.least_on_device = 0
        self.counted_at: list[int] = []
        self.counts: dict[holders.Identity, list[Count]] = {}
        self.lines: dict[holders.Identity, tuple[Site | None, Bound]] = {}

    def batches(self, current: Pass) -> int:
        if current is not self.current:
            self.earlier += self.current.batches if self.current else 0
            self.current = current
        return self.earlier + current.batches


class Piling:
    """Objects are counted before and after the timed window, and within it only if memory grows."""

    def __init__(self) -> None:
        self._tracks: dict[Loop, _Track] = {}
        self._spent = 0
        self._knows_the_device = False

    @observer
    def after_batch(self, current: Pass, batch: Any, now: int, device: int | None) -> None:
        """`device` is the CUDA device, once the script has started on it."""
        if current.loop not in self._tracks and len(self._tracks) >= _MOST_LOOPS:
            return
        track = self._tracks.get(current.loop) or self._tracks.setdefault(current.loop, _Track())
        batches = track.batches(current)
        is_first = not track.counted_at and batches >= _FIRST_COUNT
        if now < track.due and not is_first:
            return
        track.readings += 1
        track.due = now + _READ_EVERY_NS * (1 + track.readings // _READINGS_AT_THAT_PACE)
        used, allocated = memory_now()
        on_device = 0 if device is None else sys.modules["torch.cuda"].memory_allocated(device)
        row = MemoryRow(current.id, batches, used, allocated, on_device, content_size(batch))
        recorder.queue_of(MemoryRow).append(row)
        track.least_on_device = min(track.least_on_device or on_device, on_device)
        if on_device - track.least_on_device >= _WORTH_A_COUNT and not self._knows_the_device:
            self._knows_the_device = True
            properties = sys.modules["torch.cuda"].get_device_properties(device)
            recorder.emit(events.DeviceMemory(size=properties.total_memory))
        has_grown = used + on_device - track.used >= _WORTH_A_COUNT
        if is_first or (has_grown and track.counted_at and batches >= 3 * track.counted_at[-1]):
            track.used = used + on_device
            self._count(track, current, is_wanted=not is_first)

    @observer
    def count(self, current: Pass, ends_pass: bool = False) -> None:
        if track := self._tracks.get(current.loop):
            track.pass_ends += ends_pass
            if not ends_pass or track.pass_ends <= _PASS_ENDS:
                self._count(track, current, is_wanted=any(site for site, _ in track.lines.values()))

    def _count(self, track: _Track, current: Pass, is_wanted: bool) -> None:
        batches, began = track.batches(current), perf_counter_ns()
        is_too_soon = bool(track.counted_at) and batches < track.counted_at[-1] + _FEWEST_BETWEEN
        if is_too_soon or len(track.counted_at) >= _MOST_COUNTS or (self._spent > _MOST_NS and not is_wanted):
            return
        track.counted_at.append(batches)
        grown = []
        census = holders.by_identity(holders.census())
        for key, held in census.items():
            if held.wide_type:
                recorder.emit(_wide_store(held))
            counts = track.counts.setdefault(key, [])
            counts.append(Count(batches=batches, entries=held.entries, size=held.size))
            if held.entries >= min(one["entries"] for one in counts) + _FEWEST_BETWEEN // 2:
                grown.append(key)
        grown.sort(key=lambda key: _weight(census[key]), reverse=True)
        found = [_described(key, census[key], track) for key in grown[:_REPORTED]]
        if found:
            recorder.emit(events.Grown(loop=current.loop.key, batches=batches, holders=found))
        self._spent += perf_counter_ns() - began


def _wide_store(held: holders.Held) -> events.WideStore:
    site = (held.kind == "container" and filling_line(held)[0]) or making_line(held)
    return events.WideStore(
        path=held.path,
        dtype=held.wide_type,
        size=held.entries if held.kind == "array" else held.size,
        needed=held.cells,
        site=site,
    )


def _weight(held: holders.Held) -> tuple[bool, int]:
    return held.kind == "graph" or held.in_graphs, held.size


def _described(key: holders.Identity, held: holders.Held, track: _Track) -> Holder:
    if key not in track.lines:
        track.lines[key] = filling_line(held)
    site, bound = track.lines[key]
    return Holder(
        path=held.path,
        name=held.names[-1].word,
        kind="graphs" if held.in_graphs else held.kind,
        counts=track.counts[key],
        is_beyond_counting=held.kind == "graph" and held.entries >= holders.MOST_NODES,
        viewed_share=held.viewed / max(1, held.size),
        is_shared=held.is_shared,
        is_in_dataset=held.is_in_dataset,
        bound="limited" if held.is_bounded else bound,
        site=site,
    )
