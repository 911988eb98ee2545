"""`Batched` gives the bytes of the steps that it stands for, and leaves the generator where they do."""

import pickle
import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Subset, default_collate
from torchvision import transforms as v1
from torchvision.transforms import v2

from loaderdoctor.cache import Batched, CachedPrefix, delivery, tail

KINDS = {
    "RGB": Image.fromarray,
    "L": lambda pixels: Image.fromarray(pixels[..., 0]),
    "array": np.copy,
    "flat array": lambda pixels: pixels[..., 0].copy(),
    "tensor": lambda pixels: torch.from_numpy(pixels).permute(2, 0, 1),
}


class Pictures:
    def __init__(self, transform, kind="RGB", shape=(10, 12), seed=0):
        self.pixels = np.random.default_rng(seed).integers(0, 256, (11, *shape, 3), dtype=np.uint8)
        self.transform, self.kind = transform, kind

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, index):
        return self.transform(KINDS[self.kind](self.pixels[index])), index


def usual(version=v1):
    steps = version.RandomCrop(10, padding=2), version.RandomHorizontalFlip()
    return version.Compose([*steps, v1.ToTensor(), version.Normalize((0.5, 0.4, 0.3), (0.2, 0.3, 0.4))])


def described(value):
    if isinstance(value, torch.Tensor):
        layout = [stride for stride, size in zip(value.stride(), value.shape, strict=True) if size > 1]
        return type(value), value.dtype, value.shape, layout, value.flatten().view(torch.uint8).tolist()
    return {key: described(one) for key, one in (value.items() if type(value) is dict else enumerate(value))}


def epochs_of(dataset, between=id, **options):
    torch.manual_seed(0)
    random.seed(0)
    loader, found = DataLoader(dataset, 4, shuffle=True, **options), []
    for _ in range(3):
        found += map(described, loader)
        between(loader)
    return found, torch.get_rng_state().tolist(), random.getstate()


@pytest.fixture
def batched_sizes(monkeypatch):
    """The size of each batch that the helper has made in its own way."""
    sizes, collate = [], delivery.default_collate_fn_map[delivery.Unfinished]

    def counted(pictures, **options):
        sizes.append(len(pictures))
        return collate(pictures, **options)

    monkeypatch.setitem(delivery.default_collate_fn_map, delivery.Unfinished, counted)
    return sizes


@st.composite
def chains(draw):
    """Returns the kind of picture, its steps, and how many of the first ones do not draw."""
    version, kind = draw(st.sampled_from([v1, v2])), draw(st.sampled_from(list(KINDS)))
    sides, chance = st.integers(0, 3), st.sampled_from([0.1, 0.5, 0.7, 1])
    flips = st.builds(version.RandomHorizontalFlip, chance) | st.builds(version.RandomVerticalFlip, chance)
    crops = st.builds(
        version.RandomCrop,
        st.sampled_from([6, (8, 5), (10, 10)]),
        padding=st.integers(1, 3) | st.tuples(st.integers(1, 2), st.integers(1, 3)),
        fill=st.sampled_from([0, 77]),
        padding_mode=st.sampled_from(["constant", "reflect", "edge", "symmetric"]),
    ) | st.builds(version.RandomCrop, st.just(8), padding=st.tuples(sides, sides, sides, sides))
    fixed = draw(st.lists(st.sampled_from([version.Resize((9, 8)), version.CenterCrop(8)]), max_size=1))
    varied = [version.RandomResizedCrop(8), version.ColorJitter(0.5), version.RandomRotation(20)]
    moves = draw(st.lists(st.sampled_from(varied), max_size=1)) + draw(st.lists(flips, max_size=1))
    moves += draw(st.lists(crops, max_size=1)) + draw(st.lists(flips, max_size=2))
    dtype = draw(st.sampled_from([torch.float32, torch.float16, torch.bfloat16, torch.float64]))
    ways = [[v2.ToImage(), v2.ToDtype(dtype, scale=True)]]
    if kind == "tensor":
        ways.append([v1.ConvertImageDtype(dtype)])
    else:
        ways.append([v1.ToTensor()])
    if "array" in kind:
        fixed, moves = [], []
    finish = draw(st.sampled_from(ways))
    finish += draw(st.lists(st.just(version.Normalize([0.45], [0.23])), max_size=1))
    return kind, [*fixed, *moves, *finish, *draw(st.lists(flips, max_size=1))], len(fixed)


