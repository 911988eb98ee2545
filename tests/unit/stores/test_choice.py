"""Advice is chosen by what a line calls, and only where it is true of that call."""

import pytest

from loaderdoctor import stores
from loaderdoctor.record.inside import TransformStep
from tests.unit.stores.evidence import advice_for, words_for

MUCH_READ = {"read": 10**7}
CHOICE, GENERATOR = "numpy.random.mtrand.RandomState.choice()", "numpy.random._generator.Generator"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("source", "calls", "more", "store"),
    [
        ("cursor.execute(query)", ["sqlite3.Cursor.execute"], {}, "SQLite database"),
        (
            "rows = list(txn.cursor())",
            [],
            {"names": ["builtins.Transaction", "builtins.Cursor"]},
            "LMDB database",
        ),
        ("row = cursor.get(key)", ["builtins.Cursor.get"], {}, None),
        ("cursor.execute(query)", ["psycopg.Cursor.execute"], {}, None),
        ("x = torch.load(path)", ["torch.serialization.load", "pickle.load"], MUCH_READ, "torch file"),
        ("x = pd.read_csv(path)", ["pandas.io.parsers.readers.read_csv", "gzip.read"], MUCH_READ, "CSV file"),
        ("x = nibabel.load(path)", ["nibabel.load", "gzip.read"], MUCH_READ, "compressed file"),
        ("x = deepcopy(self.rows[i])", ["copy.deepcopy"], {}, "deep copy"),
        ("x = simulate(i)", ["physics.step", "copy.deepcopy"], {}, None),
        ("x = open_scan(i)", ["scans.open", "glob.glob"], {}, None),
        ("x = sitk.Resample(scan)", ["SimpleITK.extra.Resample"], {}, None),
        ("x = resample(wave, a, b)", ["torchaudio.functional.functional.resample"], {}, "resampler"),
        ("x = [f for f in video.decode()]", [], {"names": ["av.container.Input"], "turns": 400}, "video"),
        ("x = left.merge(right)", ["pandas.core.frame.merge"], {}, None),
        ("x = self.tokenized[i] * 2  # tokenizer(text)", [], {"traced": False}, None),
        ("x = tokenizer(texts,", [], {"traced": False}, "tokenizer"),
        ("if capture.set(cv2.CAP_PROP_POS_FRAMES, n):", [], {"traced": False}, "video"),
    ],
)
def test_the_store_is_the_one_that_was_called_in_any_order(monkeypatch, order, source, calls, more, store):
    monkeypatch.setattr(stores, "STORES", stores.STORES[::order])
    advice = advice_for(source, *calls, **more)
    assert (advice and advice.source) == store


@pytest.mark.parametrize(
    ("source", "name", "words"),
    [
        ("np.random.choice(n, p=w)", CHOICE, "searchsorted"),
        ("np.random.choice(n, 8, True, w)", CHOICE, "searchsorted"),
        ("rng.choice(n, p=w, replace=False)", GENERATOR, "searchsorted"),  # one draw cannot repeat
        ("np.random.choice(n, 8, replace=False, p=w)", CHOICE, None),
        ("np.random.choice(n, 8, replace=again, p=w)", CHOICE, None),
        ("np.random.choice(n, 8, p=w,", CHOICE, None),
        ("np.random.choice(n, 8, p=w, **options)", CHOICE, None),
        ("np.random.choice(n, 8, False)", CHOICE, "random.sample"),
        ("rng.choice(n, 8, replace=False)", GENERATOR, None),
        ("torch.multinomial(w, 8)", "torch.multinomial()", None),
        ("torch.multinomial(w, 1)", "torch.multinomial()", "searchsorted"),
        ("torch.multinomial(w, 8, replacement=True)", "torch.multinomial()", "searchsorted"),
        ("w.multinomial(8, True)", "torch.Tensor.multinomial()", "searchsorted"),
        ("w.multinomial(8)", "torch.Tensor.multinomial()", None),
        ("torch.randperm(n)[:8]", "torch.randperm()", "random.sample"),
        ("rows[torch.randperm(n)]", "torch.randperm()", None),
    ],
)
def test_advice_for_a_draw_keeps_its_odds(source, name, words):
    said = words_for(source, names=[name])
    assert words in said if words else said is None


def test_a_convolution_with_other_edges_gets_no_advice():
    assert words_for("convolve2d(a, b, boundary='wrap')", "scipy.signal._signaltools.convolve2d") is None


def test_only_a_test_for_equality_is_answered_by_groupby():
    assert "groupby" in words_for("rows = table[table.user == user]", "pandas.core.frame.__getitem__")
    assert "groupby" not in words_for("rows = table[table.time < now]", "pandas.core.frame.__getitem__")


@pytest.mark.parametrize(("later", "is_advised"), [("Normalize", True), ("RandomErasing", False)])
def test_a_conversion_moves_to_the_loop_only_if_no_other_step_follows(later, is_advised):
    steps = [TransformStep(path=name, name=name, share=0.5) for name in ("ToTensor", later)]
    said = words_for("self.transform(x)", "torchvision.transforms.to_tensor", transforms=steps, step=steps[0])
    assert ("uint8" in (said or "")) == is_advised


def test_advice_names_no_option_that_its_library_ignores():
    audio = words_for("torchaudio.load(path)", "torchaudio.load", **MUCH_READ)
    assert "soundfile.read" in audio and "frame_offset" not in audio
    slow = ("transformers.PreTrainedTokenizerBase", {"is_fast": False})
    assert "fast" not in words_for("encode(text)", "transformers.tokenization_utils.encode", store=slow)
    assert "torch 2.1" in words_for("torch.load(path)", "torch.serialization.load", **MUCH_READ)


def test_small_rows_in_zarr_do_not_get_a_file_each():
    def words(chunks):
        facts = {"shape": [10**6, 8], "chunks": [chunks, 8], "dtype.itemsize": 4}
        return words_for("rows[i]", "zarr.core.array.__getitem__", store=("zarr.Array", facts), delivered=32)

    assert "chunks=(1024, 8)" in words(100_000) and "chunks=" not in words(2000)
