"""Reads that threads make ahead: the helper, and the cure with real clients and a store on loopback."""

import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset

from loaderdoctor.cache import ahead
from tests.live.cures.bench import Bench, data_of
from tests.live.cures.fixtures import dataset
from tests.live.lab import Lab


class Records(Dataset):
    def __init__(self, read, wrap=ahead, key=lambda index: index):
        self.read, self.wrap, self.key = read, wrap, key

    def __len__(self):
        return 40

    def __getitem__(self, index):
        return self.wrap(self.read)(self.key(index)) + torch.rand(()) + random.random()


def epochs_of(rows, **options):
    torch.manual_seed(0)
    random.seed(0)
    loader = DataLoader(rows, 8, shuffle=True, **options)
    return [batch.tolist() for _ in range(2) for batch in loader], random.random(), torch.rand(()).item()


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 1, "persistent_workers": True}])
@pytest.mark.parametrize(
    "around", [lambda one: one, lambda one: Subset(ConcatDataset([one, one]), range(9, 70))]
)
def test_data_and_draws_stay_the_same(options, around):
    assert epochs_of(around(Records(float)), **options) == epochs_of(
        around(Records(float, lambda f: f)), **options
    )


def test_a_key_that_is_drawn_at_random_still_gives_the_same_data():
    def key(_):
        return random.randrange(99)

    assert epochs_of(Records(float, key=key)) == epochs_of(Records(float, lambda f: f, key))


def test_the_reads_of_a_batch_are_under_way_together_and_each_is_made_once():
    made, together = [], threading.Barrier(8, timeout=60)

    def read(index):
        made.append(index)
        if index >= 8:  # The first read of all runs alone.
            together.wait()
        return index

    assert len(list(DataLoader(Records(read), 8))) == 5
    assert sorted(made) == list(range(40))


def test_no_more_results_wait_than_twice_the_threads():
    begun, ahead_by = [], []

    class Counted(Records):
        def __getitem__(self, index):
            value = ahead(begun.append, threads=2)(index)
            ahead_by.append(len(begun) - index)
            return value or 0

    next(iter(DataLoader(Counted(None), 40)))
    assert len(begun) == 40
    assert max(ahead_by) <= 4


def test_an_error_surfaces_at_its_own_sample():
    def read(index):
        if index % 7 == 3:
            raise OSError(index)
        return index

    class Forgiving(Records):
        def __getitem__(self, index):
            try:
                return ahead(read)(index)
            except Exception as error:
                return -error.args[0]

    assert torch.cat(list(DataLoader(Forgiving(read), 8))).tolist() == [
        -index if index % 7 == 3 else index for index in range(40)
    ]
    with pytest.raises(OSError, match=r"^3$"):
        list(DataLoader(Records(read), 8))


def test_outside_a_loader_it_simply_reads():
    assert ahead(int)("11", base=2) == 3


class Objects(BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", 1 << 16

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.path)))
        self.end_headers()

    def do_GET(self):
        time.sleep(0.004)
        self.do_HEAD()
        self.wfile.write(self.path.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def store():
    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", 0), Objects) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def bench_of(store, fetch, set_up="pass", before="", methods=""):
    head = f'import urllib.request\n\nSTORE = "{store}"\n{before}'
    script = dataset(f"{fetch}\nreturn torch.rand(()) + sum(body)", set_up, head, length=12, methods=methods)
    return Bench(script, blocked=1, clock=time.perf_counter_ns)


URL = 'f"{STORE}/bucket/{index}"'
LAZY = """
def client(self):
    if self.http is None:
        self.http = urllib3.PoolManager(maxsize=16)
    return self.http

def download(self, url):
    return self.client().request("GET", url).data
"""
S3 = """self.s3 = boto3.client(
    "s3", endpoint_url=STORE, aws_access_key_id="none", aws_secret_access_key="none", region_name="none"
)"""
CLIENTS = {
    "urlopen": (f"with urllib.request.urlopen({URL}) as reply:\n    body = reply.read()",),
    "requests": (f"body = requests.get({URL}, timeout=9).content", "pass", "import requests"),
    "a lazy pool": (f"body = self.download({URL})", "self.http = None", "import urllib3", LAZY),
    "fsspec": (
        f"body = self.files.cat_file({URL})",
        'self.files = fsspec.filesystem("http")',
        "import fsspec",
    ),
    "boto3": (
        'body = self.s3.get_object(Bucket="bucket", Key=str(index))["Body"].read()',
        S3,
        "import boto3",
    ),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_real_client_is_read_ahead_with_the_same_data(store, client, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    bench = bench_of(store, *CLIENTS[client])
    assert data_of(bench.cured_with("fetch-ahead", "ahead(")) == data_of(bench.text)


READ = f"body = urllib.request.urlopen({URL}).read()"
SEEKS = "def at(self, index):\n    self.file.seek(index)\n    time.sleep(0.004)\n    return self.file.read(2)"
COUNTS = f"def load(self, index):\n    self.loads += 1\n    {READ}\n    return body"
LOOK_ALIKES = {
    "a shared session": (
        (f"body = self.session.get({URL}).content", "self.session = requests.Session()", "import requests"),
        "a Session",
    ),
    "a shared file": (
        ("body = self.at(index)", 'self.file = open(os.__file__, "rb")', "", SEEKS),
        "self.file",
    ),
    "an alias of a session": (
        (
            f"session = self.one\nbody = session.get({URL}).content",
            "self.one = requests.Session()",
            "import requests",
        ),
        "not known until",
    ),
    "a draw first": ((f"shift = random.random()\n{READ}",), "would run twice"),
    "a counter first": (("body = self.load(index)", "self.loads = 0", "", COUNTS), "self.loads"),
    "a bare except": ((f"try:\n    {READ}\nexcept:\n    body = b''",), "bare `except`"),
    "a branch": ((f"body = b''\nif index < 99:\n    {READ}",), "Not every sample"),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_read_that_cannot_run_early_in_threads_is_left_out(store, name):
    arguments, reason = LOOK_ALIKES[name]
    bench = bench_of(store, *arguments)
    assert not bench.safe("fetch-ahead")
    assert reason in bench.reasons("fetch-ahead")


@pytest.mark.preload("torch")
@pytest.mark.parametrize("read", ["urllib.request.urlopen(url).read()", "urllib3.request('GET', url).data"])
def test_each_request_is_counted_once_with_its_bytes(project, store, read):
    project.write(f"""
import urllib.request, urllib3
class Data(Dataset):
    def __len__(self): return 10**5
    def __getitem__(self, index):
        url = "{store}/" + "x" * 2000
        return len({read})
for batch in DataLoader(Data(), 4): pass
""")
    lab = Lab(project)
    traced = lab.baseline.inside.dissection
    assert traced.requests == 1 and traced.received == pytest.approx(2100, rel=0.05)
    said = " ".join(finding.detail for finding in lab.result.findings)
    assert "1 request)" in said and "reads nothing" not in said
