"""Answers the system calls with which compiled code and other programs reach the network."""

import contextlib
import errno
import os
import socket
import struct
from pathlib import Path

import psutil

from loaderdoctor.probe.protocol.folder import FETCHED_FILE, PEERS_FOLDER
from loaderdoctor.probe.protocol.wire.conversation import Conversation, with_port
from loaderdoctor.probe.protocol.wire.messages import Objection
from loaderdoctor.system.guard.calls import Call
from loaderdoctor.system.guard.network import programs, relay
from loaderdoctor.system.guard.network.gate import Gate, HeldBack, in_thread
from loaderdoctor.system.guard.network.servers import Address, plain_ip

_CONNECT_SECONDS = 10
_MOST_ADDRESS_BYTES = 128


def _address(call: Call, place: int) -> Address | None:
    """Reads the argument at `place`. Returns None for a family that reaches no server."""
    raw = call.memory(call.arguments[place], min(call.arguments[place + 1] & 0xFFFF, _MOST_ADDRESS_BYTES))
    raw = raw.ljust(_MOST_ADDRESS_BYTES, b"\0")
    (family,), (port,) = struct.unpack_from("H", raw), struct.unpack_from("!H", raw, 2)
    if family == socket.AF_UNIX:
        return os.fsdecode(raw[2:3] + raw[3:].partition(b"\0")[0])
    if family in (socket.AF_INET, socket.AF_INET6):
        ip = socket.inet_ntop(family, raw[4:8] if family == socket.AF_INET else raw[8:24])
        return plain_ip(ip) or ip, port
    return None


def _protocol(call: Call) -> str:
    """Such as TCP, UDPv6 or UNIX-STREAM."""
    return (
        os.getxattr(f"/proc/{call.thread}/fd/{call.descriptor}", "system.sockprotoname").decode().strip("\0")
    )


def _host(address: Address) -> str:
    return address if isinstance(address, str) else with_port(*address)


class Connects:
    def __init__(self, gate: Gate, folder: str) -> None:
        self._gate = gate
        self._peers = Path(folder, PEERS_FOLDER)
        self._fetched = Path(folder, FETCHED_FILE)

    def sendto(self, call: Call) -> None:
        address = _address(call, 4) if call.arguments[4] else None
        is_free = address is None or self._gate.servers.is_free(address, is_stream=False)
        if (
            address is None
            or is_free
            or self._gate.objects(address, HeldBack(_host(address), "UDP", "", True, False))
        ):
            call.carry_out()
        else:
            call.answer(call.arguments[2])

    def connect(self, call: Call) -> None:
        address, protocol = _address(call, 1), _protocol(call)
        is_stream = "TCP" in protocol or protocol.startswith("UNIX")
        is_missing = isinstance(address, str) and not os.path.exists(self._as_seen_by(call, address) or "/")
        if address is None or is_missing or self._is_free(call, address, is_stream):
            call.carry_out()
        elif is_stream:
            in_thread(self._relay, call, address)
        elif not isinstance(address, str):
            self._mute(call, address, socket.AF_INET6 if protocol.endswith("6") else socket.AF_INET)

    def _is_free(self, call: Call, address: Address, is_stream: bool) -> bool:
        servers = self._gate.servers
        if servers.is_free(address, is_stream) or servers.is_allowed(address):
            return True
        with contextlib.suppress(psutil.Error):
            if is_stream and programs.only_reads(process := psutil.Process(call.thread)):
                self._note_fetched([word for word in process.cmdline() if "://" in word])
                return True
        return is_stream and self._is_for_a_rank(call, address)

    def _note_fetched(self, addresses: list[str]) -> None:
        with self._fetched.open("a", errors="replace") as names:
            names.writelines(os.path.basename(address.partition("?")[0]) + "\n" for address in addresses)

    def _is_for_a_rank(self, call: Call, address: Address) -> bool:
        """Ranks on other machines listen at their store's port, and at ports that their kernel picks."""
        if isinstance(address, str):
            return False
        first_picked = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
        for sign in os.listdir(self._peers):
            pid, port, spans_machines = map(int, sign.split())
            is_a_peers = address[1] == port or (spans_machines and address[1] >= first_picked)
            if is_a_peers and os.path.exists(f"/proc/{pid}/task/{call.thread}"):
                return True
        return False

    @staticmethod
    def _as_seen_by(call: Call, path: str) -> str | None:
        """Returns None for a name that has no path."""
        return (
            None
            if path.startswith("\0")
            else f"/proc/{call.thread}/{'root' if path.startswith('/') else 'cwd/'}{path}"
        )

    @staticmethod
    def _mute(call: Call, address: tuple[str, int], family: int) -> None:
        """Programs connect such a socket to learn their own address. This one tells it, and cannot send."""
        ip, port = address
        with socket.socket(family, socket.SOCK_DGRAM) as mute:
            mute.connect((f"::ffff:{ip}" if family == socket.AF_INET6 and ":" not in ip else ip, port))
            mute.shutdown(socket.SHUT_WR)
            call.replace_descriptor(mute.fileno())
        call.answer()

    def _relay(self, call: Call, address: Address) -> None:
        def is_allowed(host: str, objection: Objection) -> bool:
            verb, path, is_a_change, reply = objection
            return self._gate.objects(address, HeldBack(host, verb, path, is_a_change, not reply))

        try:
            server = self._reach(call, address)
            if self._gate.servers.is_free(address, is_stream=True):  # it has only just begun to listen
                server.close()
                call.carry_out()
                return
            theirs, ours = relay.pair_like(server)
            with theirs:
                call.replace_descriptor(theirs.fileno())
        except OSError as error:
            call.answer(error=error.errno or errno.ETIMEDOUT)
            return
        call.answer()
        relay.relay(ours, server, Conversation(_host(address), is_allowed), self._gate.stops_trial.set)

    def _reach(self, call: Call, address: Address) -> socket.socket:
        if not isinstance(address, str):
            server = socket.create_connection(address, _CONNECT_SECONDS)
            server.settimeout(None)
            return server
        server, file = (
            socket.socket(socket.AF_UNIX),
            os.open(self._as_seen_by(call, address) or "", os.O_PATH),
        )
        try:
            server.connect(f"/proc/self/fd/{file}")  # the whole path may be too long for an address
        finally:
            os.close(file)
        return server
