"""Follows a trial's event files as they grow."""

import json
import os
from typing import Any

from loaderdoctor.probe.protocol.folder import EVENTS_FOLDER
from loaderdoctor.probe.protocol.rows import ROW_KINDS

# Parsing these while the trial runs would take a CPU from it.
_BULK = tuple(
    f'{{"kind": "{kind}"'.encode()
    for kind in (*ROW_KINDS, "samples", "state", "usage", "stacks", "transforms", "worker_state")
)


class EventReader:
    def __init__(self, folder: str) -> None:
        self._folder = os.path.join(folder, EVENTS_FOLDER)
        self._offsets: dict[str, int] = {}
        self._lines: list[tuple[int, bytes]] = []
        self.bytes_read = 0

    def poll(self) -> list[dict[str, Any]]:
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

    def take(self) -> list[dict[str, Any]]:
        """All events since the last call."""
        self.poll()
        lines, self._lines = self._lines, []
        return _parse(lines)


def _parse(lines: list[tuple[int, bytes]]) -> list[dict[str, Any]]:
    events = []
    for pid, line in lines:
        try:
            events.append({**json.loads(line), "pid": pid})
        except ValueError:
            continue
    return sorted(events, key=lambda event: event["time"])
