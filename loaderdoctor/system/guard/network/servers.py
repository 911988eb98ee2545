"""The servers that a trial may send anything: its own, the machine's services, and the allowed ones."""

import contextlib
import fnmatch
import ipaddress
import os
import re
import socket
import struct
from collections.abc import Iterator
from urllib.parse import urlsplit

import psutil

from loaderdoctor.system.tree import Tree

Address = tuple[str, int] | str  # or the path of a Unix socket
_LOOKUP_PORTS = (0, 53, 88)  # none, which only finds a route; DNS; Kerberos
_SERVICES = re.compile(r"^(\0|/run/|/var/(run|lib)/|/dev/)|nvidia|X11|/ssh-|pmix|munge|spmix|gpg-agent")
_STORES = re.compile(r"(?i)PGSQL|mysql|maria|redis|valkey|mongo|memcache|docker|podman|containerd")
_LISTENING = "0A"


def plain_ip(text: str) -> str | None:
    """Returns None for a name."""
    try:
        address = ipaddress.ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return str(getattr(address, "ipv4_mapped", None) or address)


def name_of(host: str) -> str:
    """Returns what --allow-network takes: the host without its port, or localhost for a Unix socket."""
    if plain_ip(host):
        return host
    with contextlib.suppress(ValueError):
        if not host.startswith(("/", ".")) and (name := urlsplit(f"//{host}").hostname):
            return name
    return "localhost"


class Servers:
    def __init__(self, trial: Tree, allowed: list[str]) -> None:
        self._trial = trial
        self._allowed = [
            urlsplit(f"//[{host}]" if ":" in (plain_ip(host) or "") else f"//{host}") for host in allowed
        ]
        self._resolved: dict[str, set[str | None]] = {}
        self._local = {plain_ip(entry.address) for card in psutil.net_if_addrs().values() for entry in card}
        self._owned: dict[str, bool] = {}  # by the inode of a listening socket

    def is_free(self, address: Address, is_stream: bool) -> bool:
        if isinstance(address, str):
            is_service = not is_stream or (_SERVICES.search(address) and not _STORES.search(address))
            return bool(is_service) or self._is_owned(list(_unix_listeners(address)))
        ip, port = plain_ip(address[0]), address[1]
        if port in _LOOKUP_PORTS:
            return True
        if ip not in (*self._local, "0.0.0.0", "::") and not (ip or "").startswith("127."):
            return False
        tables = ("tcp", "tcp6") if is_stream else ("udp", "udp6")
        listeners = list(_bound_to(ip, port, tables, only_listeners=is_stream))
        # A server may have stopped listening once it had its one client.
        return self._is_owned(listeners or list(_bound_to(ip, port, tables, only_listeners=False)))

    def _is_owned(self, inodes: list[str]) -> bool:
        if unknown := set(inodes) - self._owned.keys():
            held = {
                link
                for process in (self._trial.warden, *self._trial.members())
                for link in _files_of(process.pid)
            }
            self._owned.update({inode: f"socket:[{inode}]" in held for inode in unknown})
        return any(self._owned[inode] for inode in inodes)

    def is_allowed(self, address: Address, host: str = "") -> bool:
        """Several sites may share an address, so a request that names its host is judged by that name."""
        ip, port = ("127.0.0.1", None) if isinstance(address, str) else (plain_ip(address[0]), address[1])
        name = name_of(host) if host else ip or ""
        named_port = re.search(r":(\d+)$", host)
        for entry in self._allowed:
            if entry.port not in (None, int(named_port[1]) if named_port else port):
                continue
            allowed = entry.hostname or ""
            if fnmatch.fnmatchcase(name, allowed):
                return True
            is_by_address = plain_ip(name) or plain_ip(allowed) or isinstance(address, str)
            if is_by_address and self._leads_to(allowed, plain_ip(name) or ip):
                return True
        return False

    def _leads_to(self, name: str, ip: str | None) -> bool:
        known = self._resolved.setdefault(name, set())
        if ip not in known:  # a large service answers with other addresses each time
            with contextlib.suppress(OSError, UnicodeError):
                known.update(plain_ip(str(entry[4][0])) for entry in socket.getaddrinfo(name, None))
        return ip in known


def _files_of(pid: int) -> Iterator[str]:
    with contextlib.suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                yield os.readlink(f"/proc/{pid}/fd/{descriptor}")


def _rows(table: str) -> Iterator[list[str]]:
    """psutil would read these tables again for each process."""
    with contextlib.suppress(OSError), open(f"/proc/net/{table}", errors="surrogateescape") as lines:
        next(lines)
        yield from (line.rstrip("\n").split(maxsplit=7 if table == "unix" else -1) for line in lines)


def _unix_listeners(path: str) -> Iterator[str]:
    return (row[6] for row in _rows("unix") if os.path.basename(row[-1]) == os.path.basename(path))


def _bound_to(ip: str | None, port: int, tables: tuple[str, ...], only_listeners: bool) -> Iterator[str]:
    for table in tables:
        for row in _rows(table):
            if only_listeners and row[3] != _LISTENING:
                break  # those come first
            words, _, bound_port = row[1].partition(":")
            if int(bound_port, 16) == port:
                packed = b"".join(struct.pack("I", int(word, 16)) for word in re.findall(".{8}", words))
                if not any(packed) or ip in (plain_ip(str(ipaddress.ip_address(packed))), "0.0.0.0", "::"):
                    yield row[9]
