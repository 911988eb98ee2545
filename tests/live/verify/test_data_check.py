"""Real rehearsals of real patches."""

import pytest

from loaderdoctor.record.result import Reason
from loaderdoctor.record.version import Version
from loaderdoctor.verify.rehearsal import Rehearsal
from tests.live.lab import Lab

pytestmark = pytest.mark.preload("torch")

SCRIPT = """
import random, numpy as np
class Data({base}):
    def __init__(self):
        self.epoch = self.count = 0
        {init}
    def __len__(self): return {size}
    {method}
data = Data()
loader = DataLoader(data, batch_size=4, {options})
for epoch in range({epochs}):
    {each_epoch}
    for batch in loader: time.sleep({step})
"""
TWO, THREADS = {"num_workers": 2}, {"executor": "thread", "num_workers": 2}
PERSISTENT = {"num_workers": 2, "persistent_workers": True}
SHARD = "info = get_worker_info(); me, n = (info.id, info.num_workers) if info else (0, 1); "


@pytest.fixture
def auditor(project):
    def build(fetch=None, stream=None, init="", options="", each_epoch="", epochs=2, step=0, size=64):
        method = f"def __iter__(self): {stream}" if stream else f"def __getitem__(self, i): {fetch}"
        base = "IterableDataset" if stream else "Dataset"
        fields = {"init": init, "options": options, "each_epoch": each_epoch, "epochs": epochs, "step": step}
        project.write(SCRIPT.format(base=base, method=method, size=size, **fields))
        lab = Lab(project, looks=False)
        return lambda changes: lab.check(**changes)

    return build


def reason(check):
    assert check.hazard.because is Reason.CHANGES_DATA
    return check.hazard.reason


def test_plain_data_is_identical_even_when_it_rounds_differently(auditor):
    check = auditor(
        "return torch.arange(9.0) + i * (1 + 2e-7 * bool(get_worker_info())), str(i)", options="shuffle=True"
    )
    assert check(TWO).verdict == check(THREADS).verdict == "identical"


@pytest.mark.parametrize(("starts_over", "length"), [(False, 400), (False, 10**9), (True, 400)])
def test_a_stream_that_counts_is_a_danger_only_if_it_goes_on_from_there(auditor, starts_over, length):
    stream = f"""
        {SHARD}
        self.count *= {not starts_over}
        while self.count < {length}:
            self.count += 1
            if self.count % n == me: yield self.count + 1000 * self.epoch"""
    hazard = auditor(stream=stream, each_epoch="data.epoch = epoch")(TWO).hazard
    assert hazard is None if starts_over else "keeps its place in Data.count" in hazard.reason


@pytest.mark.parametrize(
    ("scale", "is_a_danger"), [("torch.ones(1)", True), ("torch.ones(1).share_memory_()", False)]
)
def test_a_change_that_only_a_trial_saw_rules_workers_out(project, scale, is_a_danger):
    """The source gives nothing away, and a file stands for the step at which the change begins."""
    project.write(f"""
        class Data(Dataset):
            def __init__(self): self.scale = {scale}
            def __len__(self): return 10**5
            def __getitem__(self, i): time.sleep(0.002); return self.scale * i
        data = Data()
        for batch in DataLoader(data, 4):
            if os.path.exists("late"): exec("data.scale += 1")
    """)
    lab, late = Lab(project, live=True, looks=False), project.path / "late"
    lab.job.runner.close()  # An overlay goes on saying that a file is missing.
    late.touch()
    assert lab.trial(**TWO).status == "ok"
    late.unlink()
    hazard = lab.hazard(**TWO)
    assert "changed Data.scale during an epoch" in hazard if is_a_danger else hazard is None


def test_random_augmentation_is_the_same_samples_with_other_draws(auditor):
    check = auditor("return i, torch.rand(2), random.random(), np.random.default_rng().random()")
    assert check(TWO).verdict == "same-samples"


def test_generators_that_are_made_with_no_seed_are_pinned_and_a_secret_one_is_not(auditor):
    makers = "np.random.default_rng(), np.random.RandomState(), random.Random()"
    check = auditor(
        f"return [one.random() for one in ({makers})], self.salt", init="self.salt = torch.seed() % 99"
    )
    assert check(TWO).verdict == "identical"
    hazard = auditor("return i, random.SystemRandom().random()")(TWO).hazard
    assert hazard.because is Reason.UNCHECKED and "batch[1] differs between any two runs" in hazard.reason


