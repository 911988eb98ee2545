"""The warden's gate. It decides where a trial may send, lists what it holds back, and can stop the trial."""

import contextlib
import json
import os
import socket
import struct
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from loaderdoctor.probe.protocol import gate
from loaderdoctor.probe.protocol.folder import HELD_BACK_FILE
from loaderdoctor.system.guard.network.servers import Address, Servers
from loaderdoctor.system.tree import Tree


class HeldBack(NamedTuple):
    """One request that was not sent. Its path may still hold a secret."""

    host: str
    verb: str
    path: str
    is_a_change: bool
    stops: bool  # whether the trial could not go on without it
    line: list[Any] | None = None  # the name of the user's file, and the number of the line that sent it


def in_thread(function: Callable[..., object], *args: Any) -> None:
    threading.Thread(target=function, args=args, daemon=True).start()


class Gate:
    def __init__(self, folder: str, trial: Tree, allowed: list[str]) -> None:
        self.servers = Servers(trial, allowed)
        self.stops_trial = threading.Event()
        self._folder = folder
        self._trial = trial
        self._listed: set[str] = set()
        self._door = socket.socket(socket.AF_UNIX)
        self._door.bind(gate.address_of(folder))
        self._door.listen(socket.SOMAXCONN)

    def open(self, answer_calls: Callable[[int], None]) -> None:
        """This starts threads, so it comes after the script's fork."""

        def accept() -> None:
            while True:
                with contextlib.suppress(OSError):
                    in_thread(self._serve, self._door.accept()[0], answer_calls)

        in_thread(accept)

    def objects(self, address: Address, request: HeldBack) -> bool:
        """Returns whether the user allows the request. If not, it is listed."""
        if self.servers.is_allowed(address, request.host):
            return True
        line = json.dumps(request) + "\n"
        if line not in self._listed:
            self._listed.add(line)
            with open(f"{self._folder}/{HELD_BACK_FILE}", "a") as file:
                file.write(line)
        return False

    def _serve(self, client: socket.socket, answer_calls: Callable[[int], None]) -> None:
        with client, contextlib.suppress(OSError, ValueError):
            pid, user = 0, os.geteuid()
            if sys.platform == "linux":  # any user can reach a name that has no path
                pid, user, _ = struct.unpack(
                    "3i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                )
            if os.geteuid() not in (0, user):
                return
            text, descriptors, _, _ = socket.recv_fds(client, 1 << 16, 1)
            question, *details = json.loads(text)
            if question == gate.CONFINED:
                self._trial.adopt(pid)
                in_thread(answer_calls, descriptors[0])
            elif question == gate.STOP:
                self.stops_trial.set()
            else:
                place, *rest = details
                address = place if isinstance(place, str) else (place[0], place[1])
                is_request = question == gate.OBJECTS
                answer = (
                    self.objects(address, HeldBack(*rest))
                    if is_request
                    else self.servers.is_free(address, *rest)
                )
                client.sendall(json.dumps(answer).encode())
