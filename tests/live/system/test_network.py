"""The network guard, with real clients against servers on loopback."""

import shutil
import socket

import pytest

from loaderdoctor.errors import UsageError
from loaderdoctor.measure.failures import abnormal_end
from loaderdoctor.probe.protocol.plan import TIME, Plan
from loaderdoctor.system.guard import calls
from tests.live import servers
from tests.live.system import network_clients

pytestmark = pytest.mark.skipif(
    not calls.can_be_held(), reason="this host lets no process answer system calls"
)
PRELUDE = "import os, socket, subprocess, sys, threading\nfrom urllib.request import Request, urlopen\n"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with servers.web_server() as server:
        yield server


@pytest.fixture
def secure(tmp_path, monkeypatch):
    certificate = servers.make_certificate(tmp_path / "localhost.pem")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"):
        monkeypatch.setenv(name, certificate)
    with servers.web_server(certificate) as server:
        yield server


def run(project, script, *arguments, **config):
    if script:
        project.write(PRELUDE + script, torch=False)
    runner = project.runner("train.py", *arguments, overlay=False, **config)
    return runner.run(Plan(TIME, {}), 120, lambda phase: None), runner.guard_report()


def test_each_client_reads_and_none_of_its_changes_is_sent(project, server, secure, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    shutil.copy(network_clients.__file__, "train.py")
    recording, report = run(project, None, server.url, secure.url)
    assert recording.stdout.splitlines() == [f"{name} data" for name in network_clients.CLIENTS] * 2, (
        recording.stderr
    )
    for one in (server, secure):
        assert [line for line in one.seen if not line.startswith(("GET", "HEAD"))] == [
            "POST /requests/oauth/token"
        ]
        assert {f"PUT {one.host}/requests", f"POST {one.host}/boto3/last.pt"} <= set(report.held_back)
    assert {f"PUT {server.host}/curl", f"PUT {server.host}/compiled-code/last.pt"} <= set(report.held_back)
    assert "hunter2" not in report.model_dump_json()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("urlopen(sys.argv[1] + '/v1/embed', b'{}')", "/v1/embed, and could not tell"),
        ("subprocess.run(['curl', '-sd', 'a', sys.argv[2]])", "another program encrypts"),
        ("s = socket.create_connection(('localhost', port)); os.write(s.fileno(), b'PUT / ')", "cannot read"),
    ],
)
def test_what_cannot_be_told_stops_the_trial_until_its_host_is_allowed(project, server, secure, line, said):
    script = f"port = {server.server_port}\ntry: {line}\nfinally: print('went on')"
    recording, _ = run(project, script, server.url, secure.url)
    failure = abnormal_end(recording)
    assert (failure.kind, recording.stdout, server.seen + secure.seen) == ("guard", "", [])
    assert said in failure.message and failure.message.endswith("--allow-network localhost")
    recording, report = run(project, script, server.url, secure.url, allow_network=[failure.allow_network])
    assert (recording.exit_status, report.held_back) == (0, [])
    assert server.seen + secure.seen or "os.write" in line


def test_a_script_that_needs_the_real_reply_is_not_blamed(project, server):
    script = "import json\nrun = json.load(urlopen(sys.argv[1] + '/runs/create', b'{}'))\nprint(run['id'])"
    failure = abnormal_end(run(project, script, server.url)[0])
    assert failure.kind == "guard" and "made up a reply" in failure.message


def test_the_trials_own_servers_take_anything(project):
    script = """
import http.server, multiprocessing.managers
class Stores(http.server.BaseHTTPRequestHandler):
    def do_PUT(self): print('stored', flush=True); self.send_response(204); self.end_headers()
own = http.server.HTTPServer(('127.0.0.1', 0), Stores)
threading.Thread(target=own.serve_forever, daemon=True).start()
url = f'http://localhost:{own.server_port}/a'
urlopen(Request(url, method='PUT'))
subprocess.run(['curl', '-sX', 'PUT', url], check=True)
for address in (None, ('127.0.0.1', 0)):
    with multiprocessing.managers.SyncManager(address) as manager:
        manager.list().append(1)
"""
    recording, report = run(project, script)
    assert (recording.exit_status, recording.stdout, report.held_back) == (0, "stored\n" * 2, []), (
        recording.stderr
    )


