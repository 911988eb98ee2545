"""Cures as a user meets them: in a sweep, in its patch and under `run --with`."""

import hashlib
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from loaderdoctor.fix.cured_script import cured_script
from loaderdoctor.record.result import Loader, Recommendation, Result
from loaderdoctor.record.secrets.results import mask_result
from loaderdoctor.record.version import Version
from loaderdoctor.search.curing.choice import cure_the_code
from tests.live.lab import Lab

DATA = """
    import numpy as np

    def table():
        with open(__file__) as file:
            return np.sort(np.cos(np.arange(1_500_000.0))) + bool(os.listdir("project")) * len(file.read(9))

    class Base(Dataset):
        def __len__(self): return 48

        def __getitem__(self, index):
            values = table()
            return values[index] + torch.rand(1)
"""
TRAIN = """
    from project.data import Base

    class Rows(Base): pass

    torch.manual_seed(0)
    loader, seen = DataLoader(torch.utils.data.Subset(Rows(), range(40)), batch_size=2, shuffle=True), 0
    for epoch in range(2):
        for batch in loader:
            seen += batch.sum().item()
            time.sleep(0.004)
    print(seen)
"""


@pytest.mark.preload("torch")
def test_a_sweep_cures_a_base_class_in_another_module(project):
    project.write(DATA, "project/data.py")
    project.write(TRAIN)
    before = project.snapshot()
    result = project.measure("sweep", "train.py", cures=True)
    advice, (cure,) = result["recommendation"], result["cures"]
    assert project.snapshot() == before
    assert advice["cures"] == ["hoist"] and advice["speedup"] > advice["settings_speedup"]
    assert cure["location"]["file"] == "project/data.py" and cure["compared"][0]["passes"] == 2
    assert cure["summary"].startswith("Work out `values` once")
    assert "once, and not for each sample" in Path("../out/report.html").read_text()
    unedited = project.cli("run", "--with", "../out/result.json", "train.py")
    subprocess.run(["git", "apply", "../out/fix.patch"], check=True)
    assert unedited.stdout == subprocess.check_output([sys.executable, "train.py"], text=True) != ""
    again = project.cli("run", "--with", "../out/result.json", "train.py")
    assert again.returncode == 2 and "has changed since the sweep" in again.stderr


@pytest.mark.preload("torch")
def test_the_proof_refuses_a_frozen_draw_and_a_rounding(project):
    file = project.write("""
        import functools, random
        class Rows(Dataset):
            def __len__(self): return 9000
            def __getitem__(self, index):
                return drawn(index) * 1.0
        def drawn(index): return random.random()
        loader = DataLoader(Rows(), batch_size=2, shuffle=True)
        for epoch in range(3):
            for batch in loader: time.sleep(0.01)
    """)
    lab = Lab(project, looks=False)

    def reason(old, new):
        def write(editing):
            source = editing.sources.of(file)
            source.edited = lambda: source.original.replace(old, new)

        hazard = lab.prover.prove_cures(lab.model, [write]).hazard
        return hazard and hazard.reason

    assert reason(b"* 1.0", b"* 1") is None
    assert "In epoch 1" in reason(b"* 1.0", b"* 1.0000000001")
    assert "In epoch 2" in reason(b"def drawn", b"@functools.cache\ndef drawn")


@pytest.mark.preload("torch")
def test_a_search_that_finds_no_cure_says_so(project):
    project.write("""
        class Rows(Dataset):
            def __len__(self): return 9000
            def __getitem__(self, index): return index
        for batch in DataLoader(Rows(), batch_size=4): time.sleep(0.005)
    """)
    lab = Lab(project, looks=False)
    assert cure_the_code(lab.job, lab.model, lab.prover) is None
    assert lab.job.result.notes[-1].startswith("No cure fits the dataset's code")


def run_cured(project, script, changes):
    file = project.write(script, torch=False)
    cured = file.read_bytes()
    for old, new in changes.items():
        cured = cured.replace(old.encode(), new.encode())
    advice = Recommendation(settings={}, speedup=2, interval=(2, 2), cures=["hoist"])
    advice.cured_script = cured_script(Version({str(file): cured}), {})
    loader = Loader(key="a", tuned=True, dataset="Rows", stream=False, settings={})
    result = Result(verdict="input-bound", loaders=[loader], recommendation=advice)
    mask_result(result)
    Path("result.json").write_text(result.model_dump_json())
    return project.cli("run", "--with", "result.json", "train.py", "-x")


def test_a_cured_script_and_its_spawned_children_are_what_python_would_run(project):
    script = """
        def who(): return "as it is"
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(who(), pool.apply(who), sys.argv, __file__.rpartition("/")[2])
            sys.exit(7)
    """
    done = run_cured(project, script, {'"as it is"': '(\n"cured")'})
    assert (done.stdout, done.stderr, done.returncode) == ("cured cured ['train.py', '-x'] train.py\n", "", 7)


@pytest.mark.parametrize(("error", "status"), [("ValueError", 1), ("KeyboardInterrupt", -signal.SIGINT)])
def test_its_errors_show_the_cured_line_and_end_it_as_usual(project, error, status):
    done = run_cured(project, "pass", {"pass": f"\n\nraise {error}('cured')"})
    assert done.returncode == status and f"    raise {error}('cured')" in done.stderr


def test_a_cure_that_holds_a_secret_is_not_stored(project, monkeypatch):
    monkeypatch.setenv("API_TOKEN", secret := hashlib.md5(b"").hexdigest())
    done = run_cured(project, "pass", {"pass": f"url = 'https://data/{secret}'"})
    assert done.returncode == 2 and "Apply its fix.patch" in done.stderr
    assert secret not in json.dumps(Path("result.json").read_text())