def test_a_copied_generator_is_found_though_its_draws_seldom_show(auditor):
    check = auditor("return i * (self.rng.random() > 1e-9)", init="self.rng = random.Random()")
    assert "copy of the random generator Data.rng" in reason(check(TWO))


PICTURE = "np.arange(48, dtype='uint8').reshape(4, 4, 3) + np.uint8(i)"
SEEDED = "worker_init_fn=lambda _: data.steps.set_random_seed(get_worker_info().seed)"


def with_albumentations(auditor, steps, **more):
    init = f"import albumentations as A; self.steps = A.Compose([{steps}], seed=1)"
    return auditor(f"return self.steps(image={PICTURE})['image']", init=init, **more)


@pytest.mark.preload("torch", "albumentations")
def test_a_librarys_generators_are_pinned_so_that_every_value_is_compared(auditor):
    check = with_albumentations(auditor, "A.RandomBrightnessContrast(p=1)", options=SEEDED)(TWO)
    assert (check.verdict, check.caveats) == ("same-samples", [])


@pytest.mark.preload("torch", "albumentations")
def test_pinning_does_not_hide_that_workers_copy_a_librarys_generator(auditor):
    check = with_albumentations(auditor, "A.HorizontalFlip()")
    assert "repeat its draws" in reason(check(TWO)) and "repeat its draws" in reason(
        check({"num_workers": 1})
    )
    assert check({"num_workers": 1, "persistent_workers": True}).verdict == "same-samples"


@pytest.mark.preload("torch", "albumentations")
def test_steps_that_always_run_alike_are_not_random(auditor):
    assert with_albumentations(auditor, "A.Resize(2, 2), A.Normalize()")(TWO).verdict == "identical"


@pytest.mark.parametrize(("extra", "verdict"), [("0", "same-samples"), ("me", None)])
def test_a_stream_of_its_own_batches_is_compared_by_their_rows(project, extra, verdict):
    project.write(f"""
        class Data(IterableDataset):
            def __iter__(self):
                {SHARD}
                for rows in torch.arange(50)[me::n].split(4):
                    yield torch.ones(3) * rows[:, None], rows + {extra}
        for batch in DataLoader(Data(), batch_size=None): pass
    """)
    assert Lab(project, looks=False).check(**TWO).verdict == verdict


def test_data_that_depends_on_the_worker_is_different_despite_random_fields(auditor):
    check = auditor("return i + 100 * bool(get_worker_info()), np.random.default_rng().random()")
    assert "batch[0] differs in its values" in reason(check(TWO))


def test_a_stream_that_workers_repeat(auditor):
    check = auditor(stream="yield from range(64)")
    assert "not sharded" in reason(check(TWO))
    assert check({"num_workers": 1}).verdict == "identical"


@pytest.mark.preload(None)  # the probe must hook get_worker_info while torch loads
def test_a_sharded_stream_is_safe(auditor):
    check = auditor(stream=SHARD + "yield from ((i, random.random()) for i in range(me, 64, n))")
    assert check(TWO).verdict == "same-samples"


def test_a_stream_that_workers_cut_short(auditor):
    check = auditor(stream=SHARD + "yield from range(me * (64 // n), (me + 1) * (64 // n))")
    assert "63 samples in place of 64" in reason(check({"num_workers": 3}))


def test_an_endless_stream_says_what_to_verify(auditor):
    check = auditor(stream=SHARD + "yield from range(me, 10**12, n)", step=0.002)(TWO)
    assert check.hazard is None and "same number of samples" in " ".join(check.caveats)


def test_a_stream_that_is_too_long_to_count_and_leaves_samples_over(auditor):
    stream = SHARD + "yield from range(me * (10**9 // n), (me + 1) * (10**9 // n))"
    hazard = auditor(stream=stream, step=0.002)({"num_workers": 3}).hazard
    assert hazard.because is Reason.UNCHECKED and "rounds each worker's share down" in hazard.reason


