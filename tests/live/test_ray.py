"""The real Ray, kept on loopback."""

import pytest

from tests.live.lab import Lab

SCRIPT = """
import os, pathlib, tempfile, time
# Without a cluster file in HOME, Ray asks cloud metadata services where it runs.
os.environ["RAY_USAGE_STATS_ENABLED"] = os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["HOME"] = home = os.environ.setdefault("HOME_OF_THIS_TEST", tempfile.mkdtemp())
pathlib.Path(home, "ray_bootstrap_config.yaml").write_text("provider: {{type: local}}")
import ray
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
        project.write(SCRIPT.format(step=step, before=before), torch=False)
        return Lab(project)

    return build


def test_a_resent_argument_is_sent_once_or_the_task_runs_inline(lab):
    found = lab(
        "ready, _ = ray.wait([pick.remote(table, step % 9)]); assert ray.get(ready) == [str(step % 9)]"
    )
    assert set(found.alarms) == {"resent-argument", "executor-overhead"}
    costs = found.loader.tasks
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


def test_a_cluster_that_the_driver_joined_is_not_swept(project, lab):
    # The instance is this script's own. A second driver joins it, as one would join a running cluster.
    joins = """
import subprocess, sys
if len(sys.argv) == 1:
    os.environ["LOADERDOCTOR_PLAN"] = plan
    sys.exit(subprocess.call([sys.executable, __file__, ray.get_runtime_context().gcs_address]))
"""
    text = SCRIPT.format(step="ray.get(pick.remote(table, 0))", before=joins)
    project.write(
        text.replace('address="local", num_cpus=1', "**where").replace("import ray", WHERE), torch=False
    )
    result = project.measure("sweep", "train.py")
    assert result["script_starts"] == 1 and "already running" in result["no_recommendation_because"]
    assert result["findings"][0]["id"] == "resent-argument"


WHERE = """import ray, sys
plan = os.environ.pop("LOADERDOCTOR_PLAN")  # so that, as on a real cluster, no worker has the probe
where = {"address": sys.argv[1]} if sys.argv[1:] else {"address": "local", "num_cpus": 1}"""
