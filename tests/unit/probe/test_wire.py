"""What the network guard lets through, judged on the bytes that clients send."""

import struct
import types

import pytest

from loaderdoctor.probe.protocol.wire import sql
from loaderdoctor.probe.protocol.wire.conversation import Conversation
from loaderdoctor.system.guard.network import held_back, programs
from loaderdoctor.system.guard.network.gate import HeldBack
from loaderdoctor.system.guard.network.servers import Servers

SENT, HELD, STOPPED = "sent", "held back", "stopped"


def request(line, body="", *headers):
    head = [f"{line} HTTP/1.1", "Host: api.example", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*head, "", body]).encode()


def fate(*pieces):
    """Nothing of the last message gets out unless all of it does."""
    conversation = Conversation("api.example", lambda host, objection: False)
    sent = b"".join(map(conversation.feed, pieces))
    if conversation.objection is None:
        assert sent == b"".join(pieces)
        return SENT
    assert not sent or sent == b"".join(pieces[:-1])
    return HELD if conversation.objection.reply else STOPPED


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (request("GET /bucket/delete/0.jpg", "", "Range: bytes=0-9"), SENT),
        (request("GET /bucket?list-type=2"), SENT),
        (request("POST /oauth2/v2.0/token", "client_id=a"), SENT),
        (request("POST /v1/auth/approle/login", "{}"), SENT),
        (request("POST /", "Action=AssumeRoleWithWebIdentity&Version=2011-06-15"), SENT),
        (request("POST /", "{}", "X-Amz-Target: DynamoDB_20120810.BatchGetItem"), SENT),
        (request("PUT /latest/api/token"), SENT),
        (request("POST /events/_search", "{}"), SENT),
        (request("POST /graphql", '{"query": "{ images { url } }"}'), SENT),
        (request("POST /", "SELECT x FROM samples"), SENT),
        (request("POST /repo.git/git-upload-pack", "0000"), SENT),
        (request("PUT /models/token", "weights"), HELD),
        (request("DELETE /models/last.pt"), HELD),
        (request("POST /bucket/query?uploads"), HELD),
        (request("POST /api/runs/log-metric", "{}"), HELD),
        (request("POST /api/webhooks/1/abc", "{}"), HELD),
        (request("POST /", "{}", "X-Amz-Target: DynamoDB_20120810.PutItem"), HELD),
        (request("GET /bot1:a/sendMessage?text=done"), HELD),
        (request("POST /graphql", '{"query": "mutation { finish }"}'), STOPPED),
        (request("POST /query", "INSERT INTO runs VALUES (1)"), STOPPED),
        (request("POST /runs/get-or-create", "{}"), STOPPED),
        (request("POST /v1/embed", "{}"), STOPPED),
        (request("GET /live", "", "Upgrade: websocket"), STOPPED),
    ],
)
def test_a_request_is_judged_alike_however_it_is_cut_up(sent, expected):
    assert fate(sent) == expected
    assert fate(request("GET /first"), sent) == expected
    assert fate(*(bytes([byte]) for byte in sent)) == expected


def postgres(kind, text):
    return kind + struct.pack("!I", len(text) + 5) + text + b"\0"


def mysql(count, payload):
    return struct.pack("<I", len(payload))[:3] + bytes([count]) + payload


def mongo(command):
    document = b"\0\0\0\0\2" + command + b"\0"
    return struct.pack("<5Ib", 21 + len(document), 1, 0, 2013, 0, 0) + document


POSTGRES_LOGIN = struct.pack("!II", 16, 3 << 16) + b"user\0a\0\0"
MYSQL_LOGIN = mysql(1, b"\x85\xa6\xff\1" + bytes(28) + b"root\0")
TUNNEL = b"CONNECT store.example:80 HTTP/1.1\r\n\r\n"


