"""The whole CUDA path, on the simulated device and, with `make test-gpu`, on a real one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from loaderdoctor.rules.fetch.oversized_batch import LOOK_UP
from tests.live.gpu import truth

pytestmark = pytest.mark.preload("torch")

FOLDER = Path(__file__).parents[1].joinpath("gpu")
REAL = [
    pytest.mark.gpu,
    pytest.mark.preload(None),
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
TOLERANCE = 0.05


class Device:
    def __init__(self, project, is_real, record):
        self.project, self.is_real, self.record = project, is_real, record
        self.floats = 25_000_000 if is_real else 500_000  # some 10 ms from pageable memory
        shutil.copy(FOLDER / "train.py", project.path)
        self.account = project.path.parent / "account"
        self.account.mkdir()
        self.own_batches = self.scored = None

    def measure(self, command, options, launcher=()):
        words = options.format(floats=self.floats).split()
        self.command = [*launcher, "train.py", *words]
        own = [] if self.is_real else ["--simulated", "--account", str(self.account)]
        result = self.project.measure(
            command, "--window", "1", "--allow-write", str(self.account), *self.command, *own
        )
        # A lone rank is fed a held batch after these, even if the result leaves that pace out.
        baseline = result["baseline"]
        self.own_batches = baseline["batches_seen"] if baseline["ranks"] == 1 else None
        self.scored = baseline["steps_seen"]
        return result

    def idle_shares(self):
        """For each rank. The simulator kept its account in the trial. The profiler needs a plain run."""
        if not self.is_real:
            records = (file.read_text().split("\n")[-2] for file in sorted(self.account.iterdir()))
            spans = map(json.loads, records)
            return [truth.Idle.of(loading[: self.own_batches], busy, self.scored) for loading, busy in spans]
        length = [] if "--batches" in self.command else ["--batches", "80"]
        subprocess.run([sys.executable, *self.command, *length, "--account", self.account], check=True)
        traces = (json.loads(file.read_text()) for file in sorted(self.account.iterdir()))
        return [truth.Idle.of(*truth.from_trace(trace)) for trace in traces]


@pytest.fixture(params=["simulated", pytest.param("real", marks=REAL)])
def device(request, project, monkeypatch, record_property):
    monkeypatch.setenv("PYTHONPATH", str(FOLDER / "site-packages"), prepend=":")
    return Device(project, request.param == "real", lambda *row: record_property("gpu", row))


def alarms(result):
    return {one["id"]: one for one in result["findings"] if one["id"] in ("host-sync", "pageable-transfer")}


@pytest.mark.parametrize(
    ("what", "options", "expected"),
    [
        ("Loading that the step hides", "--load 0.02 --step 0.04 --pin", None),
        ("A slow host that reads nothing back", "--load 0.05 --launch 0.02 --pin", None),
        # Epochs are long, since the time that a fork takes varies widely on a busy machine.
        (
            "Workers forked in each epoch",
            "--workers 2 --load 0.16 --step 0.04 --batches 30 --epochs 3 --pin",
            None,
        ),
        ("A prefetcher on a side stream", "--load 0.04 --step 0.02 --side-stream --pin", None),
        ("Pinned copies", "--floats {floats} --pin", None),
        ("Pageable copies", "--floats {floats}", ("pageable-transfer", 'batch.to("cuda"')),
        (
            "item() in a compiled loop",
            "--load 0.08 --step 0.08 --read-back item --compiled --pin",
            ("host-sync", "loss.item()"),
        ),
        ("An if on the loss", "--load 0.08 --step 0.08 --read-back if --pin", ("host-sync", "loss < 0")),
    ],
)
def test_the_wait_is_the_devices_idle_time_and_findings_name_the_measured_line(
    device, what, options, expected
):
    result = device.measure("profile", options)
    measured, (idle,) = result["baseline"]["wait_share"], device.idle_shares()
    device.record(what, f"{measured:.1%}", f"{idle.share:.1%}")
    assert result["baseline"]["clock"] == "cuda"
    # The simulated device is a thread, which stands still too while a hypervisor holds the CPUs back.
    stolen = 0 if device.is_real else result["baseline"]["stolen_share"]
    assert idle.distance_to(measured) <= TOLERANCE + stolen / 2
    assert list(alarms(result)) == list(expected or ())[:1]
    assert not expected or expected[1] in alarms(result)[expected[0]]["location"]["source"]


@pytest.mark.parametrize(
    ("options", "share"),
    [("--prepare 0.06 --step 0.04 --read-back item --pin", 0.6), ("--prepare 0.02 --step 0.08", 0)],
)
def test_preparing_counts_only_where_the_device_stands_idle_for_it(device, options, share):
    baseline = device.measure("profile", f"--load 0 {options}")["baseline"]
    assert baseline["data_share"] == pytest.approx(share, abs=0.2)


@pytest.mark.preload(None)
@pytest.mark.parametrize(
    ("what", "form"), [("Under `monitor`", []), ("A graph under `monitor`", ["--graph"])]
)
def test_monitor_counts_only_the_loading_that_the_device_stands_idle_for(device, what, form):
    # The host waits for its loader all the time. The GPU hides half of that.
    options = ["--load", "0.08", "--step", "0.04", "--batches", "40", "--pin", *form]
    device.command = ["train.py", *options]
    own = [] if device.is_real else ["--simulated", "--account", str(device.account)]
    done = device.project.cli("monitor", "--out", "../out", *device.command, *own)
    assert done.returncode == 0, done.stderr
    result = json.loads(device.project.cli("report", "--json", "../out").stdout)
    baseline, (idle,) = result["baseline"], device.idle_shares()
    assert result["loaders"][0]["trains"]
    device.record(what, f"{baseline['wait_share']:.1%}", f"{idle.share:.1%}")
    assert baseline["clock"] == "cuda"
    # Its figure holds the first steps too, which the device's account leaves out.
    assert idle.distance_to(baseline["wait_share"]) <= 3 * TOLERANCE


def test_one_long_pause_hides_no_wait(device):
    result = device.measure("profile", "--workers 2 --load 0.2 --step 0.025 --pause 3 --pin")
    device.record("One pause of 3 s", f"{result['baseline']['wait_share']:.1%}", "75% by design")
    assert result["baseline"]["wait_share"] == pytest.approx(0.75, abs=TOLERANCE)
    assert result["baseline"]["one_off_pauses"] == [pytest.approx(3, abs=0.5)]


@pytest.mark.parametrize(("uneven", "verdict"), [(0, "compute-bound"), (0.05, "input-bound")])
def test_ranks_are_compared_on_the_devices_clock(device, uneven, verdict, port):
    if device.is_real and torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    launcher = [*TORCHRUN, "--master-port", str(port)]
    result = device.measure("profile", f"--step 0.04 --uneven {uneven} --pin", launcher)
    measured, idle = [rank["wait_share"] for rank in result["baseline"]["per_rank"]], device.idle_shares()
    rows = measured, [one.share for one in idle]
    device.record(f"Two ranks, {verdict}", *(", ".join(f"{one:.1%}" for one in row) for row in rows))
    assert (result["verdict"], result["baseline"]["clock"]) == (verdict, "cuda")
    assert max(own.distance_to(share) for own, share in zip(idle, measured, strict=True)) <= TOLERANCE


def test_a_sweep_forks_workers_over_several_epochs(device):
    # On a busy machine, forks are slow and intervals are widened. Long epochs keep the gain clear of both.
    options = "--workers 1 --load 0.08 --step 0.04 --batches 24 --epochs 50 --pin"
    result = device.measure("sweep", options, ["--workers", "2", "--start-method", "fork", "--window", "0.4"])
    assert not [trial for trial in result["trials"] if trial["status"] in ("failed", "unsafe")]
    advice, why = (
        result["recommendation"],
        "\n".join([result["no_recommendation_because"] or "", *result["notes"]]),
    )
    device.record(
        "A sweep with forked workers", f"{advice['speedup']:.2f}x" if advice else "No advice", "2x at most"
    )
    assert advice, why
    assert advice["settings"]["num_workers"] == 2 and 1.3 < advice["speedup"] < 2.3, why


def test_the_truth_is_read_from_a_profilers_trace(tmp_path):
    with torch.profiler.profile() as profiler:
        for _ in range(4):
            with torch.profiler.record_function("loading"):
                torch.ones(100_000).sum()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    trace = json.loads((tmp_path / "trace.json").read_text())
    (*_, first, second), _ = truth.from_trace(trace)
    trace["traceEvents"].append({"cat": "kernel", "name": "k", "ts": first[1], "dur": 1e6})
    idle = (first[1] - first[0]) / (second[1] - first[0])
    assert truth.idle_share(*truth.from_trace(trace)) == pytest.approx(idle, rel=0.01)


def test_the_advice_for_oversized_batches_keeps_every_bit_on_the_device(device):
    device.project.write(f"""
        {"" if device.is_real else "import simulated_gpu"}
        spread = torch.tensor([0.2, 0.3, 0.4]).view(3, 1, 1)
        def convert(pixels): return (pixels.float() / 255 - 0.45) / spread.to(pixels.device)
        ramp, device = torch.arange(256, dtype=torch.uint8).expand(3, 1, 256), "cuda"
        x, table = ramp[None], convert(ramp)[:, 0].to(device)
        for on_device in ({LOOK_UP}, convert(x.to(device))): print(torch.equal(on_device.cpu(), convert(x)))
    """)
    printed = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True)
    assert printed.stdout.split() == ["True", "False"], printed.stderr


def test_the_compilers_workers_are_not_taken_for_the_trainer(device):
    result = device.measure("profile", "--compiles-first --pin")
    assert result["verdict"] == "input-bound"


def test_replays_of_a_cuda_graph_are_the_steps(device):
    result = device.measure("profile", "--graph --load 0.08 --step 0.04 --pin")
    (tuned,) = (loader for loader in result["loaders"] if loader["tuned"])
    assert tuned["trains"] and result["baseline"]["steps_seen"] > 8 and not result["others"]
    assert device.idle_shares()[0].distance_to(result["baseline"]["wait_share"]) <= 2 * TOLERANCE


def test_libraries_that_the_device_loads_are_not_data_from_disk_and_nccl_is_seen(device):
    baseline = device.measure("profile", "--nccl --loads-libraries --pin")["baseline"]
    assert baseline["disk_bytes"] < 5000 and baseline["uses_nccl"]
