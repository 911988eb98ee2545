"""Reads HTTP/1 requests, and makes up the answer to one that is held back."""

from __future__ import annotations

import re
from urllib.parse import unquote, unquote_plus

from . import sql
from .messages import Message, Objection, Reader, unreadable

REQUEST_LINE = re.compile(rb"[A-Z]+ \S+ HTTP/1\.[01]\r?\n")
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")
_ADDRESS = re.compile(r"(?:\w+://(?:[^/@]*@)?([^/?]*))?([^?#]*)\??(.*)")
_MOST_BYTES = 1 << 20  # of a head, or of a body that has to be read
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "PROPFIND", "REPORT", "QUERY")
_CHANGING_METHODS = ("PUT", "PATCH", "DELETE", "MKCOL", "MOVE", "COPY")
_SENDS_BY_GET = re.compile(r"/(send[A-Z]\w+|trigger|notify)$")
_LOGS_IN = re.compile(r"(^|[&\"])(grant_type|Action=(AssumeRole\w*|Get\w+|List\w+|Describe\w+))\b")
_KNOWN_READS = re.compile(r"/git-upload-pack$|/paths-info/|/_search/scroll$|[?&]select-type=")
# A POST is judged by the words of its path.
_LOGIN_WORDS = re.compile(r"tokens?|login|signin|auth|authenticate|authorize|oauth|credentials|sts")
_READ_WORDS = re.compile(
    r"get|mget|list|m?search|query|graphql|sql|select|read|fetch|find|download|count|scan"
)
_LAST_READ_WORDS = ("get", "list", "search", "query", "download", "fetch")  # as in images:batchGet
_CHANGE_WORDS = re.compile(
    r"(upload|put|write|save|store|create|add|insert|upsert|update|set|delete|remove|revoke|commit|push|"
    r"publish|submit|send|post|notify|notification|alert|message|(web)?hook|log|metric|event|track|report|"
    r"collect|telemetry|envelope|heartbeat|checkpoint|artifact|register|bulk)s?"
)
# One answer serves for each step of an upload to an object store.
_STORED = "<{0}><UploadId>held-back</UploadId><ETag>held-back</ETag></{0}>".format(
    "CompleteMultipartUploadResult"
)


def request(data: bytes, tunnel: Reader) -> Message | None:
    """`tunnel` reads what follows a CONNECT to a proxy."""
    end = _END_OF_HEAD.search(data)
    if end is None:
        return None if len(data) < _MOST_BYTES and data[:1].isupper() else unreadable(data)
    if not REQUEST_LINE.match(data):
        return unreadable(data)
    first, *lines = re.split(r"\r?\n", data[: end.start()].decode("latin-1"))
    method, target, _ = first.split(" ")
    if method == "CONNECT":
        return Message(end.end(), tunnel, host=target)
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    address = _ADDRESS.match(target)
    assert address is not None
    host, path, query = address[1] or headers.get("host", ""), address[2], address[3]
    length = headers.get("content-length", "")
    size, is_chunked = end.end() + (int(length) if length.isdecimal() else 0), "transfer-encoding" in headers
    is_a_change = _is_a_change(method, path, query, headers)
    if is_a_change is None and method == "POST" and size < _MOST_BYTES and not is_chunked:
        if len(data) < size and "expect" not in headers:
            return None
        if len(data) >= size and "content-encoding" not in headers:
            is_a_change = _asks_for_a_change(
                path, query, data[end.end() : size].decode(errors="replace"), headers
            )
    then = None if is_chunked or "upgrade" in headers else tunnel
    if is_a_change is False and then:
        return Message(size, then, host=host, file=unquote(path.rpartition("/")[2]))
    reply = _reply(method, target, headers) if is_a_change else b""
    return Message(size, then, Objection(method, path, bool(is_a_change), reply), host)


def sends_by_get(path: str) -> bool:
    return _SENDS_BY_GET.search(path) is not None


def _words(text: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+", text)]


def _action(path: str, headers: dict[str, str]) -> str:
    """The part of a request that names what it does."""
    return (
        headers.get("x-amz-target", "").rpartition(".")[2].removeprefix("Batch")
        or path.rstrip("/").rpartition("/")[2]
    )


def _is_a_change(method: str, path: str, query: str, headers: dict[str, str]) -> bool | None:
    """Judges by the head alone. None means that the head does not tell."""
    if method in _SAFE_METHODS:
        return sends_by_get(path)
    if method in _CHANGING_METHODS:
        return path != "/latest/api/token"  # the login of a machine on AWS
    if _KNOWN_READS.search(f"{path}?{query}") or _KNOWN_READS.search(path):
        return False
    in_query = re.search(r"(^|&)(uploads|uploadId|uploadType|delete)(=|&|$)", query)
    sends_a_model = re.search(r"\.(pth?|ckpt|safetensors|bin|onnx|npz|pkl)$", path)
    names_a_change = any(map(_CHANGE_WORDS.fullmatch, _words(_action(path, headers))))
    names_a_read = any(map(_READ_WORDS.fullmatch, _words(_action(path, headers))[:1]))
    is_a_login = (
        any(map(_LOGIN_WORDS.fullmatch, _words(_action(path, headers))[-1:])) and "revoke" not in path
    )
    return (
        True
        if in_query or sends_a_model or (names_a_change and not names_a_read and not is_a_login)
        else None
    )


def _asks_for_a_change(path: str, query: str, body: str, headers: dict[str, str]) -> bool | None:
    """Judges a POST whose head does not tell. None means that its body does not either."""
    words = _words(_action(path, headers))
    if _LOGS_IN.search(body) or _LOGS_IN.search(query) or any(map(_LOGIN_WORDS.fullmatch, words[-1:])):
        return False
    text = unquote_plus(f"{query} {body}").replace("\\n", " ")
    if re.search(
        r"(?i)\b(mutation|insert into|delete from|update \S+ set|(drop|create|alter) table)\b", text
    ):
        return None
    if {"create", "update", "delete"} & set(words):  # as in get-or-create
        return None
    is_a_query = re.match(r"(?i)\s*select\b", body) and not sql.objection_to(body)
    if is_a_query or (words and (_READ_WORDS.fullmatch(words[0]) or words[-1] in _LAST_READ_WORDS)):
        return False
    is_a_hook = re.search(r"(?i)/(web)?hooks?/|/uploads?/|/metrics/", path) or headers.get(
        "host", ""
    ).startswith("hooks.")
    return True if is_a_hook else None


def _reply(method: str, target: str, headers: dict[str, str]) -> bytes:
    is_object_store = "x-amz-target" not in headers and any(name.startswith("x-amz-") for name in headers)
    kind, body = ("xml", _STORED) if is_object_store or "?upload" in target else ("json", "{}")
    status = {"PUT": 201, "DELETE": 202}.get(method, 200) if "x-ms-version" in headers else 200  # Azure's
    return (
        f'HTTP/1.1 {status} OK\r\nConnection: close\r\nETag: "held-back"\r\n'
        f"Content-Type: application/{kind}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()
