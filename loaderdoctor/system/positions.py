"""Reads how far each process is in its loop. A process that is stuck can write no event about that."""

import os
import struct

from loaderdoctor.measure.recording import Position
from loaderdoctor.probe.protocol.folder import POSITION_NUMBERS, WAITING_FOLDER

_LAYOUT = struct.Struct(f"{POSITION_NUMBERS}q")


def read(folder: str) -> dict[int, Position]:
    found = {}
    for entry in os.scandir(os.path.join(folder, WAITING_FOLDER)):
        with open(entry.path, "rb") as stream:
            found[int(entry.name)] = Position(*_LAYOUT.unpack(stream.read().ljust(_LAYOUT.size, b"\0")))
    return found
