"""Which stretches of a watched step were waits for the GPU. Times are milliseconds."""

import pytest

from loaderdoctor.measure.inside.device import device_lines
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol import events


def stretch(line, wall, on_stream, began=0, caught_up=True, steps=range(6), copied=0):
    site = {"file": "train.py", "line": line, "source": ""}
    times = {"wall": wall * 1e6, "on_stream": on_stream * 1e6, "caught_up": caught_up}
    return [
        {"step": step, "site": site, "began": (100 * step + began) * 1e6, **times, "copied": copied}
        for step in steps
    ]


def found(stretches):
    recording = Recording([events.Stretches(pid=1, step_count=6, stretches=stretches)])
    kinds = device_lines(recording, Loop("loop", "L", 1, None))
    return [{line.location.line: round(line.seconds * 1e3) for line in lines} for lines in kinds]


@pytest.mark.parametrize(
    "stretches",
    [
        pytest.param(stretch(1, 20, 20), id="host work beside an idle stream"),
        pytest.param(stretch(1, 20, 4), id="host work that outlasts the backlog"),
        pytest.param(stretch(1, 20, 0, caught_up=False), id="a full launch queue"),
        pytest.param(stretch(1, 20, 0, steps=[2]), id="chance"),
    ],
)
def test_what_is_no_wait(stretches):
    assert found(stretches) == [{}, {}]


def test_a_wait_goes_to_the_innermost_line_that_holds_it():
    assert found(stretch(1, 21, 0) + stretch(7, 20, 0, began=0.5)) == [{7: 20}, {}]


def test_a_host_that_wakes_late_in_most_steps_is_still_seen_to_wait():
    assert found(stretch(1, 20, 0, steps=[0, 1]) + stretch(1, 26, 6, steps=[2, 3, 4, 5])) == [{1: 20}, {}]


def test_a_copy_counts_without_the_backlog_that_it_waited_for():
    assert found(stretch(1, 50, 3, copied=10**6)) == [{}, {1: 3}]
