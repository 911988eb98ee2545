import gc
import pickle
import threading
import weakref

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from loaderdoctor.probe.inspect.pickles import measure_pickle


class Data:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __len__(self):
        return 1


class Lazy(Data):
    def __getstate__(self):
        return {}


class Config(dict):
    __getattr__ = dict.__getitem__


def measure(dataset):
    return measure_pickle({"data": dataset})


def test_the_largest_attribute_is_named_through_wrappers():
    inner = Data(small=np.ones(10), big=np.ones(1_000_000))
    largest = measure(Subset(ConcatDataset([inner]), range(1)))["parts"][0]
    assert largest["path"] == "data.dataset.datasets[0].big"
    assert largest["copied"] == pytest.approx(8e6, rel=0.01)


def test_tensors_count_as_shared_once_and_are_not_moved():
    tensor = torch.ones(1_000_000)
    size = measure(TensorDataset(tensor, tensor[:]))
    assert (size["shared"], tensor.is_shared()) == (4_000_000, False)
    assert size["copied"] < 1000


def test_a_huge_list_is_estimated_closely_and_says_so():
    dataset = Data(rows=[{"path": f"images/{number}.jpg", "label": number} for number in range(100_000)])
    size = measure(dataset)
    assert size["estimated"]
    assert size["copied"] == pytest.approx(len(pickle.dumps(dataset)), rel=0.15)


def test_getstate_is_respected():
    assert measure(Lazy(big=np.ones(1_000_000)))["copied"] < 1000


def test_each_unpicklable_part_has_its_path():
    size = measure(Data(steps=[abs, lambda x: x], lock=threading.Lock(), fine=np.ones(1000)))
    assert [part["path"] for part in size["unpicklable"]] == ["data.steps[1]", "data.lock"]
    assert size["copied"] > 8000


def test_what_was_measured_is_not_kept_alive():
    batch = torch.ones(9)
    gone = weakref.ref(batch)
    gc.disable()
    try:
        measure_pickle({"": [batch]})
        del batch
        assert gone() is None
    finally:
        gc.enable()


def test_a_config_whose_missing_names_raise_is_sized():
    assert measure(Data(config=Config(text="x" * 100_000)))["copied"] > 100_000
