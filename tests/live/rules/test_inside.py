"""The look inside a real first run, on the benchmark's scripts. Only what a busy machine cannot change."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from loaderdoctor.system import stacks
from tests.live.lab import Lab

pytestmark = pytest.mark.preload("torch")

# A preloaded heap is shared and frozen, which bears on copied pages and on collections.
ANEW = pytest.mark.preload(None)
VISION = pytest.mark.preload("torch", "torch._dynamo")
FAULTS = Path(__file__).parents[3] / "benchmarks" / "faults"


@pytest.fixture
def run(project):
    shutil.copytree(FAULTS, project.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))

    def run(finding, form):
        # These runs last for many windows, and their findings rest on counts.
        window = 0.3 if finding in ("shm-exhaustion", "idle-workers") else 1
        script = finding.replace("-", "_") + ".py"
        for library in ("h5py", "torchvision", "torch_geometric"):
            if library in Path(script).read_text() and not find_spec(library):
                pytest.skip(f"needs {library}")
        return Lab(project, script, form, window=window)

    return run


@pytest.mark.parametrize(
    ("finding", "form", "key", "value"),
    [
        pytest.param("copy-on-read", "strings", "attribute", "Subset.dataset.read.entries", marks=ANEW),
        ("loaded-per-worker", "array", "line", "self.rows = np.load(PATH)"),
        ("oversized-store", "floats", "dtype", "float32"),
        pytest.param("stale-files", "changed", "argument", "pre_transform", marks=VISION),
        ("lost-cache", "dictionary", "attribute", "Cached.seen"),
        ("repeated-randomness", "in_transform", "attribute", "Noisy.steps[0].source"),
        ("repeated-randomness", "each_epoch", "across", {"Noisy.rng": "epochs"}),
        ("narrow-sampler", "class_weights", "distinct", 3),
        pytest.param("lost-augmentation", "shared", "steps", ["RandomHorizontalFlip"], marks=VISION),
        pytest.param("unpaired-draws", "twice", "step", "RandomCrop", marks=VISION),
        ("slow-environment", "in_turn", "blocked", True),
        ("unused-field", "a_key", "fields", ["batch['depth']"]),
        ("slow-first-batch", "resumes", "line", "next(records)"),
        ("stale-shuffle", "with_workers", "shuffled_by", "DistributedSampler"),
        ("stale-shuffle", "stale_stream", "shuffled_by", "Shuffled"),
        ("stale-dataset", "set_epoch", "attribute", "Curriculum.epoch"),
        pytest.param("shifted-indices", "label", "attribute", "maker_index", marks=VISION),
        ("fork-shared-handle", "file", "attribute", "Records.source"),
        ("iterator-per-step", "same_batch", "same_batch", True),
        ("fd-exhaustion", "kept", "limit", 1024),
        ("shm-exhaustion", "deep_queue", "batch_bytes", 4_000_000),
        ("batch-transfer", "many_tensors", "tensors_per_batch", 100),
        ("slow-collate", "inline", "function", "pad"),
        ("slow-first-batch", "in_a_worker", "line", "names = self.names or list_files()"),
        ("per-sample-overhead", "tensors", "batch_size", 1024),
        ("slow-sampler", "each_batch", "sampler", "Buckets"),
        pytest.param("slow-sample-code", "transform_v2", "transform", "ColorJitter", marks=VISION),
        pytest.param("slow-sample-code", "list_of_callables", "input_size", [600, 600, 3], marks=VISION),
    ],
)
def test_a_fault_is_named_with_its_evidence(run, finding, form, key, value):
    assert run(finding, form).finding(finding).evidence[key] == value


@pytest.mark.parametrize(
    ("finding", "form"),
    [
        pytest.param("copy-on-read", "mapped_file", marks=ANEW),
        ("repeated-randomness", "per_sample"),
        ("narrow-sampler", "a_cycled_subset"),
        pytest.param("lost-augmentation", "put_back", marks=VISION),
        pytest.param("unpaired-draws", "one_seed", marks=VISION),
        ("stale-shuffle", "set_epoch"),
        ("stale-dataset", "shared"),
        ("fork-shared-handle", "per_worker"),
        ("iterator-per-step", "peek"),
        ("fd-exhaustion", "cloned"),
    ],
)
def test_a_look_alike_is_left_alone(run, finding, form):
    assert run(finding, form).finding(finding) is None


def test_a_lost_cache_is_found_in_a_dataset_that_is_slow_to_look_through(project):
    project.write("""
        class Data(Dataset):
            def __init__(self):
                self.seen = {}
                self.tables = [[torch.rand(300) for _ in range(32)] for _ in range(32)]
            def __len__(self): return 80
            def __getitem__(self, index):
                if index not in self.seen: self.seen[index] = time.sleep(0.005) or index
                return self.seen[index]
        loader = DataLoader(Data(), 4, num_workers=1)
        for epoch in range(3): list(loader)
    """)
    assert Lab(project).finding("lost-cache").evidence["attribute"] == "Data.seen"


def test_stragglers_come_with_their_indices(run):
    slowest = max(
        run("stragglers", "workers").baseline.inside.stragglers.slowest.items(), key=lambda pair: pair[1]
    )
    assert int(slowest[0]) % 61 == 7


def test_idle_workers_are_counted(run):
    assert run("idle-workers", "one_shard").finding("idle-workers").evidence["samples_per_worker"][1:] == [
        0,
        0,
        0,
    ]


@ANEW
def test_collections_inside_fetches_are_timed(run):
    pauses = run("gc-pauses", "collects").baseline.inside.pauses
    assert pauses.share > 0.5 and pauses.tracked_objects > 300_000


def test_hdf5_chunks_get_their_own_cure(run):
    assert "chunks=(1, 300)" in run("discarded-work", "chunks").finding("discarded-work").fix


TWO_LINES = """
    import pandas
    frame = pandas.DataFrame({{"x": range(99), "y": 1.0}})
    class Data(Dataset):
        def __len__(self): return 10**6
        def __getitem__(self, index):
            index %= 99
            {line}
            return index
    for batch in DataLoader(Data(), batch_size=16, num_workers={workers}): pass
