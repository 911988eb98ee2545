"""Real audits of real datasets. A script's loops run one after another, so one run audits one of them."""

import pytest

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
        lab = Lab(project)
        return lambda changes: lab.check(**changes)

    return build


def reason(check):
    assert check.verdict == "different"
    return check.hazard.reason


def test_plain_data_is_identical_even_when_it_rounds_differently(auditor):
    check = auditor(
        "return torch.arange(9.0) + i * (1 + 2e-7 * bool(get_worker_info())), str(i)", options="shuffle=True"
    )
    assert check(TWO).verdict == check(THREADS).verdict == "identical"


def test_random_augmentation_is_the_same_samples_with_other_draws(auditor):
    check = auditor("return i, torch.rand(2), random.random(), np.random.default_rng().random()")
    assert check(TWO).verdict == "same-samples"


def test_data_that_depends_on_the_worker_is_different_despite_random_fields(auditor):
    check = auditor("return i + 100 * bool(get_worker_info()), np.random.default_rng().random()")
    assert "the samples differ" in reason(check(TWO))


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
    assert check.hazard is None and "same number of samples" in " ".join(check.verify)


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
    assert "Data.epoch, and persistent workers" in reason(check(PERSISTENT))
    assert check(TWO).verdict == "identical"


def test_state_that_a_restart_would_lose(auditor):
    check = auditor("self.count += 1; return self.count", options="num_workers=1, persistent_workers=True")
    assert "a restart of the workers would lose Data.count" in reason(check({"persistent_workers": False}))


def test_an_epoch_that_was_not_seen_to_end_says_what_to_verify(auditor):
    check = auditor("return i", epochs=9, step=0.02, size=6400)(PERSISTENT)
    assert check.hazard is None and check.verify[0].startswith("No second epoch was seen")
