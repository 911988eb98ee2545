"""Stands between a compiled client and its server, and lets through only what is known to read."""

import contextlib
import socket
import threading
from collections.abc import Callable

from loaderdoctor.probe.protocol.wire.conversation import Conversation

_CHUNK = 1 << 18


def pair_like(server: socket.socket) -> tuple[socket.socket, socket.socket]:
    """Returns the client's end and ours. A client of TCP sets options that a Unix socket would refuse."""
    if server.family == socket.AF_UNIX:
        return socket.socketpair()
    with socket.create_server(("127.0.0.1", 0)) as door:
        theirs = socket.create_connection(door.getsockname())
        ours, origin = door.accept()
        if origin != theirs.getsockname():
            raise ConnectionAbortedError("another program took the relay's port")
    for sock in (theirs, ours, server):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return theirs, ours


def relay(
    client: socket.socket, server: socket.socket, conversation: Conversation, stop: Callable[[], None]
) -> None:
    """Returns when the connection has ended."""
    answers = threading.Thread(target=_pass_answers, args=(server, client, conversation), daemon=True)
    answers.start()
    with client, server:
        with contextlib.suppress(OSError):
            while conversation.objection is None and (data := client.recv(_CHUNK)):
                server.sendall(conversation.feed(data))
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_RDWR if conversation.objection else socket.SHUT_WR)
        answers.join()
        if conversation.objection is None:
            return
        with contextlib.suppress(OSError):
            if conversation.objection.reply:
                client.sendall(conversation.objection.reply)
                client.shutdown(socket.SHUT_WR)
            else:
                stop()
            while client.recv(_CHUNK):
                pass


def _pass_answers(server: socket.socket, client: socket.socket, conversation: Conversation) -> None:
    with contextlib.suppress(OSError):
        while data := server.recv(_CHUNK):
            client.sendall(data)
    with contextlib.suppress(OSError):
        if conversation.objection is None:
            client.shutdown(socket.SHUT_WR)
