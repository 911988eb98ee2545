"""Readers of the wire protocols of PostgreSQL, MySQL, MongoDB, Redis and FTP."""

from __future__ import annotations

import re

from . import sql
from .messages import Message, Objection, Reader, little_endian, number, unreadable

_POSTGRES_BEFORE_LOGIN = 1234  # as the major version: a request for encryption, or to cancel a query
_POSTGRES_HARMLESS = b"pBDECHSX"  # passwords, and the steps of a statement that was judged as it was parsed
_MYSQL_STATEMENTS = (3, 22)
_MYSQL_HARMLESS = (1, 2, 4, 9, 14, 17, 23, 24, 25, 26, 27, 28, 31)
_MONGO_QUERY, _MONGO_MESSAGE = 2004, 2013
_MONGO_READS = re.compile(
    rb"(?i)hello|ismaster|ping|buildinfo|getnonce|authenticate|sasl\w+|find|getmore|aggregate|count|distinct|"
    rb"list\w+|\w+stats|killcursors|endsessions"
)
_MONGO_CHANGES = re.compile(rb"(?i)insert|update|delete|findandmodify|bulkwrite|create\w*|drop\w*")
_REDIS_READS = re.compile(
    r"AUTH|HELLO|PING|ECHO|INFO|SELECT|QUIT|CLIENT|COMMAND|READONLY|MULTI|EXEC|DISCARD|(UN)?WATCH|TIME|"
    r"DBSIZE|KEYS|RANDOMKEY|TYPE|P?TTL|H?EXISTS|DUMP|[HSZ]?SCAN|(JSON\.|H)?M?GET|GET(RANGE|BIT)|HGETALL|HKEYS|"
    r"HVALS|H?STRLEN|[HLX]LEN|LINDEX|[LXZ](REV)?RANGE(BY\w+)?|[SZ]CARD|SM?ISMEMBER|SMEMBERS|[SZ]RANDMEMBER|"
    r"ZM?SCORE|ZCOUNT|ZRANK|XREAD|P?(UN)?SUBSCRIBE"
)
_REDIS_CHANGES = re.compile(r"\w*(SET|DEL|PUSH|POP|ADD|REM|INCR|DECR|FLUSH|EXPIRE|PUBLISH|TRIM|APPEND)\w*")
_FTP_READS = re.compile(rb"USER|PASS|AUTH|PBSZ|PROT|SYST|FEAT|OPTS|[CP]WD|TYPE|PASV|EPSV|SIZE|MDTM|REST|RETR|"
                        rb"LIST|NLST|MLSD|NOOP|ABOR|QUIT")  # fmt: skip


def reader_of(data: bytes) -> Reader | None:
    """Recognises a protocol by the first bytes that its client sends."""
    if data.startswith(b"*"):
        return redis
    if data.startswith((b"USER ", b"AUTH TLS")):
        return ftp
    if data[:2] == b"\0\0" and number(data, 4, 2) in (3, _POSTGRES_BEFORE_LOGIN):
        return postgres_start
    if data[3:4] == b"\1" and data[13:32] == bytes(19):
        return mysql
    return mongo if little_endian(data, 12, 4) in (_MONGO_QUERY, _MONGO_MESSAGE) else None


def postgres_start(data: bytes) -> Message | None:
    if len(data) < 8:
        return None
    is_login = number(data, 4, 2) != _POSTGRES_BEFORE_LOGIN
    return Message(max(8, number(data, 0, 4)), postgres if is_login else postgres_start)


def postgres(data: bytes) -> Message | None:
    if len(data) < 5:
        return None
    size = 1 + number(data, 1, 4)
    if data[0] in _POSTGRES_HARMLESS:
        return Message(size, postgres)
    if data[0] not in b"QP":
        return unreadable(data)
    if len(data) < size:
        return None
    statement = data[5:size].split(b"\0")[1 if data.startswith(b"P") else 0]
    return Message(size, postgres, sql.objection_to(statement.decode(errors="replace")))


def mysql(data: bytes) -> Message | None:
    size = 4 + little_endian(data, 0, 3)
    if len(data) < size:
        return None
    is_login = data[3] > 0  # each command starts its count of packets anew
    if is_login or number(data, 4, 1) in _MYSQL_HARMLESS:
        return Message(size, mysql)
    if number(data, 4, 1) not in _MYSQL_STATEMENTS:
        return unreadable(data)
    statement = data[5:size].removeprefix(b"\0\1")  # an empty list of attributes
    return Message(size, mysql, sql.objection_to(statement.decode(errors="replace")))


def mongo(data: bytes) -> Message | None:
    size, kind = little_endian(data, 0, 4), little_endian(data, 12, 4)
    if len(data) < max(16, size):
        return None
    if kind not in (_MONGO_QUERY, _MONGO_MESSAGE):
        return unreadable(data)
    document = 21 if kind == _MONGO_MESSAGE else data.find(b"\0", 20) + 9
    if kind == _MONGO_MESSAGE and data[20] == 1:  # a list of documents comes before the command
        document += little_endian(data, 21, 4) + 1
    command = data[document + 5 : size].partition(b"\0")[0]
    stores_its_result = command == b"aggregate" and re.search(rb"\$(out|merge)\0", data[:size])
    if _MONGO_READS.fullmatch(command) and not stores_its_result:
        return Message(size, mongo)
    is_a_change = bool(stores_its_result or _MONGO_CHANGES.fullmatch(command))
    return Message(size, mongo, Objection(command[:20].decode(errors="replace").upper(), "", is_a_change))


def redis(data: bytes) -> Message | None:
    end, words = data.find(b"\r\n"), []
    if end < 0:
        return None
    if not re.fullmatch(rb"\*[1-9]\d*", data[:end]):
        return unreadable(data)
    for _ in range(int(data[1:end])):
        start = data.find(b"\r\n", end + 2) + 2
        if start < 2:
            return None
        if not (length := data[end + 3 : start - 2]).isdigit():
            return unreadable(data)
        end = start + int(length)
        words.append(data[start : min(end, start + 20)])
    if len(data) < end + 2:
        return None
    command = words[0].decode(errors="replace").upper()
    objection = Objection(command, is_a_change=bool(_REDIS_CHANGES.fullmatch(command)))
    return Message(end + 2, redis, None if _REDIS_READS.fullmatch(command) else objection)


def ftp(data: bytes) -> Message | None:
    line, end, _ = data.partition(b"\n")
    if not end:
        return None
    verb = line[:4].strip().upper()
    objection = Objection(verb.decode(errors="replace"), is_a_change=verb in (b"STOR", b"APPE", b"DELE"))
    return Message(len(line) + 1, ftp, None if _FTP_READS.fullmatch(verb) else objection)
