"""Judges what Python's sockets send, before it is encrypted. Every Python client builds on them."""

from __future__ import annotations

import _socket
import errno
import functools
import os
import posix
import select
import struct
import sys
from typing import Any, Callable

from ..core.imports import ImportWatch
from ..core.stand_ins import stand_in
from ..protocol import gate
from ..protocol.folder import OWN_FAULT
from ..protocol.marks import CONNECTING, marked
from ..protocol.plan import Plan
from ..protocol.wire.conversation import with_port
from ..protocol.wire.messages import UNKNOWN, Objection
from .connections import Connection

_INTERNET = (_socket.AF_INET, _socket.AF_INET6)
_HELLO_RANDOM = slice(11, 43)  # of the first message of TLS
_MOST_REMEMBERED = 10_000
_LONGEST_POLL_MS = (1 << 31) - 1
_DATAGRAM = Objection("UDP", is_a_change=True, reply=b"none is awaited")
_plain = _socket.socket


class _Sockets:
    """Each hook takes the original method, and then that method's own arguments."""

    def __init__(self, plan: Plan) -> None:
        self._folder = plan.folder
        self._kernel_asks = bool(plan.confiner)
        self._known: dict[int, tuple[int, Connection | None]] = {}  # by descriptor, with the socket's inode
        self._is_free: dict[Any, bool] = {}  # by address
        self._names: dict[str, str] = {}  # of hosts, by address
        self._greeting: dict[bytes, Any] = {}  # each SSLObject whose first message is not sent yet

    def connection_of(self, sock: Any) -> Connection | None:
        """None if all may be sent. A descriptor may have been reused, or have come from another process."""
        descriptor = sock.fileno()
        if descriptor < 0:
            return None
        inode, known = posix.fstat(descriptor).st_ino, self._known.get(descriptor)
        if known and known[0] == inode:
            return known[1]
        try:
            address = _plain.getpeername(sock)
        except OSError:
            return None  # it is not connected, so sending fails too
        connection = self._to(sock, address)
        self._known[descriptor] = inode, connection
        return connection

    def _to(self, sock: Any, address: Any) -> Connection | None:
        if sock.family in _INTERNET:
            address = (address[0], address[1])
            host = with_port(self._names.get(address[0], address[0]), address[1])
        elif sock.family == _socket.AF_UNIX and isinstance(address, str) and address:
            host = address
        else:
            return None
        key = address, sock.type == _socket.SOCK_STREAM
        if key not in self._is_free:
            self._is_free[key] = gate.ask(self._folder, gate.IS_FREE, *key)
        return None if self._is_free[key] else Connection(self._folder, address, host)

    def getaddrinfo(self, original: Any, host: Any, *args: Any, **kwargs: Any) -> Any:
        found = original(host, *args, **kwargs)
        if isinstance(host, str) and len(self._names) < _MOST_REMEMBERED:
            self._names.update({entry[4][0]: host for entry in found if entry[4][0] != host})
        return found

    def accept(self, original: Any, server: Any) -> Any:
        """The answers of the trial's own server are no requests."""
        sock, address = original(server)
        self._known[sock.fileno()] = posix.fstat(sock.fileno()).st_ino, None
        return sock, address

    def connect(self, original: Any, sock: Any, address: Any) -> Any:
        """A connection that is judged here goes straight to its server, and not through the gate."""
        is_tcp = sock.family in _INTERNET and sock.type == _socket.SOCK_STREAM
        if not (self._kernel_asks and is_tcp and _is_usual(address)) or _is_for_compiled_code(sock):
            return original(sock, address)
        found = self.getaddrinfo(_socket.getaddrinfo, *address[:2], sock.family, sock.type)[0][4]
        sys.audit("socket.connect", sock, address)
        failure = _connect_unasked(sock, found)
        if failure == 0:
            self.connection_of(sock)  # so that `write` knows the descriptor
        if original is _plain.connect_ex:
            return errno.EAGAIN if failure is None else failure
        if failure != 0:
            raise _socket.timeout("timed out") if failure is None else OSError(failure, os.strerror(failure))
        return None

    def send(self, original: Any, sock: Any, data: Any, *args: Any) -> Any:
        if sock.type != _socket.SOCK_STREAM:
            is_addressed = original is _plain.sendto and args
            connection = self._to(sock, args[-1]) if is_addressed else self.connection_of(sock)
            if connection is None or connection.is_allowed(connection.host, _DATAGRAM):
                return original(sock, data, *args)
        elif (connection := self.connection_of(sock)) and self._has_plain_text(connection, sock, data):
            _send_all(sock, _plain.send, connection.passed(data, [sock]))
        else:
            return original(sock, data, *args)
        return None if original is _plain.sendall else memoryview(data).nbytes

    def sendmsg(self, original: Any, sock: Any, buffers: Any, *args: Any) -> Any:
        if len(args) > 2 and args[2] and sock.family in _INTERNET and self._to(sock, args[2]):
            return sock.sendto(b"".join(buffers), args[2])
        if self.connection_of(sock) is None:
            return original(sock, buffers, *args)
        return sock.send(b"".join(buffers))

    def sendfile(self, original: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
        send = type(sock)._sendfile_use_send if self.connection_of(sock) else original
        return send(sock, *args, **kwargs)

    def write(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """The functions of `os` get past a socket's methods."""
        known = self._known.get(descriptor := args[0] if args else -1)
        if known and known[1] and known[0] == posix.fstat(descriptor).st_ino:
            known[1].lose_sight(Objection(UNKNOWN))
        return original(*args, **kwargs)

    def send_encrypted(self, original: Any, sock: Any, data: Any, *args: Any) -> Any:
        connection = sock._sslobj and self.connection_of(sock)
        if not (connection and self._has_plain_text(connection, sock, data)):
            return original(sock, data, *args)
        _send_all(sock, original, connection.passed(data, [sock]))
        return memoryview(data).nbytes

    def wrap_bio(
        self, original: Any, context: Any, incoming: Any, outgoing: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """An SSLObject knows no socket. Its first message shows which one it encrypts for."""
        layer = original(context, incoming, outgoing, *args, **kwargs)
        layer._loaderdoctor_output = None if layer.server_side else outgoing
        return layer

    def do_handshake(self, original: Any, layer: Any) -> None:
        try:
            original(layer)
        finally:
            if outgoing := vars(layer).pop("_loaderdoctor_output", None):
                outgoing.write(hello := outgoing.read())
                self._greeting[hello[_HELLO_RANDOM]] = layer
                while len(self._greeting) > _MOST_REMEMBERED // 10:  # those of the trial's own servers
                    self._greeting.pop(next(iter(self._greeting)), None)

    def write_encrypted(self, original: Any, layer: Any, data: Any) -> Any:
        connection = vars(layer).get("_loaderdoctor_connection")
        if not (connection and self._has_plain_text(connection, layer, data)):
            return original(layer, data)
        if allowed := connection.passed(data, [one() for one in connection.layers]):
            original(layer, allowed)
        return memoryview(data).nbytes

    def _has_plain_text(self, connection: Connection, sender: Any, data: Any) -> bool:
        layers = connection.layers
        if layers and layers[-1]() is not sender:
            return False
        layer = self._greeting and self._greeting.pop(bytes(memoryview(data).cast("B")[_HELLO_RANDOM]), None)
        if layer:
            import weakref

            layers += [weakref.ref(one) for one in ([layer] if layers else [sender, layer])]
            layer._loaderdoctor_connection = connection
        return not layer

    def send_by_pyopenssl(self, original: Any, layer: Any, data: Any, *args: Any) -> Any:
        """It writes to the descriptor from compiled code, and cannot be given a reply."""
        sock = layer._socket
        if not isinstance(sock, _plain) or (connection := self.connection_of(sock)) is None:
            return original(layer, data, *args)
        allowed = connection.passed(data, [])
        while allowed:
            select.select([], [sock], [])
            allowed = allowed[original(layer, allowed) :]
        return len(data)

    def detach(self, original: Any, sock: Any) -> Any:
        if sock.family in _INTERNET:
            self.connection_of(sock)  # so that `write` knows the descriptor
        return original(sock)


def _is_usual(address: Any) -> bool:
    """The socket's own method words the error for any other address."""
    is_pair = isinstance(address, tuple) and len(address) in (2, 4) and isinstance(address[0], str)
    return is_pair and bool(address[0]) and isinstance(address[1], int) and 0 <= address[1] < 1 << 16


def _is_for_compiled_code(sock: Any) -> bool:
    """An event loop such as uvloop takes a socket's descriptor, and sends from compiled code."""
    loop = getattr(sys.modules.get("asyncio"), "_get_running_loop", lambda: None)()
    is_compiled = loop is not None and not isinstance(loop, sys.modules["asyncio"].BaseEventLoop)
    return is_compiled and sock.gettimeout() == 0


@functools.cache
def _c_library() -> Any:
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


@marked(CONNECTING)
def _connect_unasked(sock: Any, address: tuple[Any, ...]) -> int | None:
    """Returns the error's number, 0 for success, or None if the time ran out."""
    host, port, *flow_and_scope = address
    place = _socket.inet_pton(sock.family, host.partition("%")[0])
    if flow_and_scope:
        place = struct.pack("!I", flow_and_scope[0]) + place + struct.pack("I", flow_and_scope[1])
    packed = (struct.pack("H", sock.family) + struct.pack("!H", port) + place).ljust(
        gate.UNASKED_ADDRESS_BYTES, b"\0"
    )
    timeout, connect = sock.gettimeout(), _c_library().connect
    _plain.setblocking(sock, False)
    try:
        failure: int = connect(sock.fileno(), packed, len(packed)) and sys.modules["ctypes"].get_errno()
        if failure != errno.EINPROGRESS or timeout == 0:
            return failure
        return (
            int(sock.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR)) if _can_send(sock, timeout) else None
        )
    finally:
        _plain.settimeout(sock, timeout)


def _can_send(sock: Any, timeout: float | None) -> bool:
    poller = select.poll()
    poller.register(sock, select.POLLOUT)
    return bool(poller.poll(None if timeout is None else min(timeout * 1000, _LONGEST_POLL_MS)))


def _send_all(sock: Any, send: Callable[..., int], data: bytes) -> None:
    """The script is told that all was sent, so even a socket that never blocks is waited for."""
    unsent = memoryview(data)
    while unsent:
        try:
            unsent = unsent[send(sock, unsent) :]
        except OSError as error:
            if not isinstance(error, BlockingIOError) and not type(error).__name__.startswith("SSLWant"):
                raise
            _can_send(sock, None)


# For each module: the class or None, and the hook of each of its functions.
_HOOKS: dict[str, list[tuple[str | None, str, str]]] = {
    "os": [(None, "write writev sendfile fdopen", "write")],
    "socket": [
        (None, "getaddrinfo", "getaddrinfo"),
        ("socket", "connect connect_ex", "connect"),
        ("socket", "send sendall sendto", "send"),
        *(("socket", name, name) for name in ("accept", "detach", "sendmsg", "sendfile")),
    ],
    "ssl": [
        ("SSLSocket", "send write", "send_encrypted"),
        ("SSLContext", "wrap_bio", "wrap_bio"),
        ("SSLObject", "do_handshake", "do_handshake"),
        ("SSLObject", "write", "write_encrypted"),
    ],
    "OpenSSL.SSL": [("Connection", "send sendall write", "send_by_pyopenssl")],
}


def install(plan: Plan, imports: ImportWatch) -> None:
    sockets = _Sockets(plan)
    for name in _HOOKS:
        imports.after(name, functools.partial(_hook, sockets))


def _hook(sockets: _Sockets, module: Any) -> None:
    try:
        for holder, names, hook in _HOOKS[module.__name__]:
            owner = getattr(module, holder) if holder else module
            for name in names.split():
                original = getattr(owner, name)
                if holder:
                    setattr(owner, name, _method(original, getattr(sockets, hook)))
                else:
                    setattr(owner, name, stand_in(module.__name__, name, original, getattr(sockets, hook)))
    except Exception as error:
        print(f"{OWN_FAULT} the network guard could not start: {error!r}", file=sys.stderr, flush=True)
        os._exit(1)


def _method(original: Any, hook: Callable[..., Any]) -> Any:
    return functools.wraps(original)(lambda *args, **kwargs: hook(original, *args, **kwargs))
