"""One connection of the script's to a server outside the trial."""

from __future__ import annotations

import _socket
import contextlib
import functools
import os
import posix
import sys
import time
from typing import Any

from ..core.sites import stack
from ..protocol import gate
from ..protocol.folder import FETCHED_FILE
from ..protocol.marks import is_user_file
from ..protocol.wire.conversation import Conversation
from ..protocol.wire.messages import Objection

_NOTED_FILES = 200  # of each process: downloads come first, and samples may be fetched by the million
_noted: set[str] = set()


def stop_trial(folder: str) -> None:
    """Waits to be killed. An error would be retried, or would run the script's `finally` blocks."""
    sys.audit(gate.STOP_EVENT)
    with contextlib.suppress(OSError):
        gate.ask(folder, gate.STOP)
        time.sleep(60)
    os._exit(1)


class Connection:
    def __init__(self, folder: str, address: Any, host: str) -> None:
        self._folder = folder
        self._address = address
        self.host = host
        self._can_reply = True
        self._conversation = Conversation(host, self.is_allowed)
        # The socket, and then each SSLObject that encrypts for the one before. The last has the plain text.
        self.layers: list[Any] = []

    def is_allowed(self, host: str, objection: Objection) -> bool:
        """The gate lists what it does not allow."""
        frame = next((frame for frame in stack() if is_user_file(frame.f_code.co_filename)), None)
        line = frame and [os.path.basename(frame.f_code.co_filename), frame.f_lineno]
        verb, path, is_a_change, reply = objection
        return bool(
            gate.ask(
                self._folder,
                gate.OBJECTS,
                self._address,
                host,
                verb,
                path,
                is_a_change,
                not (reply and self._can_reply),
                line,
            )
        )

    def passed(self, data: Any, layers: list[Any]) -> bytes:
        """Returns what may be sent now. A request that is held back gets its reply through `layers`."""
        conversation = self._conversation
        if conversation.objection:
            return b""
        self._can_reply = bool(layers)
        allowed = conversation.feed(bytes(data))
        if conversation.file:
            self._note(conversation.file)
        if conversation.objection is None:
            return allowed
        if not (conversation.objection.reply and layers):
            stop_trial(self._folder)
        _reply(layers, conversation.objection.reply)
        return b""

    def lose_sight(self, objection: Objection) -> None:
        if not self.is_allowed(self._conversation.host, objection):
            stop_trial(self._folder)

    def _note(self, name: str) -> None:
        if len(_noted) < _NOTED_FILES and name not in _noted:
            _noted.add(name)
            file = posix.open(f"{self._folder}/{FETCHED_FILE}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            posix.write(file, name.encode(errors="replace") + b"\n")
            posix.close(file)


def _reply(layers: list[Any], reply: bytes) -> None:
    """The top layer reads the reply. Each one below reads a byte, which wakes the next."""
    for layer in layers:
        unread = bytearray(reply if layer is layers[-1] else b"\0")
        if isinstance(layer, _socket.socket):
            _unread[id(layer)] = unread
            kind: Any = type(layer)
            layer.__class__ = _answered(kind)
            with contextlib.suppress(OSError):
                _socket.socket.shutdown(layer, _socket.SHUT_RD)  # which makes it readable for select
        else:
            layer.read, layer.unwrap = functools.partial(_read_decrypted, unread), lambda: None


_unread: dict[int, bytearray] = {}  # by the socket's id, since a socket has no room for an attribute


def _take(unread: bytearray, size: int, buffer: Any = None) -> Any:
    data = bytes(unread[:size])
    del unread[:size]
    if buffer is None:
        return data
    memoryview(buffer).cast("B")[: len(data)] = data
    return len(data)


def _read_decrypted(unread: bytearray, len: int = 1024, buffer: Any = None) -> Any:
    if not unread:
        raise sys.modules["ssl"].SSLWantReadError
    return _take(unread, len, buffer)


@functools.cache
def _answered(kind: type) -> type:
    """Only such a socket has its reads hooked, so that reading data costs nothing."""

    def recv(sock: Any, size: int = 1024, flags: int = 0) -> Any:
        return _take(_unread[id(sock)], size)

    def recv_into(sock: Any, buffer: Any, nbytes: int = 0, flags: int = 0) -> Any:
        return _take(_unread[id(sock)], nbytes or memoryview(buffer).nbytes, buffer)

    def read(sock: Any, len: int = 1024, buffer: Any = None) -> Any:
        return _take(_unread[id(sock)], len, buffer)

    methods = {"recv": recv, "recv_into": recv_into, "read": read, "unwrap": lambda sock: sock}
    return type(kind.__name__, (kind,), {"__slots__": (), **methods})
