"""What the probe sees in a real script, and that it changes nothing."""

import os
import subprocess
import sys

import pytest

from loaderdoctor.measure.diagnosis import list_loaders
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.measure.trials import read_trial
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.plan import DIAGNOSE, TIME, Plan
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import Horizon
from tests.live.lab import Lab

two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")

TWO_LOADERS = """
    class Checks(Dataset):
        def __len__(self): return 20
        def __getitem__(self, index): return {"name": str(index), "x": [object]}
    model = torch.nn.Linear(2, 1)
    val_loader = DataLoader(Checks(), collate_fn=list)
    train_loader = DataLoader(TensorDataset(torch.ones(20, 2)))
    for epoch in range(10**9):
        for batch in val_loader: time.sleep(0.03)
        for (x,) in train_loader: model(x).sum().backward()
"""


def run(project, plan):
    return project.runner().run(plan, 200, lambda phase: None)


def test_the_training_loader_is_tuned_though_validation_comes_first(project):
    project.write(TWO_LOADERS.replace("backward()", "backward(); time.sleep(0.02)"))
    result = project.measure("profile", "train.py")
    assert [(loader["dataset"], loader["tuned"]) for loader in result["loaders"]] == [
        ("Checks", False),
        ("TensorDataset", True),
    ]
    assert result["loaders"][1]["iterated_at"]["line"] == project.line_of("in train_loader")
    baseline = result["baseline"]
    assert (baseline["clock"], baseline["batch_devices"], baseline["step_devices"]) == (
        "host",
        ["cpu"],
        ["cpu"],
    )


@pytest.mark.preload("torch")
def test_loader_picks_another(project):
    project.write(TWO_LOADERS)
    assert project.measure("profile", "--loader", "val_loader", "train.py")["loaders"][0]["tuned"]


@pytest.mark.preload("torch")
def test_a_pick_that_matches_nothing_lists_the_loaders(project):
    project.write(TWO_LOADERS)
    assert (
        "1: Checks"
        in project.measure("profile", "--loader", "Nope", "train.py", status=3)["failure"]["message"]
    )


def test_watching_changes_no_batch_no_draw_and_no_type(project):
    project.write("""
        import random, numpy as np
        class Data(Dataset):
            pickled = 0
            def __len__(self): return 6
            def __getitem__(self, i): return i, torch.rand(1), random.random(), np.random.rand()
            def __getstate__(self): Data.pickled += 1; return {}
        torch.manual_seed(0); random.seed(0); np.random.seed(0)
        for options in [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]:
            loader = DataLoader(Data(), batch_size=2, shuffle=True, **options)
            for epoch in range(2):
                batches = iter(loader)
                print(type(batches), len(batches), list(batches), sorted(vars(loader)))
        print(torch.rand(1), random.random(), np.random.rand(), Data.pickled, sys.path, sys.argv)
    """)
    plain = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True, check=True)
    assert run(project, Plan(DIAGNOSE, {}, window_seconds=60)).stdout == plain.stdout


def test_each_kind_of_setting_takes_effect_without_touching_the_users_loader(project):
    project.write("""
        import numpy
        if __name__ == "__main__":
            loader = DataLoader(range(12))
            for epoch in range(2):
                assert torch.cat(list(loader)).tolist() == list(range(12))
            assert loader.num_workers == 0
    """)
    recording = run(project, Plan(DIAGNOSE, {}))
    (loader,) = list_loaders(recording, read_loops(recording))
    for changes in [
        {"num_workers": 1, "start_method": "forkserver", "persistent_workers": True, "worker_threads": 1},
        {"num_workers": 3, "executor": "thread", "prefetch_factor": 4, "main_threads": 1},
    ]:
        timed = run(project, Plan(TIME, changes, loader.key, loader.loop_key, window_seconds=60))
        candidate, horizon = Candidate.as_it_is(loader).changed(changes), Horizon(batches=12, epochs=2)
        assert read_trial(timed, candidate, horizon).status == "ok", timed.stderr
        assert read_trial(recording, candidate, horizon).status == "failed"


def test_ranks_inside_mp_spawn(project, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    project.write("""
        def train(rank):
            meet = f"file://{os.getcwd()}/meet"
            torch.distributed.init_process_group("gloo", meet, rank=rank, world_size=2)
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
            for (x,) in DataLoader(TensorDataset(torch.ones(10**6, 2))): model(x).sum().backward()
        if __name__ == "__main__":
            torch.multiprocessing.spawn(train, nprocs=2)
    """)
    result = project.measure("profile", "train.py")
    assert result["baseline"]["ranks"] == 2
    assert "mp.spawn" in result["loaders"][0]["start_method_chosen_by"]


@two_cpus
def test_a_mask_is_traced_to_the_variable_and_the_import(project, monkeypatch):
    monkeypatch.setenv("OMP_PROC_BIND", "true")
    project.write("list(DataLoader(range(10**6), num_workers=2, collate_fn=lambda b: sum(range(10**6))))")
    baseline = Lab(project).result.baseline
    assert baseline.narrowings[-1].variables == {"OMP_PROC_BIND": "true"}
    assert baseline.narrowings[-1].location.line == project.line_of("import torch")
    assert [len(worker.mask) for worker in baseline.workers] == [1, 1]
    assert baseline.collate.queued > 0.15 * baseline.collate.wall


def test_a_stream_that_repeats_now_is_an_error(project):
    project.write("""
        class Lines(IterableDataset):
            def __iter__(self): yield from range(200)
        list(DataLoader(Lines(), batch_size=4, num_workers=2))
    """)
    finding = project.measure("profile", "train.py")["findings"][0]
    assert (finding["id"], finding["severity"], finding["evidence"]["copies_per_sample"]) == (
        "duplicate-samples",
        "error",
        2,
    )


@pytest.mark.preload("torch")
def test_streams_from_one_helper_are_told_apart_by_who_asks_for_them(project):
    project.write("""
        class Lines(IterableDataset):
            def __iter__(self): yield from range(9)
        def make(): return DataLoader(Lines())
        for epoch in range(2):
            list(make())
            assert list(make())
    """)
    assert len({loader["key"] for loader in project.measure("profile", "train.py")["loaders"]}) == 2


def test_torch_compile_leaves_the_hooks_alone(project, monkeypatch):
    monkeypatch.setenv("TORCH_LOGS", "dynamo")
    project.write("""
        weight = torch.ones(1, requires_grad=True)
        @torch.compile(backend="eager")
        def learn(batch): (batch * weight).sum().backward()
        for batch in DataLoader(torch.ones(9, 1)): learn(batch)
    """)
    recording = project.runner().run(Plan(DIAGNOSE, {}), 120, lambda phase: None)
    traced = [line for line in recording.stderr.splitlines() if "start tracing" in line]
    assert recording.of(events.Trains) and traced and not [line for line in traced if "probe" in line]


def test_only_what_fetches_read_counts_as_data_from_disk(project):
    project.write("""
        import mmap
        file = os.open(f"{os.path.dirname(torch.__file__)}/lib/libtorch_cpu.so", os.O_RDONLY | os.O_DIRECT)
        def read(size): return os.preadv(file, [mmap.mmap(-1, size)], 0)
        class Data(Dataset):
            def __len__(self): return 5000
            def __getitem__(self, index): return read(1 << 16)
        for batch in DataLoader(Data()): read(1 << 20); time.sleep(0.01)
    """)
    assert Lab(project, looks=False).baseline.disk_bytes == pytest.approx(1 << 16, rel=0.2)
