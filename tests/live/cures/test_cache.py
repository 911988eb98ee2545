"""The public helpers."""

import collections
import copy
import functools
import itertools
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
from PIL import Image
from torch.utils.data import ChainDataset, ConcatDataset, DataLoader, Subset
from torchvision import transforms
from torchvision.transforms import v2

from loaderdoctor.cache import CachedPrefix, PackedList, arena, entries, shared_cache
from loaderdoctor.cache.packing import pack
from tests.live.cures.bench import HEAD, load
from tests.live.cures.fixtures import VOLUMES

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


class Settings:
    side, rate = 1, 0.1


OPTIONS, LEVELS = {"side": 1, "rate": 0.1}, np.ones(4)


def sized(index):
    return index + Settings.side + OPTIONS["side"] + LEVELS[index]


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        (lambda patch: patch.setattr(Settings, "side", 5), True),
        (lambda patch: patch.setitem(OPTIONS, "side", 5), True),
        (lambda patch: patch.setitem(globals(), "LEVELS", LEVELS * 2), True),
        (lambda patch: LEVELS.fill(3), True),
        (lambda patch: patch.setattr(Settings, "rate", 5), False),
        (lambda patch: patch.setitem(OPTIONS, "rate", 5), False),
    ],
)
def test_a_result_follows_the_globals_that_are_read_beneath_it_and_no_others(monkeypatch, change, counts):
    monkeypatch.setitem(globals(), "LEVELS", np.ones(4))
    cached = shared_cache(lambda index: (sized(index), os.urandom(8)))
    first = [cached(index) for index in range(4)]
    change(monkeypatch)
    second = [cached(index) for index in range(4)]
    assert [value for value, _ in second] == list(map(sized, range(4))) and (second != first) == counts


@pytest.mark.parametrize("length", [3, 100_000])
def test_two_functions_from_one_factory_do_not_share_results(length):
    def reader_of(labels):
        return shared_cache(lambda index: labels[index])

    tables = [[0] * length, [0, 7] + [0] * (length - 2)]
    assert [reader_of(labels)(1) for labels in tables] == [0, 7]


def test_a_result_that_drew_from_its_own_generator_is_not_kept():
    generator = np.random.default_rng(0)
    noisy = shared_cache(lambda index: generator.random() if index else 0)
    assert len({noisy(1) for _ in range(3)}) == 3


def test_a_kept_result_that_proves_wrong_turns_the_cache_off_and_is_told_once(monkeypatch, caplog):
    ticks = itertools.count(arena.arena().next_check, 1e-3)
    monkeypatch.setattr(entries, "monotonic", ticks.__next__)
    monkeypatch.setenv("SCALE", "1")
    scaled = shared_cache(lambda index: index * int(os.getenv("SCALE")))
    assert [scaled(1) for _ in range(50)] == [1] * 50 and not caplog.records
    monkeypatch.setenv("SCALE", "2")
    later = [scaled(1) for _ in range(9000)]
    assert later == sorted(later) and later[-500:] == [2] * 500 and len(caplog.records) == 1


def test_the_cache_is_in_memory_in_a_python_that_lacks_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create")
    assert "memfd:" in os.readlink(f"/proc/self/fd/{arena.Arena.new()._file}")


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16])
def test_a_crop_is_kept_without_the_picture_that_it_is_a_view_of(dtype):
    crop = v2.CenterCrop(8)(v2.ToImage()(torch.rand(3, 300, 300).mul(255).to(dtype)))
    back = pickle.loads(pack(crop))
    assert len(pack(crop)) < 1000 and type(back) is type(crop) and torch.equal(back, crop)


def test_a_palette_keeps_its_alpha():
    image = Image.new("RGBA", (2, 2), (10, 20, 30, 40)).quantize()
    assert pickle.loads(pack(image)).convert("RGBA").getpixel((0, 0)) == (10, 20, 30, 40)


def test_a_step_that_is_changed_in_place_is_noticed_at_once():
    resize = v2.Resize(4)

    class Pictures(Numbers):
        def __getitem__(self, index):
            return self.transform(torch.zeros(1, 9, 9)), index

    cached = CachedPrefix(Pictures(0, v2.Compose([resize, v2.Identity()])), steps=["Resize"])
    assert cached[0][0].shape[-1] == 4
    resize.size = [6]
    assert cached[0][0].shape[-1] == 6


class Unlabelled(Numbers):
    def __getitem__(self, index):
        return self.transform(index)


class Twice(Numbers):
    def __getitem__(self, index):
        return self.transform(index), self.transform(index + 1)


class ByAnotherName(Numbers):
    def __init__(self, start, transform):
        self.transform = self.transforms = transform

    def __getitem__(self, index):
        return self.transforms(index), index


@pytest.mark.parametrize("kind", [Unlabelled, Twice, ByAnotherName])
def test_a_dataset_of_another_form_gives_its_own_samples(kind, caplog):
    dataset = kind(0, transforms.Compose([double, lambda x: x + 100]))
    cached = CachedPrefix(dataset, steps=["double"])
    assert [cached[1], cached[1], cached[2]] == [dataset[1], dataset[1], dataset[2]]
    assert len(caplog.records) == 1


def test_a_draw_in_the_reading_is_not_frozen():
    class Blends(Numbers):
        def __getitem__(self, index):
            return self.transform(random.random() if index else 0), index

    cached = CachedPrefix(Blends(0, double), steps=["double"])
    assert len({cached[1][0] for _ in range(3)}) == 3


def test_a_class_of_the_users_that_is_named_compose_is_not_taken_apart():
    class Compose:
        transforms = (double, str)

        def __call__(self, x):
            return -x

    assert CachedPrefix(Numbers(1, Compose()), steps=["double"])[0].x == -1


def test_a_dataset_that_closes_its_file_when_it_goes_keeps_it_open():
    class Closing(Numbers):
        def __del__(self):
            self.read.append("closed")

    dataset = Closing(0, double)
    cached = CachedPrefix(dataset, steps=["double"])
    assert [cached[0].x, cached[1].x] == [0, 2] and dataset.read == [0, 1]


def test_the_wrapper_passes_for_its_dataset_and_a_copy_is_apart_from_it():
    cached = CachedPrefix(Numbers(1, double), steps=["double"])
    other = copy.copy(cached)
    other.transform = abs
    assert isinstance(cached, Numbers) and (cached[0].x, other[0].x) == (2, 1)
    assert pickle.loads(pickle.dumps(cached))[1].x == 4


def test_a_stream_and_a_dataset_of_another_class_are_left_alone():
    stream, other = ChainDataset([]), Twice(0, double)
    assert CachedPrefix(stream) is stream and CachedPrefix(other, only="Numbers") is other


def test_a_monai_volume_passes_the_check_of_a_kept_result(monkeypatch, caplog):
    module = load(HEAD + VOLUMES)
    monkeypatch.setattr(entries, "monotonic", itertools.count(arena.arena().next_check, 1e-9).__next__)
    cached = CachedPrefix(
        module.data.Dataset(module.loader.dataset.data, module.T.Compose(module.reading)),
        ["LoadImaged", "Resized"],
        field=None,
    )
    first, *later = (cached[0]["scan"] for _ in range(20))
    assert not caplog.records and type(later[-1]) is type(first)
    assert torch.equal(later[-1].affine, first.affine) and len(later[-1].applied_operations) == 1
