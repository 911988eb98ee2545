from types import SimpleNamespace

import pytest

from loaderdoctor.measure.recording import Frame
from loaderdoctor.measure.step_parts import _only_takes_a_batch

AT_THE_LOOP = Frame("train.py", 7, "main")


@pytest.mark.parametrize(
    ("source", "frames", "expected"),
    [
        ("for x, y in loader:", [AT_THE_LOOP], True),
        ("for x, y in map(augment, loader):", [AT_THE_LOOP, Frame("train.py", 2, "augment")], False),
        ("for x, y in loader:", [Frame("train.py", 8, "main")], False),
        ("x = next(iter(loader)).float() / 255", [AT_THE_LOOP], False),
    ],
)
def test_time_on_the_line_of_the_loop_itself_is_no_preparation(source, frames, expected):
    loop = SimpleNamespace(site={"file": "train.py", "line": 7, "source": source})
    assert _only_takes_a_batch(frames, loop) is expected
