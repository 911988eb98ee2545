"""A dataset that caches its own samples is slow only in the first epoch."""

import pytest

from tests.live.lab import Lab

pytestmark = pytest.mark.preload("torch")

SCRIPT = """
import functools
def decode(i):
    time.sleep(0.005)
    return torch.full((64,), i)
class Data(Dataset):
    def __init__(self): self.kept, self.slots = {{}}, None
    def __len__(self): return 40_000
    {decorator}
    def __getitem__(self, i):
        {fetch}
loader = DataLoader(Data(), batch_size=4, shuffle=True)
for epoch in range({epochs}):
    for batch in loader: time.sleep(0.005)
"""
IN_A_DICT = "self.kept[i] = self.kept[i] if i in self.kept else decode(i); return self.kept[i]"
IN_A_LIST = (
    "kept = self.slots = self.slots or [None] * len(self); "
    "kept[i] = decode(i) if kept[i] is None else kept[i]; return kept[i]"
)
BY_SHARD = "self.kept.setdefault(i % 3, torch.zeros(64)); return decode(i)"


def lab_for(project, fetch="return decode(i)", decorator="", epochs=100):
    project.write(SCRIPT.format(fetch=fetch, decorator=decorator, epochs=epochs))
    return Lab(project, live=True, looks=False)


@pytest.mark.parametrize(
    "cache",
    [{"fetch": IN_A_DICT}, {"fetch": IN_A_LIST}, {"decorator": "@functools.cache"}],
    ids=["dict", "list", "decorator"],
)
def test_the_later_epochs_are_weighed_as_cached(project, cache):
    lab = lab_for(project, **cache)
    baseline = lab.baseline
    assert baseline.epoch.wait / baseline.horizon.batches < baseline.read.wall / 2
    assert any("would lose this cache" in note for note in lab.result.notes)


@pytest.mark.parametrize(
    "cache",
    [{"decorator": "@functools.lru_cache(5000)"}, {"fetch": BY_SHARD}, {"fetch": IN_A_DICT, "epochs": 1}],
    ids=["too small", "not of samples", "one epoch"],
)
def test_a_cache_that_cannot_serve_an_epoch_hides_no_wait(project, cache):
    lab = lab_for(project, **cache)
    assert lab.baseline.epoch.wait / lab.baseline.horizon.batches >= 0.019
    assert not any("would lose this cache" in note for note in lab.result.notes)
