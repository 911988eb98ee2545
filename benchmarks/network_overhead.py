"""What the network guard adds to a request for 100 kB on loopback, where no latency hides it."""

import http.server
import os
import statistics
import tempfile
import threading
from pathlib import Path

from loaderdoctor.config.options import Config
from loaderdoctor.probe.protocol.plan import TIME, Plan
from loaderdoctor.system.command import parse_command
from loaderdoctor.system.runner import ScriptRunner

ROUNDS = 7
CLIENTS = ("http.client, kept alive", "urllib, a new connection each", "Arrow's S3 client, through the relay")
SCRIPT = """
import http.client, statistics, sys, time, urllib.request
from pyarrow import fs

host = sys.argv[1]
kept = http.client.HTTPConnection(host)
store = fs.S3FileSystem(endpoint_override=f"http://{host}", anonymous=True, region="us-east-1")
file = store.open_input_file("bucket/sample")
for fetch in (
    lambda: (kept.request("GET", "/sample"), kept.getresponse().read()),
    lambda: urllib.request.urlopen(f"http://{host}/sample").read(),
    lambda: file.read_at(100_000, 0),
):
    times = []
    for _ in range(300):
        began = time.perf_counter()
        fetch()
        times.append(time.perf_counter() - began)
    print(statistics.median(times))
"""


class Store(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_HEAD(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", "100000")
        self.end_headers()

    def do_GET(self) -> None:
        self.do_HEAD()
        self.wfile.write(bytes(100_000))

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    os.environ.update(no_proxy="*", AWS_EC2_METADATA_DISABLED="true")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Store)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("fetch.py").write_text(SCRIPT)
        command = parse_command(["fetch.py", f"127.0.0.1:{server.server_port}"], None)
        runs: dict[bool, list[list[float]]] = {False: [], True: []}
        for guard in [False, True] * ROUNDS:
            recording = ScriptRunner(command, Config(guard=guard)).run(Plan(TIME, {}), 600, lambda _: None)
            if recording.exit_status:
                raise SystemExit(recording.stderr)
            runs[guard].append(list(map(float, recording.stdout.split())))
    for place, client in enumerate(CLIENTS):
        plain, guarded = (statistics.median(run[place] for run in runs[guard]) for guard in runs)
        print(f"{client}: {plain * 1e6:.0f} us, and the guard adds {(guarded - plain) * 1e6:.0f} us")


if __name__ == "__main__":
    main()
