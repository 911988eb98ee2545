"""What crosses from the probe to the command line."""

import sys

import pytest

from loaderdoctor.measure.inside.lines import stacks_by_part
from loaderdoctor.measure.recording import Frame, Recording, Stack
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.core.recorder import Recorder
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.folder import EVENTS_FOLDER
from loaderdoctor.probe.protocol.marks import COLLATING, OWN_WORK, READING, marked
from loaderdoctor.probe.protocol.rows import FetchRow
from loaderdoctor.system.event_files import EventReader


@pytest.mark.parametrize("fields", [{"loop": "a", "warmup": 0}, {"loop": "a"}])
def test_an_event_takes_its_declared_fields_and_no_others(fields):
    with pytest.raises(TypeError, match=r"warm_?up"):
        events.Settled(**fields)


def test_events_and_rows_arrive_as_the_types_that_were_written(tmp_path):
    (tmp_path / EVENTS_FOLDER).mkdir()
    recorder, reader = Recorder(), EventReader(str(tmp_path))
    recorder.folder = str(tmp_path)
    recorder.queue_of(FetchRow).append(FetchRow(1, 2, 3, 4, 5))
    recorder.flush()
    recorder.emit(events.Settled(loop="a", warm_up=3))
    (steering,) = reader.poll()  # the rows are left for later
    assert (type(steering), steering.loop, steering.warm_up) == (events.Settled, "a", 3)
    assert [row.read_cpu for _, row in Recording(reader.take()).rows(FetchRow)] == [4]


@pytest.mark.parametrize(("mark", "parts"), [(READING, ["read"]), (COLLATING, ["collate"]), (OWN_WORK, [])])
def test_a_stack_is_charged_by_its_mark_whatever_the_file_is_called(mark, parts):
    @marked(mark)
    def hook():
        code = sys._getframe().f_code
        return Frame(code.co_filename, 1, getattr(code, "co_qualname", code.co_name))

    loop, fetch = Frame("/project/train.py", 5, "main"), Frame("/project/train.py", 2, "__getitem__")
    recording = Recording(sampled=[Stack(1, (loop, hook(), fetch), 1)])
    found = stacks_by_part(recording, Loop("loop", "loader", 1, None))
    assert list(found) == [(part, [fetch], 1) for part in parts]
