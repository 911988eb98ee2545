"""A starved loader under each real framework: found at the user's line, and cured in its words."""

import shutil
import sys
from pathlib import Path

import pytest

from loaderdoctor.fix.patch import write_fix
from tests.live.lab import Lab
from tests.live.probe.test_distributed import free_port

pytestmark = pytest.mark.preload("torch", "torch._dynamo")

SCRIPTS = Path(__file__).parents[1].joinpath("frameworks")
PLAIN = "DataLoader(..., num_workers=4)"
TRAINER = "TrainingArguments(..., dataloader_num_workers=4)"


@pytest.fixture
def folder(project, monkeypatch):
    shutil.copytree(SCRIPTS, project.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    settings = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    for name, value in {**settings, "MASTER_ADDR": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TEST_WITHOUT", "scipy torchvision kernels")
    return project


def assert_found(lab, folder, script):
    assert {"too-few-workers", "io-wait"} <= set(lab.alarms) and "duplicate-samples" not in lab.alarms
    place = lab.finding("too-few-workers").location
    assert (place.file, place.line) == (script, folder.line_of("# tuned", script))
    row = lab.trial(num_workers=4)
    assert (row.status, row.live) == ("ok", "torchdata" not in script), lab.result.notes


@pytest.mark.parametrize(
    ("command", "change"),
    [
        ("with_lightning.py", PLAIN),
        ("with_trainer.py", TRAINER),
        ("with_trainer.py --stream", TRAINER),
        ("with_accelerate.py", PLAIN),
        ("with_torchdata.py", "Stateful" + PLAIN),
        ("with_webdataset.py", "WebLoader(..., num_workers=4)"),
        ("with_geometric.py", PLAIN),
    ],
)
def test_one_process(folder, monkeypatch, command, change):
    if "trainer" not in command:
        monkeypatch.setenv("TEST_WITHOUT", "transformers pandas", prepend=" ")
    before, lab = folder.snapshot(), Lab(folder, *command.split(), live=True)
    assert_found(lab, folder, command.split()[0])
    check = lab.check(num_workers=4)
    assert check.hazard is None and "exit status" not in f"{check} {lab.result.notes}"
    assert lab.edit(num_workers=4).code == change
    fix = write_fix(lab.result, command.split(), "python", lab.model.candidate({"num_workers": 4}))
    assert "num_workers=4" in fix.diff
    if "lightning" not in command:
        assert lab.trial(num_workers=4, executor="thread").status == "skipped"
    assert folder.snapshot() == before


REBUILT = """
import types, torch
from accelerate import skip_first_batches
from lightning.fabric import seed_everything
from lightning.fabric.utilities.data import _auto_add_worker_init_fn
import ray.train.torch

ray.train.get_context = lambda: types.SimpleNamespace(get_world_size=lambda: 2, get_world_rank=lambda: 0)
torch.distributed.get_world_size, torch.distributed.get_rank = lambda: 2, lambda: 0
seed_everything(0, workers=True)
loader = torch.utils.data.DataLoader(range(64), batch_size=4)  # mine
_auto_add_worker_init_fn(loader, 0)
loader = ray.train.torch.prepare_data_loader(loader, move_to_device=False)
weight = torch.ones(4, requires_grad=True)
for batch in skip_first_batches(loader, 1):
    (batch * weight).sum().backward()
"""


def test_a_rebuilt_loader_is_still_the_users_and_is_not_advised_what_it_would_lose(folder, monkeypatch):
    monkeypatch.setenv("TEST_WITHOUT", "transformers", prepend=" ")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    folder.write(REBUILT, torch=False)
    (loader,) = Lab(folder, looks=False).result.loaders
    assert loader.created_at.line == folder.line_of("# mine") and not loader.has_worker_init
    assert loader.fixed.keys() >= {"persistent_workers", "prefetch_factor", "start_method", "worker_threads"}


def test_lightnings_own_launcher(folder, monkeypatch):
    monkeypatch.setenv("TEST_WITHOUT", "transformers", prepend=" ")
    lab = Lab(folder, "with_lightning.py", "--ranks", live=True)
    assert [rank.rank for rank in lab.baseline.per_rank] == [0, 1]
    assert_found(lab, folder, "with_lightning.py")


def test_accelerate_launch(folder):
    # Its --cpu launcher needs MPI. This one goes through torchrun, and the script keeps to the CPU.
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    address = ["--main_process_ip", "127.0.0.1", "--main_process_port", free_port()]
    lab = Lab(folder, "--", *launcher, *address, "with_accelerate.py", live=True)
    assert [rank.rank for rank in lab.baseline.per_rank] == [0, 1]
    assert_found(lab, folder, "with_accelerate.py")
