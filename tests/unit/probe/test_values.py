import numpy as np
import pytest
import torch
from PIL import Image

from loaderdoctor.probe.inspect.holders import content_size
from loaderdoctor.probe.survey.values import size_of
from loaderdoctor.probe.values.fingerprint import fingerprint
from loaderdoctor.probe.values.naming import label_of
from loaderdoctor.probe.values.sizes import data_bytes


@pytest.mark.parametrize(
    ("mode", "size"), [("L", 200), ("RGB", 600), ("RGBA", 800), ("I;16", 400), ("F", 800)]
)
def test_an_image_has_one_size(mode, size):
    image = Image.new(mode, (10, 20))
    assert data_bytes(image) == size_of(image) == content_size(image) == size


def test_sizing_a_tensor_runs_no_code_of_its_subclass():
    class Watchful(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *_, **__):
            raise AssertionError

    assert data_bytes(torch.zeros(5).as_subclass(Watchful)) == 20


def test_a_compiled_function_is_named_by_its_library():
    label = label_of(pytest.importorskip("av").open)
    assert label.startswith("av.") and label.endswith(".open()")


def test_fingerprints_are_those_of_the_first_release():
    sample = {"x": torch.arange(3), "y": (np.ones(2), "text", Image.new("L", (2, 2))), "z": list(range(20))}
    assert fingerprint(sample) == [
        5732058456982552580,
        12656527065374655071,
        4290707543214719430,
        2397286213020286977,
        2310229634096172129,
    ]
