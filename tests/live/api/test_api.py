"""From Python: in a notebook's kind of namespace, and from a test."""

import subprocess
import sys
from pathlib import Path

import pytest

import loaderdoctor

NOTEBOOK = """
import linecache, random, sys, threading, numpy as np
CELL = '''
class Data(Dataset):
    def __getstate__(self): return {"drawn": torch.rand(1).item() + np.random.rand()}
    def __len__(self): return 4000
    def __getitem__(self, index):
        time.sleep(0.01)
        return index, random.random()
'''
linecache.cache["/ipykernel/1.py"] = (0, None, CELL.splitlines(True), "/ipykernel/1.py")
exec(compile(CELL, "/ipykernel/1.py", "exec"))
import loaderdoctor
model = torch.nn.Linear(1, 1)
loader = DataLoader(Data(), batch_size=2, shuffle=True, generator=torch.Generator())
lock = threading.Lock()
def step(batch):
    with lock: model.weight.data += 1
    open("log", "w").close()
def state():
    of_torch = [one.get_state().tolist() for one in (torch.default_generator, loader.generator)]
    generators = random.getstate(), np.random.get_state(), of_torch
    return repr(generators), dict(vars(loader)), model.weight.item(), os.listdir()
before = state()
axes = dict(workers=[2], start_method="fork,spawn", executor="process", omp_threads=1)
result = loaderdoctor.sweep(loader, step, window=0.3, **axes)
assert state() == before
assert isinstance(result, loaderdoctor.Result) and result.recommendation.settings["num_workers"] == 2, result
assert result.trials.set_index("start_method").loc["spawn", "status"] == "ok", result.trials.reason.tolist()
blocked = next(finding for finding in result.findings if finding.id == "io-wait")
assert blocked.location.source == "time.sleep(0.01)", blocked
assert "x faster" in repr(result) and "x faster" in result._repr_html_()
assert result.tuned_loader.created_at.source.startswith("result = loaderdoctor.sweep")
result.save("../saved")
"""


@pytest.mark.preload("torch")
def test_a_sweep_of_a_class_from_a_cell_leaves_the_caller_as_it_was(project):
    project.write(NOTEBOOK)
    done = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Path("../saved/report.html").exists()


@pytest.mark.preload("torch")
def test_what_a_cell_changed_in_a_module_is_measured(project):
    Path("rows.py").write_text(
        "WIDTH = 1\n"
        "class Rows:\n"
        "    def __len__(self): return 10**6\n"
        "    def __getitem__(self, index): return self.read(WIDTH)\n"
        "    def read(self, width): raise NotImplementedError\n"
    )
    project.write("""
        import loaderdoctor, rows
        rows.WIDTH, rows.Rows.read = 50, lambda self, width: torch.ones(width)
        result = loaderdoctor.profile(DataLoader(rows.Rows(), 2), window=0.2)
        assert result.baseline.batch_bytes == 400, result
    """)
    done = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_what_cannot_be_measured_is_named():
    from torch.utils.data import DataLoader

    endless = (number for number in range(9))
    for arguments, options, message in (
        ([[1, 2]], {}, "not a list"),
        ([DataLoader(range(9))], {"wokers": 2}, "nearest valid key is 'workers'"),
        ([DataLoader(range(9)), lambda batch: next(endless)], {}, "cannot be copied"),
    ):
        with pytest.raises(loaderdoctor.UsageError, match=message):
            loaderdoctor.profile(*arguments, **options)


@pytest.mark.preload("torch")
def test_the_fixture_fails_only_the_broken_budget(project, loader_budget):
    import time

    from torch.utils.data import DataLoader

    loader = DataLoader(range(4000), collate_fn=lambda samples: time.sleep(0.01))
    with pytest.raises(AssertionError, match="min_samples_per_second is 500") as failure:
        loader_budget(
            loader, min_samples_per_second=500, max_pickle_size="1 MB", max_startup_seconds=5, window=0.2
        )
    assert "max_" not in str(failure.value)
