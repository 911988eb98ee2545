"""The public helpers."""

import collections
import functools
import os
import pickle
import random
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torchvision import transforms

from loaderdoctor.cache import CachedPrefix, PackedList, arena, shared_cache
from loaderdoctor.cache.packing import pack

SHARED = """
import os, sys
from torch.utils.data import DataLoader
from loaderdoctor.cache import shared_cache

@shared_cache
def made_by(index):
    return os.getpid()

class Rows:
    def __init__(self): self.names = ["a", "b"]
    @shared_cache
    def made_by(self, index): return self.names, os.getpid()
    def __len__(self): return 6
    def __getitem__(self, index): return index, (made_by(index), self.made_by(index)), os.getpid()

if __name__ == "__main__":
    first, second = (
        sorted(DataLoader(Rows(), None, True, num_workers=workers, multiprocessing_context=method))
        for method, workers in (("fork", 2), ("spawn", 1))
    )
    print([row[1] for row in first] == [row[1] for row in second], len({row[2] for row in first + second}))
"""


def test_workers_share_the_cache_across_restarts_and_start_methods():
    Path("train.py").write_text(SHARED)
    assert subprocess.run([sys.executable, "train.py"], capture_output=True, text=True).stdout == "True 3\n"


def test_each_read_is_a_copy_and_the_function_runs_once():
    calls = []

    @shared_cache
    def zeros(count):
        calls.append(count)
        return {"x": torch.zeros(count)}

    for _ in range(3):
        assert zeros(2)["x"].add_(1).tolist() == [1, 1]
    assert zeros(count=3)["x"].shape == (3,) and calls == [2, 3]


@pytest.mark.parametrize("is_named", [True, False])
def test_a_file_that_has_changed_is_read_anew(is_named):
    @shared_cache
    def read(name):
        if is_named:  # as compiled code would, unseen
            return subprocess.check_output(["cat", name], text=True)
        return Path(f"{name}.txt").read_text()

    for text in ("one", "three"):
        Path("a.txt").write_text(text)
        assert read("a.txt" if is_named else "a") == text


def test_a_folder_that_has_changed_is_listed_anew():
    @shared_cache
    def listed(name):
        return sorted(path.name for path in Path(f"{name}s").glob("*"))

    os.mkdir("rows")
    for names in (["a"], ["a", "b"]):
        Path("rows", names[-1]).touch()
        os.utime("rows", (len(names), len(names)))
        assert listed("row") == names


class Scaled:
    offset = 0

    def __init__(self, scale, unused=None):
        self.scale, self.unused = scale, unused

    @property
    def factor(self):
        return self.scale[0]

    @functools.cached_property
    def twice(self):
        return 2 * self.factor

    def shifted(self, value):
        return value + self.offset

    @shared_cache
    def row(self, index):
        return self.shifted(index * self.twice), os.urandom(8)


def test_a_method_is_keyed_by_the_attributes_that_it_reaches_and_no_others():
    first = Scaled([1])
    made = first.row(3)
    assert Scaled([1], unused=threading.Lock()).row(3) == made
    assert Scaled([5]).row(3)[0] == 30
    first.offset = 1
    assert first.row(3)[0] == 7
    first.twice = 10
    assert first.row(3)[0] == 31
    assert type("Child", (Scaled,), {"shifted": lambda self, value: -value})([1]).row(3)[0] == -6


def test_a_change_in_place_is_noticed_and_so_is_one_to_a_class_that_serves_as_a_config():
    class Rows:
        labels, config = [1], Scaled

        @shared_cache
        def row(self):
            return self.labels[0] + self.config.offset

    assert Rows().row() == 1
    Rows.labels[0] = 2
    assert Rows().row() == 2
    with mock.patch.object(Scaled, "offset", 5):
        assert Rows().row() == 7


@pytest.mark.parametrize("draw", [random.random, np.random.rand, lambda: torch.rand(1).item()])
def test_a_result_that_took_a_draw_is_not_kept(draw):
    @shared_cache
    def transformed(step):
        return step()

    assert len({transformed(step) for step in [lambda: draw()] * 3}) == 3


