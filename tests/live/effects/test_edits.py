"""An edit that keeps results must not hide a change that comes after the rehearsal's last batch."""

from types import SimpleNamespace

import pytest

from loaderdoctor.probe import effects
from loaderdoctor.verify.beyond_reach import frozen_by_an_edit
from tests.live.effects.running import at_the_first_batch

SCRIPT = """
import functools, os, numpy as np, torch
from torch.utils.data import DataLoader, Dataset
def read(i): return np.full(4, float(i))
class Data(Dataset):
    def __init__(self):
        self.gain, self.cache, self.calls = 1.0, dict(), 0
        self.shared = torch.ones(1).share_memory_()
        self.ready = [read(i) * self.gain for i in range(8)]
    def __len__(self): return 8
    def quieten(self): {quieten}
    @functools.lru_cache
    def finished(self, i): return read(i) * self.gain
    @functools.lru_cache
    def raw(self, i): return read(i)
    @functools.cached_property
    def table(self): return [read(i) * self.gain for i in range(8)]
    def __getitem__(self, i):
        {fetch}
data = Data()
loader = DataLoader(data)
for epoch in range(90):
    if epoch == 80:
        data.quieten()
    for batch in loader: pass
"""
PLAIN, SHARED = "self.gain = 0.5", "self.shared[0] = 0.5"
UNEDITED = "return read(i) * self.gain"


def doubt(fetch, quieten=PLAIN, unedited=UNEDITED):
    def audit(fetch, quieten):
        text = SCRIPT.format(fetch=fetch.replace("\n", "\n" + " " * 8), quieten=quieten)
        found = at_the_first_batch(text, effects.analyse)
        return SimpleNamespace(uses=found.uses, source_doubt=found.doubt)

    return frozen_by_an_edit(audit(unedited, PLAIN), audit(fetch, quieten))


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


MEMO = "if i not in self.cache: self.cache[i] = read(i) * self.gain\nreturn self.cache[i]"


@pytest.mark.parametrize(
    ("fetch", "quieten"),
    [
        (MEMO, PLAIN),
        (MEMO.replace("self.gain", "self.shared[0].item()"), SHARED),
        ("return self.cache.setdefault(i, read(i) * self.gain)", PLAIN),
        ("return self.finished(i)", PLAIN),
        ("return self.table[i]", PLAIN),
        ("return self.ready[i]", PLAIN),
        (
            "if not os.path.exists(f'{i}.npy'): np.save(f'{i}.npy', read(i) * self.gain)\n"
            "return np.load(f'{i}.npy')",
            PLAIN,
        ),
        (
            "if not os.path.exists(f'{i}.bin'):\n    x = read(i) * self.gain\n"
            "    with open(f'{i}.bin', 'wb') as file: file.write(x.tobytes())\n"
            "return np.fromfile(f'{i}.bin')",
            PLAIN,
        ),
    ],
)
def test_what_is_kept_after_the_changing_part_is_not_passed(fetch, quieten):
    assert "`data.quieten()`" in doubt(fetch, quieten)


@pytest.mark.parametrize(
    ("fetch", "quieten"),
    [
        ("return np.multiply(read(i), self.gain)", PLAIN),
        ("if i not in self.cache: self.cache[i] = read(i)\nreturn self.cache[i] * self.gain", PLAIN),
        ("gain = self.gain\nreturn self.raw(i) * gain", PLAIN),
        ("self.last = read(i) * self.gain\nself.calls += 1\nreturn read(i) * self.gain", PLAIN),
        ("return read(i) * self.shared[0].item()", SHARED),
    ],
)
def test_an_edit_that_lets_the_change_through_is_passed(fetch, quieten):
    assert doubt(fetch, quieten) is None


def test_what_the_script_kept_already_is_not_the_edits_doing():
    assert doubt(f"{MEMO} + 0", unedited=MEMO) is None