@pytest.mark.parametrize(
    ("before", "read", "change"),
    [
        (POSTGRES_LOGIN, postgres(b"Q", b"select 1"), postgres(b"Q", b"select 1; drop table t")),
        (POSTGRES_LOGIN, postgres(b"P", b"s\0table t"), postgres(b"P", b"s\0insert into t values ($1)")),
        (MYSQL_LOGIN, mysql(0, b"\3select a from t"), mysql(0, b"\3replace t values (1)")),
        (mongo(b"hello"), mongo(b"find"), mongo(b"insert")),
        (b"*1\r\n$4\r\nPING\r\n", b"*2\r\n$3\r\nGET\r\n$1\r\na\r\n", b"*2\r\n$4\r\nLPOP\r\n$1\r\na\r\n"),
        (b"USER anonymous\r\n", b"RETR a\r\n", b"STOR a\r\n"),
        (TUNNEL, request("GET /a"), b"EHLO trainer\r\n"),
        (TUNNEL, request("GET /a"), b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
    ],
)
def test_other_protocols_may_read_and_are_stopped_at_a_change(before, read, change):
    assert (fate(before, read), fate(before, read, change)) == (SENT, STOPPED)


@pytest.mark.parametrize(
    ("statement", "only_reads"),
    [
        ("BEGIN; select update_time, 'delete' from t -- insert", True),
        ("with a as (select 1) select count(*) from a order by random()", True),
        ("select pg_catalog.version()", True),
        ("copy (select * from t) to stdout", True),
        ("set names utf8", True),
        ("with gone as (delete from t returning *) select * from gone", False),
        ("select 'a\\'; delete from t; --'", False),
        ("select * into u from t", False),
        ("select finish_run(3)", False),
        ("select * from claim_job()", False),
        ("explain analyze update t set a = 1", False),
        ("copy t from stdin", False),
        ("call tidy()", False),
    ],
)
def test_sql_passes_only_if_it_reads(statement, only_reads):
    assert (sql.objection_to(statement) is None) == only_reads


@pytest.mark.parametrize(
    ("line", "only_reads"),
    [
        ("curl --connect-timeout 30 --retry 3 -f -sSL https://a.example/shard-0.tar", True),
        ("curl -X GET -o out https://a.example/a", True),
        ("wget -q -O - https://a.example/a", True),
        ("aws --endpoint-url https://a.example s3 cp --quiet s3://b/k -", True),
        ("git -C data clone https://a.example/a", True),
        ("rsync -a node:/data /scratch", True),
        ("curl -sT last.pt https://a.example/", False),
        ("curl --json {} https://a.example/", False),
        ("curl -XDELETE https://a.example/a", False),
        ("curl https://a.example/bot1/sendMessage?text=done", False),
        ("wget --post-file last.pt https://a.example/", False),
        ("aws s3 cp last.pt s3://b/k", False),
        ("aws s3 sync s3://a s3://b", False),
        ("git push origin", False),
        ("rsync -a runs node:/backup", False),
    ],
)
def test_a_program_is_judged_by_its_command_line(line, only_reads):
    words = line.split()
    process = types.SimpleNamespace(name=lambda: words[0], cmdline=lambda: words, parent=lambda: None)
    assert programs.only_reads(process) == only_reads


@pytest.mark.parametrize(
    ("allowed", "host", "is_allowed"),
    [
        ("models.example", "models.example:9000", True),
        ("*.example", "models.example", True),
        ("127.0.0.1", "models.example", True),
        ("localhost:9000", "127.0.0.1:9000", True),
        ("localhost:9001", "127.0.0.1:9000", False),
        ("localhost", "other.example", False),
    ],
)
def test_an_allowed_name_does_not_open_other_sites_at_its_address(allowed, host, is_allowed):
    assert Servers(None, [allowed]).is_allowed(("127.0.0.1", 9000), host) == is_allowed


@pytest.mark.parametrize(
    ("path", "listed"),
    [
        ("/runs/checkpoint-epoch_12/last.pt", "/runs/checkpoint-epoch_12/last.pt"),
        ("/services/T01/B02/x8Kq2LmN0pQr7StUv4WxYz9A", "/services/T01/B02/***"),
        ("/api/webhooks/12/short", "/api/webhooks/***"),
        ("/save;jsessionid=abc", "/save"),
    ],
)
def test_a_key_in_a_path_is_not_listed(path, listed):
    assert held_back.shown(HeldBack("a.example", "POST", path, True, False)) == f"POST a.example{listed}"
