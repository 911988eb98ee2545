"""Cures as a user meets them: in a sweep, in its patch and under `run --with`."""

import hashlib
import json
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from loaderdoctor.config.options import Config
from loaderdoctor.cures import CURES
from loaderdoctor.fix.cured_script import cured_script
from loaderdoctor.record.result import Loader, Recommendation, Result
from loaderdoctor.record.secrets.results import mask_result
from loaderdoctor.record.version import Version
from loaderdoctor.search.curing import choice
from loaderdoctor.search.curing.choice import cure_the_code
from loaderdoctor.search.curing.offers import offers_for
from loaderdoctor.search.loaders import Loaders
from loaderdoctor.verify.proof import OutOfBudget
from tests.live.cures.bench import Bench
from tests.live.cures.fixtures import FIXTURES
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
    result = project.measure("sweep", "train.py")
    advice, (cure,) = result["recommendation"], result["cures"]
    assert project.snapshot() == before
    assert advice["cures"] == ["hoist"]
    assert cure["location"]["file"] == "project/data.py" and cure["compared"][0]["passes"] == 2
    assert cure["summary"].startswith("Work out `values` once")
    assert "once, and not for each sample" in Path("../out/report.html").read_text()
    unedited = project.cli("run", "--with", "../out/result.json", "train.py")
    subprocess.run(["git", "apply", "../out/fix.patch"], check=True)
    assert unedited.stdout == subprocess.check_output([sys.executable, "train.py"], text=True) != ""
    again = project.cli("run", "--with", "../out/result.json", "train.py")
    assert again.returncode == 2 and "has changed since the sweep" in again.stderr


TWO_LOADERS = """
    import argparse, json
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=1)
    args, NAMES = parser.parse_args(), json.dumps({str(number): number % 9 for number in range(40_000)})
    class Rows(Dataset):
        def __init__(self, count): self.count = count
        def __len__(self): return self.count
        def __getitem__(self, index):
            labels = json.loads(NAMES)
            return torch.tensor(float(labels[str(index)]))
    train = DataLoader(Rows(4000), 4, shuffle=True, num_workers=args.workers)
    val = DataLoader(Rows(2000), 4, num_workers=args.workers)
    weight = torch.ones((), requires_grad=True)
    for epoch in range(50):
        for batch in train:
            (batch * weight).sum().backward()
            time.sleep(0.002)
        with torch.no_grad():
            sum(batch.sum() for batch in val)
"""


@pytest.mark.preload("torch")
def test_one_patch_cures_two_loaders_on_one_flag(project):
    project.write(TWO_LOADERS)
    result = project.measure("sweep", "train.py")
    advice, (other,) = result["recommendation"], result["others"]
    assert advice["cures"] == ["hoist"] and [one["name"] for one in advice["compared"]] == ["train", "val"]
    assert other["recommendation"]["settings"].get("num_workers") == advice["settings"].get("num_workers")
    assert result["script_starts"] <= 4  # The fourth is for other settings, if the cured loop still waits.


PICTURES = """
    from PIL import Image
    from torchvision import transforms as T
    class Pictures(Dataset):
        def __init__(self, count, *steps):
            self.pixels = torch.randint(256, (count, 16, 16, 3), dtype=torch.uint8).numpy()
            self.transform = T.Compose([*steps, T.ToTensor(), *[T.Normalize([0.5], [0.9])] * 12])
        def __len__(self): return len(self.pixels)
        def __getitem__(self, index): return self.transform(Image.fromarray(self.pixels[index])), index
    train, val = DataLoader(Pictures(9000, T.RandomCrop(16, 2)), 128, True), DataLoader(Pictures(6000), 128)
    weight = torch.ones((), requires_grad=True)
    for epoch in range(900):
        for pictures, _ in train:
            (pictures[0] * weight).sum().backward()
            time.sleep(0.005)
        with torch.no_grad():
            for pictures, _ in val: time.sleep(0.002)
"""


@pytest.mark.preload("torch")
def test_each_of_two_loaders_on_one_line_gets_its_own_helper(project):
    project.write(PICTURES)
    advice = project.measure("sweep", "train.py")["recommendation"]
    assert "batch-transforms" in advice["cures"] and advice["diff"].count("DataLoader(Batched(") == 2


