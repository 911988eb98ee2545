"""The tracer on real fetches: what it calls the same for every sample, and what it leaves as it was."""

import gc
import random
import sys
import weakref

import numpy as np
import pytest
import torch
from torch.utils.data._utils.fetch import _MapDatasetFetcher

from loaderdoctor.probe.watch.dissection.store_facts import StoreFacts
from loaderdoctor.probe.watch.dissection.tracer import FetchTracer

TABLE = np.zeros((50, 4000))


class Reader:
    def __init__(self):
        self.place = 0

    def seek(self, place):
        self.place = place


class Data:
    size, reader, frames = 30, Reader(), iter(range(10**6))

    def __getitem__(self, index):
        window = np.hanning(self.size)
        doubled = window * 2
        row = TABLE[index].copy()
        zeros = row * doubled.sum()
        noise = torch.rand(3)
        noisy = noise + 1
        following = next(self.frames)
        self.reader.seek(index)
        reader = self.reader
        picked = [number for number in range(200) if number > index]
        return zeros, noisy, following, reader, picked, random.random()


def traced(dataset):
    tracer = FetchTracer(StoreFacts({}))
    with tracer.tracing():
        batch = _MapDatasetFetcher(dataset, True, list, False).fetch(list(range(5)))
    return {line.site["source"].split()[0]: line.as_work(False) for line in tracer.lines.values()}, batch


@pytest.fixture(scope="module")
def lines():
    return traced(Data())[0]


def test_only_work_that_cannot_differ_gives_one_result(lines):
    assert {name for name, line in lines.items() if line["whole"]["results"] == 1} == {"window", "doubled"}


def test_a_line_follows_a_draw_only_from_the_draw_on(lines):
    assert [lines[name]["follows_a_draw"] for name in ("zeros", "noise", "picked")] == [False, True, True]


def test_the_turns_of_a_comprehension_are_counted(lines):
    assert lines["picked"]["turns"] >= 200 * lines["picked"]["whole"]["samples"] > 0


def test_bytes_are_charged_to_the_line_that_reads_them(tmp_path):
    np.save(tmp_path / "table.npy", TABLE)

    class Loads:
        def __getitem__(self, index):
            row = np.load(tmp_path / "table.npy")[index]
            return row.sum()

    line = traced(Loads())[0]["row"]
    assert line["read"] / line["whole"]["samples"] == pytest.approx(TABLE.nbytes, rel=0.05)
    results = {call["name"]: call["results"] for call in line["calls"]}
    assert results["numpy.lib._npyio_impl.load"] == 1


def test_tracing_changes_no_draw_and_keeps_nothing_alive():
    made = []

    class Draws:
        def __getitem__(self, index):
            noise = torch.rand(9)
            made.append(weakref.ref(noise))
            return noise.sum().item()

    torch.manual_seed(0)
    plain = [Draws()[index] for index in range(5)]
    torch.manual_seed(0)
    gc.disable()
    try:
        assert traced(Draws())[1] == plain and not any(one() is not None for one in made)
    finally:
        gc.enable()
    assert sys.gettrace() is sys.getprofile() is None


def test_an_error_in_the_dataset_is_still_its_own():
    class Fails:
        def __getitem__(self, index):
            return TABLE[index + 48]

    with pytest.raises(IndexError, match="50"):
        traced(Fails())
    assert sys.getprofile() is None


def test_a_drawn_object_is_never_the_same_result():
    class Picks:
        def __getitem__(self, index):
            chosen = Reader() if random.random() < 2 else None
            return chosen, index

    assert traced(Picks())[0]["chosen"]["whole"]["results"] == 5


def test_an_array_can_still_be_resized_in_place():
    class Pads:
        def __getitem__(self, index):
            row = np.arange(5)
            row.resize(8)
            return len(row)

    assert traced(Pads()) == ({}, [8] * 5)


def test_a_lazy_list_is_not_read():
    reads = []

    class Lazy(list):
        def __getitem__(self, index):
            reads.append(index)

    class Holds:
        def __getitem__(self, index):
            items = Lazy([1])
            return len(items)

    assert "items" in traced(Holds())[0] and not reads
