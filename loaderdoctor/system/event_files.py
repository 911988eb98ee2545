"""Follows a trial's event files as they grow."""

import json
import os
from itertools import starmap
from typing import get_args

from loaderdoctor.probe.protocol.declared import EVENT_TYPES
from loaderdoctor.probe.protocol.events import Bulk, Event, Rows
from loaderdoctor.probe.protocol.folder import EVENTS_FOLDER
from loaderdoctor.probe.protocol.rows import Row

_BULK = tuple(f'["{kind.__name__}"'.encode() for kind in Bulk.__subclasses__())
_ROW_TYPES = {kind.__name__: kind for kind in get_args(Row)}


class EventReader:
    def __init__(self, folder: str) -> None:
        self._folder = os.path.join(folder, EVENTS_FOLDER)
        self._offsets: dict[str, int] = {}
        self._lines: list[tuple[int, bytes]] = []
        self.bytes_read = 0

    def poll(self) -> list[Event]:
        """The new events that steer a trial."""
        first = len(self._lines)
        for entry in os.scandir(self._folder):
            offset = self._offsets.get(entry.name, 0)
            if entry.stat().st_size <= offset:
                continue
            with open(entry.path, "rb") as stream:
                stream.seek(offset)
                data = stream.read()
            whole = data[: data.rfind(b"\n") + 1]  # the last record may be torn
            self._offsets[entry.name] = offset + len(whole)
            self.bytes_read += len(whole)
            pid = int(entry.name.partition(".")[0])
            self._lines += [(pid, line) for line in whole.splitlines()]
        return _parse([(pid, line) for pid, line in self._lines[first:] if not line.startswith(_BULK)])

    def take(self) -> list[Event]:
        """All events since the last call."""
        self.poll()
        lines, self._lines = self._lines, []
        return _parse(lines)


def _parse(lines: list[tuple[int, bytes]]) -> list[Event]:
    found = []
    for pid, line in lines:
        try:
            name, fields = json.loads(line)
        except ValueError:
            continue
        event = EVENT_TYPES[name](**fields, pid=pid)
        assert isinstance(event, Event)
        if isinstance(event, Rows):
            event.rows = list(starmap(_ROW_TYPES[event.row_type], event.rows))
        found.append(event)
    return sorted(found, key=lambda event: event.time)