def test_no_helpers_leaves_out_the_cures_that_import_one_and_says_so():
    survey = Bench(FIXTURES["batch-transforms"]["a library's dataset"].script).survey
    usual, without = (
        offers_for(SimpleNamespace(config=Config(helpers=helpers)), survey, CURES)
        for helpers in (True, False)
    )
    assert {one.record.id for one in usual if one.proposal.write} == {"batch-transforms", "cache-prefix"}
    assert (
        not any(one.proposal.write for one in without)
        and "--no-helpers" in without[0].record.left_out_because
    )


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
    assert "not the same bits" in reason(b"* 1.0", b"* (1 + 1e-15)")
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
    assert cure_the_code(lab.job, Loaders(lab.job, lab.model, lab.prover), lab.prover) is None
    assert lab.job.result.notes[-1].startswith("No cure fits the dataset's code")


SLOW_ROWS = """
    import numpy as np
    class Rows(Dataset):
        def __init__(self): self.draws = np.random.default_rng(0)
        def __len__(self): return 9000
        def __getitem__(self, index):
            table = np.sort(np.cos(np.arange(300_000.0)))
            time.sleep(0.01)
            return table[index] + self.draws.random()
    def seed(worker): get_worker_info().dataset.draws = np.random.default_rng(get_worker_info().seed)
    loader = DataLoader(Rows(), batch_size=2, shuffle=True, worker_init_fn=seed)
    for epoch in range(30):
        for batch in loader: time.sleep(0.005)
"""


@pytest.mark.preload("torch")
def test_with_its_own_generator_the_whole_patch_is_rehearsed_last_and_then_timed(project):
    file = project.write(SLOW_ROWS)
    lab = Lab(project, live=True, looks=False)

    def write(editing):
        source = editing.sources.of(file)
        edited = source.edited
        source.edited = lambda: edited().replace(b"time.sleep(0.01)", b"pass")

    candidate = lab.model.candidate({"num_workers": 2})
    proof = lab.prover.prove(lab.model, candidate, {}, [write])
    assert (proof.hazard, proof.verdict) == (None, "same-samples")
    assert lab.prover.prove_cures(lab.model, [write]).is_exact
    assert lab.timer.of_the_fix(candidate, proof).watch("Timing")[0].status == "ok"
    assert lab.result.script_starts == 5  # The others are the unchanged script, the cure alone and a control.


@pytest.mark.preload("torch")
def test_cures_that_use_up_their_time_leave_enough_to_prove_the_settings(project, monkeypatch):
    def use_it_up(job, *_):
        job.budget -= job.seconds_left
        raise OutOfBudget

    project.write(SLOW_ROWS)
    lab = Lab(project, live=True, looks=False)
    monkeypatch.setattr(choice, "CuredPatch", use_it_up)
    monkeypatch.setattr(Loaders, "seconds_to_settle", lambda _: 600)
    loaders = Loaders(lab.job, lab.model, lab.prover)
    assert cure_the_code(lab.job, loaders, lab.prover) is None
    assert "not tried to the end" in lab.result.notes[-1]
    assert [one.advice.settings["num_workers"] > 0 for one in loaders.settle()] == [True]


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


ONE_PASS = """
    import numpy as np

    class Rows(Dataset):
        def __len__(self): return 4000

        def __getitem__(self, index):
            depth = np.sort(np.cos(np.arange(300_000.0) * index))
            return {"colour": torch.rand(2), "depth": depth[:40_000]}

    weight, loader = torch.zeros(2, requires_grad=True), DataLoader(Rows(), batch_size=2)
    for epoch in range(1):
        for batch in loader:
            (batch["colour"] * weight).sum().backward()
            time.sleep(0.004)
    print(weight.grad.sum().item())
"""


@pytest.mark.preload("torch")
def test_a_sweep_of_one_pass_drops_a_field_and_is_not_started_again_for_having_ended(project):
    project.write(ONE_PASS)
    result = project.measure("sweep", "train.py")
    assert (result["recommendation"]["cures"], result["recommendation"]["data"]) == (
        ["drop-fields"],
        "identical",
    )
    assert result["baseline"]["horizon"]["epochs_known"]
    assert all(row["live"] for row in result["trials"][1:] if row["status"] == "ok" and not row["cures"])


@pytest.mark.preload("torch")
def test_a_profile_tells_first_reads_from_cached_ones(project):
    project.write("""
        class Rows(Dataset):
            def __len__(self): return 400_000

            def __getitem__(self, index):
                if not os.path.exists(f"read/{index}"):
                    open(f"read/{index}", "w").close()
                    time.sleep(0.03)
                return index

        os.makedirs("read")
        for epoch in range(3):
            for batch in DataLoader(Rows(), batch_size=4):
                time.sleep(0.002)
    """)
    storage = project.measure("profile", "train.py")["baseline"]["storage"]
    assert storage["warm_seconds_per_batch"] < 0.12 <= storage["cold_seconds_per_batch"]