@settings(max_examples=150)
@given(chains(), st.booleans())
def test_any_chain_gives_the_same_bytes_and_draws(chain, is_cached):
    kind, steps, fixed = chain
    dataset = Pictures(v1.Compose(steps), kind)
    names = [type(step).__name__ for step in steps[:fixed]]
    batched = Batched(CachedPrefix(dataset, names) if is_cached else dataset)
    assert epochs_of(batched) == epochs_of(dataset) and not batched._switch.is_off


@pytest.mark.parametrize("version", [v1, v2])
def test_it_batches_behind_subsets_and_joined_datasets(version, batched_sizes):
    steps = usual(version)
    dataset = Subset(ConcatDataset([Pictures(steps), Pictures(steps, seed=1)]), [20, 3, 11, 7, -1])
    assert epochs_of(Batched(dataset)) == epochs_of(dataset) and batched_sizes == [4, 1] * 3


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_send_bytes_and_the_loop_gets_the_same_batches(method, monkeypatch):
    received, buffer = [], delivery._buffer
    monkeypatch.setattr(delivery, "_buffer", lambda *given: received.append(given) or buffer(*given))
    dataset, kept = Pictures(usual()), {"num_workers": 1, "persistent_workers": True}
    ours = epochs_of(Batched(CachedPrefix(dataset)), multiprocessing_context=method, **kept)
    assert ours == epochs_of(dataset, multiprocessing_context="fork", **kept)
    assert len(received) == 9  # Each batch got its floats in this process.


@pytest.mark.parametrize(
    "change",
    [
        lambda loader: setattr(loader.dataset.transform.transforms[1], "p", 1.0),
        lambda loader: setattr(loader.dataset.transform.transforms[3], "mean", (0, 0, 0)),
        lambda loader: setattr(loader.dataset.transform.transforms[0], "size", (6, 6)),
        lambda loader: loader.dataset.transform.transforms.append(v1.RandomErasing(1)),
        lambda loader: loader.dataset.transform.transforms[3].register_forward_hook(lambda *all_: -all_[2]),
        lambda loader: setattr(loader.dataset, "transform", v1.ToTensor()),
        lambda loader: setattr(loader, "collate_fn", lambda rows: torch.stack([x for x, _ in rows]).sum(0)),
    ],
)
@pytest.mark.parametrize("wrap", [Batched, lambda dataset: Batched(CachedPrefix(dataset))])
def test_a_change_between_epochs_takes_effect(change, wrap, caplog):
    changed = epochs_of(wrap(Pictures(usual())), change)
    assert changed == epochs_of(Pictures(usual()), change) != epochs_of(Pictures(usual()))
    assert not caplog.records


class DrawsItsLabel(Pictures):
    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.pixels[index])), torch.rand(
            ()
        ) if index == 7 else torch.ones(())


class SeedsEachSample(Pictures):
    def __getitem__(self, index):
        torch.manual_seed(random.randrange(99))
        return super().__getitem__(index)


class FillsOneArray(Pictures):
    def __getitem__(self, index):
        self.pixels[0] = index
        return self.transform(self.pixels[0]), index


@pytest.mark.parametrize(
    "build",
    [lambda: DrawsItsLabel(usual()), lambda: SeedsEachSample(usual()), lambda: FillsOneArray(v1.ToTensor())],
)
def test_the_datasets_own_doings_keep_their_order(build, batched_sizes):
    assert epochs_of(Batched(build())) == epochs_of(build()) and len(batched_sizes) == 9


class UsesTheResult(Pictures):
    def __getitem__(self, index):
        picture, _ = super().__getitem__(index)
        return picture, picture.mean() if index == 7 else torch.ones(())


class HasAPalette(Pictures):
    def __getitem__(self, index):
        picture = Image.fromarray(self.pixels[index, ..., 0])
        return self.transform(picture.convert("P") if index == 7 else picture), index


class SkipsWhatFails(HasAPalette):
    def __getitem__(self, index):
        try:
            return super().__getitem__(index)
        except Exception:
            return self[index + 1]


