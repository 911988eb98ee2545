import threading

import pytest
import torch
from torch.utils.data import DataLoader

from loaderdoctor.threads import ThreadedDataLoader


@pytest.mark.parametrize("persistent", [False, True])
def test_it_gives_a_plain_loaders_batches_in_order(persistent):
    def epochs(kind, **options):
        loader = kind(range(50), batch_size=4, sampler=list(range(49, -1, -1)), **options)
        next(iter(loader))
        return [torch.cat(list(loader)).tolist() for _ in range(2)]

    assert epochs(ThreadedDataLoader, num_workers=2, persistent_workers=persistent) == epochs(DataLoader)


def test_fetches_overlap():
    both = threading.Barrier(2, timeout=30)

    class Meeting(list):
        def __getitem__(self, index):
            both.wait()
            return index

    assert list(ThreadedDataLoader(Meeting(range(4)), batch_size=None, num_workers=2)) == [0, 1, 2, 3]


def test_an_error_arrives_in_its_place():
    batches = iter(ThreadedDataLoader([1, 0, 2], batch_size=None, num_workers=2, collate_fn=lambda n: 2 // n))
    assert next(batches) == 2
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert next(batches) == 1
