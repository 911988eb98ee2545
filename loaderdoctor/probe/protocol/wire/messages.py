"""What the reader of a protocol makes of the next bytes that a client sends."""

from __future__ import annotations

from typing import Callable, NamedTuple, Optional


class Objection(NamedTuple):
    """Why a message must not be sent."""

    verb: str  # such as PUT or INSERT
    path: str = ""
    is_a_change: bool = False  # False where it is only not known to be a read
    reply: bytes = b""  # what the client is told in the server's place. Without one, the trial is stopped.


class Message(NamedTuple):
    size: int  # it may reach beyond the bytes that have been seen
    then: Reader | None  # the reader of the next message, or None if the rest cannot be read
    objection: Objection | None = None
    host: str = ""  # the server's name, with any port, if the message gives it
    file: str = ""  # the name of the file that it asks for


# A reader returns None until it has seen enough of a message to judge it.
Reader = Callable[[bytes], Optional[Message]]
ENCRYPTED, UNKNOWN = "TLS", "DATA"


def unreadable(data: bytes) -> Message:
    return Message(len(data), None, Objection(UNKNOWN))


def number(data: bytes, start: int, size: int) -> int:
    """Reads a big-endian number."""
    return int.from_bytes(data[start : start + size], "big")


def little_endian(data: bytes, start: int, size: int) -> int:
    return int.from_bytes(data[start : start + size], "little")
