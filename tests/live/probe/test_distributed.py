"""Two real gloo ranks on loopback."""

import json
import socket
import sys
from pathlib import Path

import pytest

from tests.live.lab import Lab

pytestmark = pytest.mark.preload("torch", "torch._dynamo")

SCRIPT = """
    import torch.distributed as dist
    from torch.utils.data import DistributedSampler
    class Data(Dataset):
        def __len__(self): return 400
        def __getitem__(self, index):
            time.sleep({delay})
            return torch.tensor([index, {noise}], dtype=torch.float)
    class Stream(IterableDataset):
        def __iter__(self): return (torch.ones(2) * n for n in range({share}))
    dist.init_process_group("gloo")
    rank, data = dist.get_rank(), Data()
    torch.manual_seed(rank)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    loader = DataLoader({loader}, batch_size=4)
    for epoch in range(10**9):
        getattr(loader.sampler, "set_epoch", print)(epoch)
        for batch in loader: model(batch).sum().backward()
"""
SHARDED = "data, sampler=DistributedSampler(data)"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def torchrun(*options):
    address = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    return ["--", sys.executable, "-m", "torch.distributed.run", *address, *options, "train.py"]


@pytest.fixture
def write(project, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")

    def write(loader=SHARDED, delay="0", noise="0", share="400"):
        project.write(SCRIPT.format(loader=loader, delay=delay, noise=noise, share=share))

    return write


def test_a_slow_rank_is_the_score_and_all_ranks_get_the_settings(project, write):
    write(delay="0.01 * rank")
    lab = Lab(project, *torchrun("--nproc-per-node", "2"))
    assert [rank.rank for rank in lab.baseline.per_rank] == [0, 1]
    assert lab.baseline.wait_share == lab.baseline.per_rank[1].wait_share
    assert lab.model.cpus == max(1, lab.result.machine.usable_cpus / 2)
    assert "Rank 1" in lab.finding("rank-imbalance").summary and "duplicate-samples" not in lab.alarms
    assert lab.trial(num_workers=2).status == "ok"
    assert lab.hazard(num_workers=2) is None


@pytest.mark.parametrize(
    ("parts", "repeats"),
    [
        ({"loader": "data, shuffle=True", "noise": "torch.rand(())"}, True),
        ({"loader": "Stream()"}, True),
        ({"loader": "Stream()", "share": "rank, 400, 2"}, False),
        ({"loader": "torch.utils.data.Subset(data, range(rank, 400, 2))"}, False),
    ],
)
def test_ranks_that_read_the_same_samples(project, write, parts, repeats):
    write(**parts)
    # Forked ranks need no import of their own. The tests beside this one start them in the usual way.
    alarms = Lab(project, *torchrun("--nproc-per-node", "2", "--start-method", "fork", "--run-path")).alarms
    assert ("duplicate-samples" in alarms) == repeats and "rank-imbalance" not in alarms


def test_two_machines_are_profiled_apart_and_merged(project, write):
    write(loader="data", delay="0.01 * rank")
    *launcher, script = torchrun("--nnodes", "2")
    runs = [
        project.start(
            command, "--window", "0.3", "--out", f"../{node}", *launcher, "--node-rank", node, script
        )
        for command, node in (("sweep", "0"), ("profile", "1"))
    ]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert json.loads(Path("../0/result.json").read_text())["script_starts"] == 1
    merged = json.loads(project.cli("report", "--json", "../0", "../1").stdout)
    assert [rank["rank"] for rank in merged["baseline"]["per_rank"]] == [0, 1]
    assert {"duplicate-samples", "rank-imbalance"} <= {finding["id"] for finding in merged["findings"]}
    assert "Rank 0 is in" in project.cli("report", "../0", "../0/result.json").stderr
    assert project.cli("report", "--out", "../0", "../0", "../1").returncode == 2
