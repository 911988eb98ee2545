"""Follows all that a client sends on one connection, and lets through only what is known to read."""

from __future__ import annotations

import re
import socket
from typing import Callable

from . import databases, http
from .messages import ENCRYPTED, Message, Objection, Reader, number, unreadable

_TLS_HELLO = re.compile(rb"(?s)\x16\x03[\0-\4]..\x01")
_SERVER_NAME = re.compile(rb"(?s)\0\0\0.\0.\0\0(.)([\w.-]+)")
_UNFINISHED_REQUEST = re.compile(rb"[A-Z]{1,10}( [^\s]*( [HTP/1.0\r]*)?)?")
_SOCKS = 5


class Conversation:
    def __init__(self, host: str, is_allowed: Callable[[str, Objection], bool]) -> None:
        """`is_allowed` is asked about each message that is not known to read, and is given the host."""
        self.host = host
        self.objection: Objection | None = None  # once there is one, nothing more is sent
        self.file = ""  # the name of the last one that was asked for
        self._is_allowed = is_allowed
        self._reader: Reader | None = _any_protocol
        self._unjudged = b""
        self._judged = 0  # bytes of a message that are still to come

    def feed(self, data: bytes) -> bytes:
        """Returns what may be sent now. The start of a message is kept back until it can be judged."""
        pending, passed = self._unjudged + data, []
        while pending and self.objection is None:
            if self._reader is None:
                self._judged = len(pending)
            elif not self._judged:
                message = _tls_hello(pending) if _TLS_HELLO.match(pending) else self._reader(pending)
                if message is None:
                    break
                self._judge(message)
            passed.append(pending[: self._judged])
            pending, self._judged = pending[self._judged :], max(0, self._judged - len(pending))
        self._unjudged = b"" if self.objection else pending
        return b"".join(passed)

    def _judge(self, message: Message) -> None:
        self.host = message.host or self.host
        if message.objection and not self._is_allowed(self.host, message.objection):
            self.objection = message.objection
            return
        self._judged, self._reader = message.size, message.then
        self.file = message.file


def _any_protocol(data: bytes) -> Message | None:
    if http.REQUEST_LINE.match(data):
        return http.request(data, _any_protocol)
    if data[0] == _SOCKS and len(data) == 2 + number(data, 1, 1):
        return Message(len(data), _socks)
    if reader := databases.reader_of(data):
        return reader(data)
    return None if _UNFINISHED_REQUEST.fullmatch(data) and len(data) < 1 << 16 else unreadable(data)


def _socks(data: bytes) -> Message | None:
    if data[0] != _SOCKS:  # a user's name and password
        name = number(data, 1, 1)
        return Message(3 + name + number(data, 2 + name, 1), _socks)
    kind = number(data, 3, 1)
    start, size = (5, number(data, 4, 1)) if kind == 3 else (4, 4 if kind == 1 else 16)
    if len(data) < start + size + 2:
        return None
    place, family = data[start : start + size], socket.AF_INET if kind == 1 else socket.AF_INET6
    host = place.decode("latin-1") if kind == 3 else socket.inet_ntop(family, place)
    return Message(start + size + 2, _any_protocol, host=with_port(host, number(data, start + size, 2)))


def _tls_hello(data: bytes) -> Message | None:
    """All that can be read of an encrypted connection is the name of its server."""
    if len(data) < 5 + number(data, 3, 2):
        return None
    name = _SERVER_NAME.search(data, 43)
    return Message(len(data), None, Objection(ENCRYPTED), name[2][: name[1][0]].decode() if name else "")


def with_port(host: str, port: int) -> str:
    """Spells a server as the Host header of HTTP does."""
    return (f"[{host}]" if ":" in host else host) + ("" if port in (80, 443) else f":{port}")
