"""From the watched steps to the lines that wait for the GPU or copy to it from pageable memory."""

from collections import Counter, defaultdict

from loaderdoctor.measure.recording import Recording, location
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.parts import Stretch
from loaderdoctor.record.inside import DeviceLine

_WAKE_UP_NS = 1_500_000  # that the host may need, once the stream has caught up
_SHORTEST_WAIT_NS = 500_000
_MOSTLY = 0.8


def device_lines(recording: Recording, loop: Loop) -> tuple[list[DeviceLine], list[DeviceLine]]:
    watched = recording.of(events.Stretches, pid=loop.pid)
    stretches = [stretch for event in watched for stretch in event.stretches]
    steps = max((event.step_count for event in watched), default=0)
    copies = [one for one in stretches if one["copied"]]
    waits = [one for one in stretches if _is_a_wait(one) and not any(_holds(one, copy) for copy in copies)]
    # Where one call only contains another that waits, the inner line gets the blame.
    innermost = [
        one
        for one in waits
        if not any(
            _holds(one, inner) and inner["wall"] >= _MOSTLY * one["wall"]
            for inner in waits
            if inner is not one
        )
    ]
    outermost = [
        one for one in innermost if not any(_holds(outer, one) for outer in innermost if outer is not one)
    ]
    # A busy machine wakes the host late in some steps, so only a few must end right on time.
    on_time = Counter(_line_of(one) for one in outermost if _ends_on_time(one))
    proven = [one for one in outermost if on_time[_line_of(one)] >= steps / 3]
    return (
        _by_line([(one, one["wall"] - one["on_stream"]) for one in proven], steps),
        _by_line([(one, min(one["wall"], one["on_stream"])) for one in copies], steps),
    )


def _is_a_wait(stretch: Stretch) -> bool:
    wall = stretch["wall"]
    return bool(stretch["caught_up"] and wall >= _SHORTEST_WAIT_NS and stretch["on_stream"] <= 0.4 * wall)


def _ends_on_time(stretch: Stretch) -> bool:
    return bool(stretch["on_stream"] <= max(_WAKE_UP_NS, 0.1 * stretch["wall"]))


def _line_of(stretch: Stretch) -> tuple[str, int]:
    return stretch["site"]["file"], stretch["site"]["line"]


def _holds(outer: Stretch, inner: Stretch) -> bool:
    return bool(
        outer["began"] <= inner["began"] and inner["began"] + inner["wall"] <= outer["began"] + outer["wall"]
    )


def _by_line(timed: list[tuple[Stretch, int]], steps: int) -> list[DeviceLine]:
    """Only what most steps do: host work can end just as the stream catches up, by chance."""
    groups: dict[tuple[str, int], list[tuple[Stretch, int]]] = defaultdict(list)
    for stretch, nanoseconds in timed:
        groups[_line_of(stretch)].append((stretch, nanoseconds))
    lines = [
        DeviceLine(
            location=location(group[0][0]["site"]),
            seconds=sum(nanoseconds for _, nanoseconds in group) / steps / 1e9,
            size=sum(stretch["copied"] for stretch, _ in group) // steps,
            steps=steps,
        )
        for group in groups.values()
        if len({stretch["step"] for stretch, _ in group}) > steps / 2
    ]
    return sorted(lines, key=lambda line: -line.seconds)
