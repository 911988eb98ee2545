"""The real Ray, kept on loopback."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.plan import DIAGNOSE, Plan
from tests.live.lab import Lab

ON_LOOPBACK = """
import os, pathlib, tempfile, time
# Without a cluster file in HOME, Ray asks cloud metadata services where it runs.
os.environ["RAY_USAGE_STATS_ENABLED"] = os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["HOME"] = home = os.environ.get("HOME_OF_THE_CLUSTER") or tempfile.mkdtemp()
pathlib.Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
import ray
"""
SCRIPT = """
ray.init(address="local", num_cpus=1, include_dashboard=False, log_to_driver=False)

@ray.remote
def pick(table, row):
    return table[row]

@ray.remote(num_cpus=0)
class Store:
    def pick(self, rows, row):
        time.sleep(0.005)
        return rows[row]

table = [str(n) for n in range(20_000)]
{before}
for step in range(10**9):
    {step}
"""


@pytest.fixture
def lab(project):
    def build(step, before=""):
        project.write(ON_LOOPBACK + SCRIPT.format(step=step, before=before), torch=False)
        return Lab(project)

    return build


def test_a_resent_argument_is_sent_once_or_the_task_runs_inline(lab):
    found = lab(
        "ready, _ = ray.wait([pick.remote(table, rows[step % 9])]); assert ray.get(ready) == [str(step % 9)]",
        before="rows = [ray.put(row) for row in range(9)]",
    )
    assert not [note for note in found.result.notes if "cluster" in note]
    assert set(found.alarms) == {"resent-argument", "executor-overhead"}
    costs = found.loader.tasks
    assert costs.references == {"1": True}
    assert costs.argument_bytes > 100_000 and costs.own_seconds < costs.argument_seconds
    assert found.trial(send_once=["table"]).status == found.trial(executor="inline").status == "ok"
    assert found.check(executor="inline").verdict == "identical"
    assert found.edit(send_once=["table"]).code == "table_ref = ray.put(table)"


def test_a_buffer_that_changes_is_not_sent_once_and_an_actor_stays_remote(lab):
    found = lab("table.append('new'); ray.get(store.pick.remote(table, -1))", before="store = Store.remote()")
    assert (found.loader.dataset, found.loader.tasks.own_seconds >= 0.005) == ("Store.pick", True)
    once, inline = found.trial(send_once=["rows"]), found.trial(executor="inline")
    assert (once.status, inline.status) == ("unsafe", "skipped")
    assert "actor" in once.reason and "actor" in found.finding("resent-argument").fix


def test_a_buffer_that_changes_only_late_is_not_sent_once(lab):
    found = lab("ray.get(pick.remote(table, 1)); step > 10**8 and table.append('new')")
    assert "table changes between calls" in found.hazard(send_once=["table"])


CLUSTER = """
import sys
ray.init(address="local", num_cpus=1, include_dashboard=False, log_to_driver=False)
print(ray.get_runtime_context().gcs_address, flush=True)
for _ in sys.stdin:
    print(len(ray._private.state.jobs()), flush=True)
"""
SENDS_TASKS = """
pick = ray.remote(lambda table, row: table[row])
table = [str(n) for n in range(20_000)]
while True:
    ray.get(pick.remote(table, 0))
"""
ONLY_CONNECTS = """
import torch
ray.init(address={address!r})
for batch in torch.utils.data.DataLoader(range(10**6), collate_fn=lambda _: time.sleep(0.01)):
    pass
"""


class Cluster:
    """A Ray instance of the test's own, outside any trial."""

    def __init__(self, process):
        self._process = process
        self.address = process.stdout.readline().strip()
        assert self.address

    def drivers_so_far(self):
        print(file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME_OF_THE_CLUSTER", folder)  # Ray keeps its token there
        with subprocess.Popen(
            [sys.executable, "-c", ON_LOOPBACK + CLUSTER],
            env={**os.environ, "TMPDIR": folder, "RAY_TMPDIR": folder},
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            yield Cluster(process)


@pytest.mark.xdist_group("cluster")
def test_a_loader_script_that_only_connects_is_not_swept_nor_resumed(project, cluster):
    project.write(ON_LOOPBACK + ONLY_CONNECTS.format(address=cluster.address), torch=False)
    before = cluster.drivers_so_far()
    host = project.measure("sweep", "train.py", status=3)["failure"]["allow_network"]
    assert cluster.drivers_so_far() == before
    for more in ([], ["--resume"]):
        result = project.measure("sweep", "--allow-network", host, *more, "train.py")
        assert (result["verdict"], result["script_starts"]) == ("input-bound", 1)
        assert "already running" in result["no_recommendation_because"]
        assert "outside the write guard" in " ".join(result["notes"])
    assert cluster.drivers_so_far() == before + 1


@pytest.mark.xdist_group("cluster")
def test_a_check_joins_once_even_by_auto_init(project, cluster, monkeypatch):
    project.write(ON_LOOPBACK + SENDS_TASKS, torch=False)
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    before = cluster.drivers_so_far()
    result = project.measure(
        "check", "--allow-network", "localhost", "--baseline", "base.json", "--update-baseline", "train.py"
    )
    assert cluster.drivers_so_far() == before + 1
    assert result["findings"][0]["id"] == "resent-argument"
    assert len(json.loads(Path("base.json").read_text())["runs"]) == result["check"]["runs"] == 1


def test_a_client_counts_as_joining(project):
    # The connection itself is cut off beneath the hook, so no server is needed.
    joins = """
import sys, types
sys.modules["ray.util.client.worker"] = types.SimpleNamespace(Worker=lambda *_, **__: os._exit(0))
ray.util.client.ray.connect("never used")
"""
    project.write(ON_LOOPBACK + joins, torch=False)
    recording = project.runner().run(Plan(DIAGNOSE, {}), 200, lambda phase: None)
    assert recording.exit_status == 0 and recording.of(events.JoinedCluster)[0].is_sure, recording.stderr