def test_a_file_opened_before_the_fork_or_shared_by_threads(auditor):
    check = auditor("self.file.seek(i); return self.file.read(1)", init="self.file = open(__file__, 'rb', 0)")
    assert "train.py is opened before the workers fork" in reason(check(TWO))
    assert "Threads would share the read position" in reason(check(THREADS))


def test_a_generator_that_workers_would_copy(auditor):
    check = auditor("return i, self.rng.random()", init="self.rng = np.random.default_rng()")
    assert "copy of the random generator Data.rng" in reason(check(TWO))


@pytest.mark.preload(None)  # the probe must hook the functions that seed while they load
def test_seeding_per_sample_is_safe_in_workers_and_not_in_threads(auditor):
    check = auditor("random.seed(i); return random.random()")
    assert check(TWO).hazard is None
    assert "seeds a global random generator" in reason(check(THREADS))


def test_state_that_persistent_workers_would_freeze(auditor):
    check = auditor("return i + (self.epoch > 5)", each_epoch="data.epoch = epoch")
    assert "(`data.epoch = epoch`) changes data.epoch between epochs" in reason(check(PERSISTENT))
    assert check(TWO).verdict == "identical"


def test_state_that_a_restart_would_lose(auditor):
    check = auditor("self.count += 1; return self.count", options="num_workers=1, persistent_workers=True")
    assert "a restart of the workers would lose Data.count" in reason(check({"persistent_workers": False}))


def test_a_long_epoch_is_cut_short_to_see_what_changes_out_of_sight(auditor):
    check = auditor(
        "return self.shift(i)",
        init="self.shift = abs",
        each_epoch="exec('data.shift = epoch.__add__')",
        epochs=9,
        step=0.005,
        size=640_000,
    )
    assert "In epoch 2, batch 1" in reason(check(PERSISTENT))


def test_a_file_that_validation_opens_and_a_validation_that_is_never_reached(project):
    project.write("""
        class Data(Dataset):
            file = None
            def __len__(self): return 40_000
            def __getitem__(self, i):
                self.file = self.file or open(__file__, "rb", 0)
                self.file.seek(i % 100)
                return torch.tensor(float(self.file.read(1)[0]))
        data, weight = Data(), torch.ones((), requires_grad=True)
        train = DataLoader(data, batch_size=4)
        val = DataLoader(data, batch_size=4)
        for epoch in range(9):
            for step, batch in enumerate(train):
                (batch * weight).sum().backward(); time.sleep(0.005)
                if step == 9000: list(val)
    """)
    lab = Lab(project, looks=False)
    hazard = lab.check(**TWO).hazard
    assert "is opened in the main process between epochs" in hazard.reason
    assert [one.name for one in lab.check(**TWO, **hazard.remedy).compared] == ["train", "val"]


def test_kept_batches_would_use_up_the_open_files(project):
    project.write("""
        kept = []
        for x, y in DataLoader(TensorDataset(torch.zeros(90_000), torch.zeros(90_000))):
            kept.append(x.clone())
            kept.append(y)
            time.sleep(0.002)
    """)
    hazard = Lab(project, looks=False).check(**TWO).hazard
    assert hazard.because is Reason.BREAKS_THE_RUN and "(`kept.append(y)`) keeps batches" in hazard.reason


def test_a_shared_flag_is_held_back_from_the_loader_that_it_would_harm(project):
    project.write("""
        import argparse
        class Lines(IterableDataset):
            def __iter__(self): return iter(range(40))
        parser = argparse.ArgumentParser()
        parser.add_argument("--workers", type=int, default=0)
        args, weight = parser.parse_args(), torch.ones((), requires_grad=True)
        train = DataLoader(torch.zeros(40_000), num_workers=args.workers)
        val = DataLoader(Lines(), num_workers=args.workers)
        for epoch in range(9):
            for batch in train: (batch * weight).sum().backward(); time.sleep(0.005)
            list(val)
    """)
    before = project.snapshot()
    proof = Lab(project, looks=False).check(num_workers=3)
    assert proof.fix.command.endswith("--workers 3") and "min(args.workers, 1)" in proof.fix.diff
    assert list(proof.reached.values()) == [{"num_workers": 3}, {"num_workers": 1}]
    assert project.snapshot() == before