"""


@pytest.mark.parametrize("refused", [False, True], ids=["py-spy", "in-process"])
@pytest.mark.parametrize(
    ("line", "workers", "finding"),
    [("frame.iloc[index][['x']]", 0, "slow-sample-code"), ("time.sleep(0.002)", 1, "io-wait")],
)
def test_time_is_charged_to_the_users_line(project, monkeypatch, refused, line, workers, finding):
    if refused:
        monkeypatch.setattr(stacks, "why_no_tracing", lambda pid: "this test refuses it")
    project.write(TWO_LINES.format(line=line, workers=workers))
    lab = Lab(project)
    notes = " ".join(lab.result.notes)
    assert lab.finding(finding).location.line == project.line_of(line)
    assert ("this test refuses it" in notes) == refused
    assert lab.baseline.inside.sampled_by == ("in-process" if "sampled from inside" in notes else "py-spy")
    assert workers or ".to_numpy()" in lab.finding(finding).fix


def test_the_look_changes_no_batch_and_puts_the_transforms_back(project):
    project.write("""
        import copy
        def double(x): return time.sleep(0.004) or 2 * x
        class Data(Dataset):
            def __init__(self): self.steps = steps
            def __len__(self): return 10**6
            def __getitem__(self, index):
                assert {double: 1}[self.steps[0]] and copy.deepcopy(self.steps) == [double, abs]
                return self.steps[1](self.steps[0](index))
        steps = [double, abs]
        data = Data()
        for index, batch in enumerate(DataLoader(data)):
            assert batch == 2 * index and data.steps is steps and steps == [double, abs]
    """)
    assert [step.name for step in Lab(project).baseline.inside.transforms] == ["double", "abs"]


WRITTEN_ANOTHER_WAY = {
    "an epoch that is left early": (
        "stale-shuffle",
        """
        sampler = torch.utils.data.DistributedSampler(range(900), 1, 0)
        loader = DataLoader(range(900), 4, sampler=sampler)
        for epoch in range(3):
            for _ in zip(range(20), loader): pass
        """,
    ),
    "draws that vary in number": (
        "repeated-randomness",
        """
        import numpy
        class Data(Dataset):
            rng = numpy.random.RandomState(0)
            def __len__(self): return 99
            def __getitem__(self, index): return self.rng.rand(index + 1).sum()
        list(DataLoader(Data(), num_workers=2))
        """,
    ),
    "a shuffle that is switched off, and a log beside a peek": (
        None,
        """
        import random
        class Lines(IterableDataset):
            def __init__(self): self.do_shuffle, self.order = False, random.sample(range(99), 99)
            def __iter__(self):
                if self.do_shuffle: random.shuffle(self.order)
                return iter(self.order[get_worker_info().id :: 2])
        log, loader = open("log", "a+"), DataLoader(Lines(), 4, num_workers=2)
        print(next(iter(loader)), file=log, flush=True)
        for epoch in range(2): list(loader)
        """,
    ),
    "a dataset for each step": (
        None,
        "for task in range(9): next(iter(DataLoader(TensorDataset(torch.rand(99)), 8)))",
    ),
}


@pytest.mark.parametrize("name", WRITTEN_ANOTHER_WAY)
def test_errors_hold_for_the_fault_and_not_for_its_looks(project, name):
    error, script = WRITTEN_ANOTHER_WAY[name]
    project.write(script)
    errors = [finding.id for finding in Lab(project).result.findings if finding.severity == "error"]
    assert errors == ([error] if error else [])