def test_a_method_that_reads_what_cannot_be_compared_runs_each_time():
    locked = Scaled([1, threading.Lock()])
    assert locked.row(3) != locked.row(3)


def test_a_method_that_may_read_any_attribute_is_keyed_by_all():
    class Named:
        @shared_cache
        def value(self, name):
            return getattr(self, name)

    for number in (1, 2):
        named = Named()
        named.size = number
        assert named.value("size") == number


def test_the_cache_stops_growing_at_half_of_the_free_memory(monkeypatch):
    store, megabyte = arena.Arena.new(), 1 << 20
    monkeypatch.setattr(arena, "free_memory", lambda: 64 * megabyte - os.fstat(store._file).st_size)
    keys = [number.to_bytes(16, "little") for number in range(50)]
    for key in keys:
        store.put({key: key * (megabyte // 16)})
    kept = [key for key in keys if store.get(key) == key * (megabyte // 16)]
    assert store.is_full and 16 <= len(kept) <= 31 and store.get(keys[-1]) is None


def test_keys_in_one_bucket_are_told_apart():
    store, keys = arena.Arena.new(), [b"same" + bytes([number]) * 12 for number in range(4)]
    store.put({key: key[-2:] for key in keys[:3]})
    assert [store.get(key) for key in keys] == [b"\0\0", b"\1\1", b"\2\2", None]


@pytest.mark.parametrize(
    "value",
    [
        torch.rand(4, 5, 3).permute(2, 0, 1),
        torch.rand(3).bfloat16(),
        torch.tensor(3),
        torch.zeros(0, 2),
        np.asfortranarray(np.random.rand(3, 4)),
        np.arange(6, dtype=">u2"),
        np.array(["a", "bc"]),
    ],
)
def test_an_array_comes_back_with_its_type_and_its_layout(value):
    back = pickle.loads(pack(value))
    layout = (lambda one: one.stride()) if torch.is_tensor(value) else (lambda one: one.strides)
    assert (type(back), back.dtype, back.shape, back.tolist()) == (
        type(value),
        value.dtype,
        value.shape,
        value.tolist(),
    )
    assert not all(value.shape) or layout(back) == layout(value)


Pair = collections.namedtuple("Pair", "x label")


class Numbers:
    def __init__(self, start, transform):
        self.start, self.transform, self.read = start, transform, []

    def __len__(self):
        return 3

    def __getitem__(self, index):
        self.read.append(index)
        return Pair(self.transform(self.start + index), index)


def double(x):
    return 2 * x


def test_a_prefix_is_kept_behind_wrappers_and_the_rest_runs_each_time():
    turns = iter(range(0, 10_000, 100))
    steps = transforms.Compose([double, lambda x: x + next(turns)])
    parts = Numbers(0, steps), Numbers(10, steps)
    cached = CachedPrefix(Subset(ConcatDataset(parts), [4, 1]), steps=["double"])
    loader = DataLoader(cached, batch_size=2)
    assert [batch.x.tolist() for _ in range(2) for batch in loader] == [[22, 102], [222, 302]]
    assert [part.read for part in parts] == [[1], [1]] and cached.indices == [4, 1]


def test_a_step_that_has_another_name_now_is_not_kept():
    turns = iter(range(9))
    cached = CachedPrefix(Numbers(0, transforms.Compose([lambda x: next(turns), double])), steps=["double"])
    assert [cached[0].x for _ in range(3)] == [0, 2, 4]


def test_what_is_set_through_the_wrapper_reaches_the_dataset_and_its_samples():
    cached = CachedPrefix(Numbers(0, double), steps=["double"])
    assert cached[1].x == 2
    cached.start = 5
    assert cached[1].x == 12


def test_a_packed_list_reads_as_its_list():
    items = [{"n": number, "name": "ä" * number} for number in range(5)]
    packed = pickle.loads(pickle.dumps(PackedList(items)))
    packed[0]["n"] = 9
    assert (list(packed), packed[-1], packed[1:4:2], packed[np.int64(2)]) == (
        items,
        items[-1],
        items[1:4:2],
        items[2],
    )
    with pytest.raises(IndexError):
        packed[5]
