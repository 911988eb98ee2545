"""Splits the step into the model, the preparation of its inputs, and stalls."""

from bisect import bisect_right
from collections import Counter, defaultdict
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from loaderdoctor.measure.inside.lines import call_name, call_shares, split_stack
from loaderdoctor.measure.recording import Frame, Recording, first
from loaderdoctor.measure.sources import Span, stall_spans
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.marks import STALLING, is_user_file
from loaderdoctor.probe.protocol.parts import DataStatement
from loaderdoctor.probe.protocol.rows import StallRow
from loaderdoctor.record.base import Location
from loaderdoctor.record.result import Parts
from loaderdoctor.record.step import Preparation, Stall

_FEWEST_SAMPLES = 20
_KEPT = 5
_PROGRESS_BARS = ("/tqdm/", "/rich/")


class _Sample(NamedTuple):
    frames: list[Frame]  # from the statement inwards
    weight: int

    @property
    def own(self) -> list[Frame]:
        return [frame for frame in self.frames if is_user_file(frame.file)]


def preparation(recording: Recording, loop: Loop, epoch: Parts) -> list[Preparation]:
    """The tracer says which statements build the inputs, and the sampled stacks what they cost."""
    flow = first(reversed(recording.of(events.DataFlow, pid=loop.pid)))
    if flow is None or not flow.statements:
        return []
    found: dict[int, list[_Sample]] = defaultdict(list)
    in_step = in_all = 0
    for stack in recording.sampled:
        if stack.pid != loop.pid or [(one.file, one.function) for one in stack.frames[:1]] != [(*flow.root,)]:
            continue
        in_all += stack.weight
        part, frames = split_stack(stack.frames)
        if part == "step" and all(frame.function != STALLING for frame in stack.frames):
            in_step += stack.weight
            if not _only_takes_a_batch(frames, loop) and (place := _place_in(frames, flow.statements)):
                found[place[0]].append(_Sample(frames[place[1] :], stack.weight))
    if in_all < _FEWEST_SAMPLES or not epoch.total:
        return []
    # A host that runs ahead of its GPU may wait anywhere, so there only the whole loop is a fair measure.
    if loop.clock == "cuda":
        a_sample = (epoch.wait + epoch.step) / in_all
    else:
        a_sample = (epoch.step - epoch.stalled) / max(1, in_step)
    described = [
        _describe(recording, loop, flow, flow.statements[number], samples, a_sample / epoch.total)
        for number, samples in found.items()
    ]
    for one in described:
        one.samples = in_all // (4 if recording.tracing_refused else 1)  # those are weighed in milliseconds
    total, room = sum(one.share for one in described), (epoch.step - epoch.stalled) / epoch.total
    for one in described:
        one.share *= min(1, room / total) if total else 1
    return sorted(described, key=lambda one: -one.share)


def _only_takes_a_batch(frames: list[Frame], loop: Loop) -> bool:
    """The line of a `for` over the loader frees the last batch, which no dataset could do for it."""
    site = loop.site
    is_a_for = site is not None and site["source"].startswith("for ")
    return bool(site and is_a_for and frames and frames[-1][:2] == (site["file"], site["line"]))


def _place_in(frames: list[Frame], statements: list[DataStatement]) -> tuple[int, int] | None:
    """The outermost data statement on the stack: its number, and the depth of its frame."""
    if any(name in frame.file for frame in frames[-1:] for name in _PROGRESS_BARS):
        return None
    for depth, frame in enumerate(frames):
        callee = frames[depth + 1].function if frames[depth + 1 :] else None
        matches = [
            number
            for number, one in enumerate(statements)
            if one["file"] == frame.file and one["first"] <= frame.line <= one["last"]
            if one["callee"] in (None, callee)
        ]
        if matches:
            return min(matches, key=lambda number: statements[number]["callee"] is not None), depth
    return None