def test_a_shared_flag_is_held_back_from_a_loader_that_the_rehearsal_cannot_reach(project):
    project.write("""
        WORKERS, weight = 0, torch.ones((), requires_grad=True)
        train = DataLoader(torch.zeros(40_000), num_workers=WORKERS)
        for epoch in range(10**6):
            for batch in train: (batch * weight).sum().backward(); time.sleep(0.005)
        test = DataLoader(torch.zeros(9), num_workers=WORKERS)
    """)
    diff = Lab(project, looks=False, window=0.1).check(num_workers=2).fix.diff
    assert "WORKERS, weight = 2" in diff and "test = DataLoader(torch.zeros(9), num_workers=0)" in diff


EDITED = """
import random
class Rows(Dataset):
    def __init__(self): self.rng = random.Random(0)
    def __len__(self): return 40_000
    def __getitem__(self, i): return self.rng.random(), i
class Lines(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        share = range(info.id, 30, info.num_workers) if info else range(30)
        return ((torch.rand(()) + n, n) for n in share)
class Test(IterableDataset):
    def __iter__(self): return iter(range(8))
WORKERS, weight = 0, torch.ones((), requires_grad=True)
rows, lines = DataLoader(Rows(), shuffle=True), DataLoader(Lines(), batch_size=2)
tried = DataLoader(list(range(8, 40)))
with torch.no_grad(): next(iter(tried))
for epoch in range(5):
    for x, i in rows: (x * weight).backward(); time.sleep(0.005)
    list(lines)
list(DataLoader(Test(), num_workers=WORKERS))
"""


@pytest.mark.parametrize(
    ("edits", "said"),
    [
        (
            {"(), i": "(), 0", "True), D": "True, num_workers=1, persistent_workers=True), D"},
            "batch[1] differs",
        ),
        ({"torch.rand(()) + n": "torch.rand(()) * 0"}, "differs in its values"),
        ({"WORKERS, weight = 0": "WORKERS, weight = 2"}, "not sharded"),
        ({"range(8, 40)": "[*range(8, 39), 0]"}, "batch 32"),
    ],
    ids=["beside-a-generator", "in-a-random-stream", "in-a-loader-built-at-the-end", "in-one-only-tried"],
)
def test_an_edit_cannot_hide(project, edits, said):
    file = project.write(EDITED)
    lab, text = Lab(project, looks=False), file.read_text()
    for old, new in edits.items():
        text = text.replace(old, new)
    edited = Version({str(file): text.encode()})
    outcome = Rehearsal(lab.job, lab.model).of_versions(edited.undone(), edited, lab.model, calls_tasks=False)
    assert said in outcome.harmed[0][1].reason


STRICT_LIBRARY = """
from torch.utils.data import DataLoader
def train(data, **options):
    if options: raise ValueError(f"unknown options: {list(options)}")
    for batch in DataLoader(data, 4): pass
"""


def test_a_keyword_that_a_library_refuses_is_our_patchs_fault(project, tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/strict.py").write_text(STRICT_LIBRARY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"), prepend=":")
    project.write("import strict\nstrict.train(range(400))")
    hazard = Lab(project, looks=False).check(**TWO).hazard
    assert hazard.because is Reason.UNCHECKED
    assert "The patch that loaderdoctor wrote" in hazard.reason and "unknown options" in hazard.reason


@pytest.mark.parametrize(("shuffles", "verdict"), [(True, "same-samples"), (False, "identical")])
def test_persistent_workers_change_the_order_of_another_loader(auditor, shuffles, verdict):
    other = f"other = vars().get('other') or DataLoader(range(8), shuffle={shuffles}); list(other)"
    check = auditor("return i", each_epoch=other, epochs=3, step=0.002)
    assert (check(PERSISTENT).verdict, check(TWO).verdict) == (verdict, "identical")


@pytest.mark.parametrize(("between", "verdict"), [("torch.rand(1)", "same-samples"), ("pass", "identical")])
def test_workers_shuffle_before_what_the_script_draws_ahead_of_its_first_batch(project, between, verdict):
    project.write(f"""
        loader = DataLoader(torch.arange(64.0), batch_size=4, shuffle=True)
        for epoch in range(9):
            batches = iter(loader)
            {between}
            for batch in batches: time.sleep(0.01)
    """)
    assert Lab(project, looks=False).check(**TWO).verdict == verdict