class AsksForItsType(Pictures):
    def __getitem__(self, index):
        picture, _ = super().__getitem__(index)
        return picture, index == 7 and isinstance(picture, torch.Tensor)


@pytest.mark.parametrize("kind", [UsesTheResult, HasAPalette, SkipsWhatFails, AsksForItsType])
def test_a_rare_sample_of_another_form_turns_it_off_and_changes_nothing(kind, caplog):
    dataset = kind(v1.Compose([v1.RandomHorizontalFlip(), v1.ToTensor()]))
    assert epochs_of(Batched(dataset)) == epochs_of(dataset) and len(caplog.records) == 1


def test_a_torch_that_draws_in_another_way_gets_the_users_own_steps(monkeypatch, caplog):
    monkeypatch.setattr(tail, "_tested", set())
    monkeypatch.setattr(tail, "drawn_at_once", lambda limits, count: np.zeros((count, len(limits))))
    assert epochs_of(Batched(Pictures(usual()))) == epochs_of(Pictures(usual()))
    assert "On test pictures" in caplog.text


def test_a_samples_own_error_is_raised_as_it_is_and_turns_nothing_off():
    batched = Batched(Pictures(usual()))
    with pytest.raises(IndexError, match="out of bounds"):
        next(iter(DataLoader(batched, batch_sampler=[[1, 99]])))
    assert not batched._switch.is_off


def test_batches_and_views_that_the_script_keeps_are_never_written_over():
    dataset = Pictures(v1.ToTensor())
    kept = [
        (pictures[0].numpy(), pictures[1, :1])
        for pictures, _ in DataLoader(Batched(dataset), 2, drop_last=True)
    ]
    for number, (first, second) in enumerate(kept):
        assert np.array_equal(first, dataset[2 * number][0]) and torch.equal(
            second, dataset[2 * number + 1][0][:1]
        )


def test_other_callers_get_real_samples():
    dataset = Pictures(v1.ToTensor())
    batched = pickle.loads(pickle.dumps(Batched(CachedPrefix(dataset))))
    expected = described(default_collate([dataset[1], dataset[2]]))
    assert described(default_collate(batched.__getitems__([1, 2]))) == expected
    assert described(next(iter(DataLoader(Subset(batched, [1, 2]), 2)))) == expected
    assert isinstance(batched, Pictures) and torch.equal(batched[1][0], dataset[1][0])


@pytest.mark.parametrize("version", [v1, v2])
def test_a_resized_crop_of_a_kept_picture_unpacks_only_its_own_pixels(version, monkeypatch):
    sizes, frombytes = [], Image.frombytes
    monkeypatch.setattr(Image, "frombytes", lambda *given: sizes.append(given[1]) or frombytes(*given))
    dataset = Pictures(
        version.Compose([version.RandomResizedCrop(8, (0.1, 0.3)), v1.ToTensor()]), shape=(40, 50)
    )
    cached, expected = CachedPrefix(dataset), epochs_of(dataset)
    epochs_of(cached)
    sizes.clear()
    assert epochs_of(cached) == expected
    assert sum(width * height < 800 for width, height in sizes) == 33


class SkipsSmallPictures(Pictures):
    def __getitem__(self, index):
        try:
            return self.transform(Image.fromarray(self.pixels[index, : 3 if index == 7 else None])), index
        except ValueError:
            return self[index + 1]


@pytest.mark.parametrize("wrap", [CachedPrefix, Batched, lambda dataset: Batched(CachedPrefix(dataset))])
def test_a_dataset_still_catches_the_error_of_a_step(wrap):
    dataset = SkipsSmallPictures(v1.Compose([v1.RandomCrop(8), v1.ToTensor()]))
    assert epochs_of(wrap(dataset)) == epochs_of(dataset)


@pytest.mark.parametrize("wrap", [CachedPrefix, Batched])
def test_a_wrapper_of_the_users_that_hands_names_on_is_not_bypassed(wrap):
    class Numbered:
        def __init__(self, inner):
            self.inner = inner

        def __len__(self):
            return len(self.inner)

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def __getitem__(self, index):
            return *self.inner[index], -index

    assert epochs_of(Numbered(wrap(Pictures(usual())))) == epochs_of(Numbered(Pictures(usual())))