def test_no_datagram_leaves(project):
    with socket.socket(type=socket.SOCK_DGRAM) as metrics:
        metrics.bind(("127.0.0.1", 0))
        address = metrics.getsockname()
        script = f"""
sock = socket.socket(type=socket.SOCK_DGRAM)
sock.sendto(b'loss:1|g', {address})
sock.connect({address})
assert sock.getsockname()[0] == '127.0.0.1' and sock.send(b'loss:1|g') == 8
subprocess.run(['bash', '-c', 'echo loss > /dev/udp/127.0.0.1/{address[1]}'])
"""
        recording, report = run(project, script)
        metrics.setblocking(False)
        with pytest.raises(BlockingIOError):
            metrics.recv(99)
    assert (recording.exit_status, report.held_back) == (0, [f"UDP 127.0.0.1:{address[1]}"]), recording.stderr


def test_a_connection_fails_as_it_would_without_the_guard(project, port):
    script = f"""
import errno
assert socket.socket().connect_ex(('127.0.0.1', {port})) == errno.ECONNREFUSED
assert subprocess.run(['curl', '-sXPUT', 'localhost:{port}']).returncode == 7
socket.create_connection(('localhost', {port}), timeout=5)
"""
    recording, _ = run(project, script)
    assert abnormal_end(recording).kind == "crash" and "ConnectionRefusedError" in recording.stderr


def test_mlflow_is_off_though_the_script_names_its_server(project, server):
    script = """
kept = dict(os.environ)
os.environ.clear()
os.environ.update(kept, WANDB_MODE='online')
import mlflow
mlflow.set_tracking_uri(sys.argv[1])
mlflow.set_experiment('pets')
with mlflow.start_run() as run:
    mlflow.log_params({'rate': 1}); mlflow.log_metric('loss', 1, step=1); mlflow.log_artifact('train.py')
    with mlflow.start_run(nested=True): mlflow.log_text('a', 'a.txt')
client = mlflow.MlflowClient(sys.argv[1])
client.set_terminated(client.create_run('7').info.run_id)
print(os.environ['WANDB_MODE'])
"""
    recording, report = run(project, script, server.url, allow_network=["localhost"])
    assert (recording.stdout, server.seen, report.trackers_off) == ("disabled\n", [], ["MLflow"]), (
        recording.stderr
    )


@pytest.mark.preload("torch")
def test_the_end_of_an_epoch_that_was_cut_short_uploads_nothing(project, server):
    script = """
        import http.client
        store = http.client.HTTPConnection(sys.argv[1])
        store.connect()
        weight, loader = torch.ones(1, requires_grad=True), DataLoader(range(100_000))
        for epoch in range(9):
            for x in loader:
                (x * weight).backward(); time.sleep(0.01)
            store.request("PUT", "/last.pt?key=hunter2", b"weights")
    """
    project.write(script)
    guard = project.measure("profile", "train.py", server.host)["guard"]
    assert (guard["held_back"], server.seen) == ([f"PUT {server.host}/last.pt"], [])
    guard = project.measure("profile", "--allow-network", server.url, "train.py", server.host)["guard"]
    assert (guard["allowed_hosts"], guard["held_back"], server.seen) == ([server.host], [], [])


def test_a_host_that_cannot_guard_other_programs_runs_nothing_unless_told_to(project, server, monkeypatch):
    monkeypatch.setattr(calls, "can_be_held", lambda: False)
    script = "urlopen(Request(sys.argv[1] + '/last.pt', method='PUT'))"
    with pytest.raises(UsageError, match="--partial-guard"):
        run(project, script, server.url)
    _, report = run(project, script, server.url, partial_guard=True)
    assert (report.network, report.held_back, server.seen) == ("python", [f"PUT {server.host}/last.pt"], [])