def _describe(
    recording: Recording,
    loop: Loop,
    flow: events.DataFlow,
    statement: DataStatement,
    samples: list[_Sample],
    share_of_a_sample: float,
) -> Preparation:
    weight = sum(sample.weight for sample in samples)
    lines, functions, calls = Counter[tuple[str, int]](), Counter[tuple[str, str]](), Counter[str]()
    for sample in samples:
        lines[sample.own[-1].file, sample.own[-1].line] += sample.weight
        named = [frame for frame in sample.own if not frame.function.startswith("<")] or sample.own[:1]
        functions[named[-1].file, named[-1].function] += sample.weight
    slowest, on_that_line = lines.most_common(1)[0]
    on_the_line = [
        (sample.frames[sample.frames.index(sample.own[-1]) + 1 :], sample.weight)
        for sample in samples
        if (sample.own[-1].file, sample.own[-1].line) == slowest
    ]
    for beneath, its_weight in on_the_line:
        calls.update({call_name(frame): its_weight for frame in beneath[:1]})
    file, function = functions.most_common(1)[0][0]
    full_names = (one["function"] for one in flow.lines if one["file"] == file)
    traced = [one for one in flow.lines if (one["file"], one["line"]) == slowest]
    return Preparation(
        share=weight * share_of_a_sample * _felt_by_the_gpu(recording, loop, samples),
        called_at=_line(recording, statement["file"], samples[0].frames[0].line),
        function=next((name for name in full_names if name.rpartition(".")[2] == function), function),
        location=_line(recording, *slowest),
        line_share=on_that_line / weight,
        line_runs=max((one["runs"] for one in traced), default=1),
        library=calls.most_common(1)[0][0] if calls.total() >= on_that_line / 3 else None,
        calls=call_shares(on_the_line),
        repeats=max((one["runs"] for one in traced if one["is_invariant"]), default=0),
        operands=traced[0]["operands"] if traced else {},
        device=traced[0]["device"] if traced else "cpu",
        reads_what_changes=statement["reads_what_changes"],
    )


def _felt_by_the_gpu(recording: Recording, loop: Loop, samples: list[_Sample]) -> float:
    """The part of the host's time on those lines that the GPU did not hide behind earlier work."""
    if loop.clock != "cuda":
        return 1
    watched = [one for event in recording.of(events.Stretches, pid=loop.pid) for one in event.stretches]
    # Single runs of a line may be too short to be watched. The lines that call it then speak for it.
    for outwards in range(1, 1 + max(len(sample.own) for sample in samples)):
        lines = {(frame.file, frame.line) for sample in samples for frame in sample.own[-outwards:]}
        stretches = [one for one in watched if (one["site"]["file"], one["site"]["line"]) in lines]
        if stretches:
            return min(1, sum(one["on_stream"] for one in stretches) / sum(one["wall"] for one in stretches))
    return 0


def _line(recording: Recording, file: str, line: int) -> Location:
    return Location(file=file, line=line, source=recording.source_lines.get((file, line), ""))


def stalls(recording: Recording, loop: Loop, epoch: Parts) -> list[Stall]:
    """Those that came back within the passes. They share out the epoch's stalled time."""
    gaps = [
        (before.host_left, call.host_entered)
        for trip in loop.passes
        for before, call in pairwise(trip.calls)
        if call.stalled
    ]
    inside = _by_line(recording, loop, gaps)
    seen = sum(span.seconds for spans in inside.values() for span in spans)
    found = [
        Stall(
            work=work,
            location=_line(recording, file, line),
            seconds=fmean(span.seconds for span in spans),
            times_seen=len(spans),
            every=_batches_between(loop, spans),
            share=epoch.stalled / epoch.total * sum(span.seconds for span in spans) / seen,
        )
        for (work, file, line), spans in inside.items()
        if len(spans) > 1 and seen and epoch.total
    ]
    return sorted(found, key=lambda stall: -stall.share)[:_KEPT]


def stalls_between(
    recording: Recording, loop: Loop, stretches: list[tuple[float, float]], epochs: int
) -> list[Stall]:
    """In those stretches outside the passes, which follow that many epochs. Shares are left to the caller."""
    every = {(row.file, row.line): row.every for _, row in recording.rows(StallRow)}
    found = [
        Stall(
            work=work,
            location=_line(recording, file, line),
            seconds=sum(span.seconds for span in spans) / min(epochs, len(spans)),
            times_seen=len(spans),
            every=None,
            every_epochs=every[file, line] if every[file, line] > 1 else max(1, epochs / len(spans)),
            share=0,
        )
        for (work, file, line), spans in _by_line(recording, loop, stretches).items()
    ]
    return sorted(found, key=lambda stall: -stall.seconds / stall.every_epochs)[:_KEPT]


def _batches_between(loop: Loop, spans: list[Span]) -> float:
    calls = (call for trip in loop.passes for call in trip.batches)
    return sum(spans[0].began < call.host_entered < spans[-1].began for call in calls) / (len(spans) - 1)


def _by_line(
    recording: Recording, loop: Loop, gaps: list[tuple[float, float]]
) -> dict[tuple[str, str, int], list[Span]]:
    starts = [began for began, _ in gaps]
    found = defaultdict(list)
    for row, span in stall_spans(recording, loop.pid, loop.clock == "cuda"):
        place = bisect_right(starts, span.began) - 1
        if place >= 0 and span.began < gaps[place][1]:
            found[row.work, row.file, row.line].append(span)
    return found
