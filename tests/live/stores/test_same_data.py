"""Advice that promises the same data is carried out with the real library, by the code in its words."""

import copy
import functools
import io
import os
import random
import re
import sqlite3
import tarfile
import zipfile

import numpy as np
import pytest
import scipy
import torch
from torch.utils.data import BatchSampler, DataLoader, RandomSampler

from tests.unit.stores.evidence import words_for

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def code_in(words, pattern):
    return re.search(pattern, words)[0]


@pytest.mark.parametrize("mode", ["", ", 'full'", ", mode='valid'", ", 'same'"])
@pytest.mark.parametrize(
    "function", ["np.convolve", "np.correlate", "scipy.signal.convolve2d", "scipy.signal.correlate2d"]
)
def test_a_convolution_by_the_fft(function, mode):
    sizes = ((30, 41), (5, 7)) if "2d" in function else (100, 9)
    names = {"np": np, "scipy": scipy, "a": rng.random(sizes[0]), "b": rng.random(sizes[1])}
    source = f"{function}(a, b{mode})"
    words = words_for(source, function.replace("np.", "numpy._core.numeric."))
    advised = code_in(words, r"scipy\.signal\.\w+\(.*?(?=\))") + ", method='fft')"
    np.testing.assert_allclose(eval(advised, names), eval(source, names))


def test_weighted_draws_by_sums():
    words = words_for("torch.multinomial(w, 1)", "torch.multinomial")
    names = {"np": np, "weights": np.array([0, 1, 0, 3], np.float32), "count": 40_000}
    exec(code_in(words, r"sums = .*?\)"), names)
    np.random.seed(0)
    drawn = eval(code_in(words, r"sums\.searchsorted.*'right'\)"), names)
    np.testing.assert_allclose(np.bincount(drawn) / 40_000, [0, 0.25, 0, 0.75], rtol=0.03)


@pytest.mark.parametrize("replace", [True, False])
def test_drawing_positions_in_place_of_entries(replace):
    entries = random.sample(range(999), 99)
    positions = np.random.RandomState(0).choice(len(entries), 9, replace)
    assert "Draw positions" in words_for(
        "np.random.choice(a)", names=["numpy.random.choice", "builtins.list"]
    )
    assert [entries[one] for one in positions] == list(np.random.RandomState(0).choice(entries, 9, replace))


def test_smaller_chunks_do_not_swell_a_file_of_small_rows():
    h5py = pytest.importorskip("h5py")
    rows = rng.integers(0, 4, (100_000, 8)).astype("f4")
    facts = {"shape": rows.shape, "chunks": [12_500, 8], "dtype.itemsize": 4}
    words = words_for("rows[i]", "h5py._hl.dataset.__getitem__", store=("h5py.Dataset", facts), delivered=32)
    with h5py.File("a.h5", "w") as file:
        chunks = eval(code_in(words, r"(?<=chunks=)\(.*?\)"))
        assert (file.create_dataset("x", data=rows, chunks=chunks, compression="gzip")[:] == rows).all()
    assert os.path.getsize("a.h5") < rows.nbytes / 2  # with one row to a chunk, it is twice as large


def test_one_lmdb_environment_serves_two_datasets_and_forked_workers():
    lmdb = pytest.importorskip("lmdb")
    with lmdb.open("db") as made, made.begin(write=True) as writing:
        writing.put(b"key", b"value")
    words = words_for("lmdb.open(path)", "lmdb.open", traced=False)
    assert all(part in words for part in ("readonly=True", "lock=False", "@functools.cache"))
    environment = functools.cache(lambda path: lmdb.open(path, readonly=True, lock=False))

    class Rows(list):
        def __getitem__(self, index):
            with environment("db").begin() as reading:
                return reading.get(b"key")

    for dataset in (Rows([0]), Rows([0])):  # the workers read first, and then after the parent has
        assert list(DataLoader(dataset, None, num_workers=1, multiprocessing_context="fork")) == [b"value"]
        assert dataset[0] == b"value"
    environment("db").close()


def test_an_archive_that_is_kept_for_each_process_shares_no_position():
    with zipfile.ZipFile("a.zip", "w") as made:
        for number in range(40):
            made.writestr(str(number), bytes([number]) * 20_000)
    assert "os.getpid()" in words_for("ZipFile(path)", "zipfile.ZipFile.__init__", traced=False)
    kept = {}

    class Rows(list):
        def __getitem__(self, index):
            if os.getpid() not in kept:
                kept[os.getpid()] = zipfile.ZipFile("a.zip")
            return set(kept[os.getpid()].read(str(index)))

    assert Rows()[0] == {0}
    loader = DataLoader(Rows(range(40)), None, num_workers=2, multiprocessing_context="fork")
    assert list(loader) == [{number} for number in range(40)]


def test_an_index_of_a_tar_file_with_a_repeated_name():
    with tarfile.open("a.tar", "w") as made:
        for content in (b"old", b"new"):
            member = tarfile.TarInfo("a")
            member.size = 3
            made.addfile(member, io.BytesIO(content))
    with tarfile.open("a.tar") as archive:
        index = eval(code_in(words_for("", "tarfile.TarFile.getmember"), r"\{.*\}"), {"archive": archive})
        assert archive.extractfile(index["a"]).read() == archive.extractfile("a").read()


def test_rowids_in_place_of_offsets_after_a_deletion():
    assert "List the rowids once" in words_for("", "sqlite3.Cursor.execute")
    run = (
        sqlite3.connect(":memory:")
        .executescript(
            "create table t (x); insert into t values (7), (9), (5), (8); delete from t where x = 9"
        )
        .execute
    )
    rowids = run("select rowid from t order by x").fetchall()
    by_offset = [run("select x from t order by x limit 1 offset ?", [n]).fetchone() for n in range(3)]
    assert [run("select x from t where rowid = ?", one).fetchone() for one in rowids] == by_offset


def test_columns_in_place_of_rows():
    import pandas

    table = pandas.DataFrame({"user": [3, 1, 3], "x": [0.5, 1.5, 2.5], "text": list("abc")}, index=[9, 4, 7])
    words = words_for("table.iloc[i]", "pandas.core.indexing.__getitem__")
    assert ".to_numpy() on each column of numbers" in words and "column.array" in words
    assert [table.user.to_numpy()[1], table.x.to_numpy()[1], table.text.array[1]] == list(table.iloc[1])
    words = words_for("table[table.user == key]", "pandas.core.frame.__getitem__")
    names = {"table": table, "column": "user"}
    exec(code_in(words, r"rows = \S+indices"), names)
    for key in (3, 2):
        assert eval(code_in(words, r"table\.iloc.*\)\]"), {**names, "key": key}).equals(
            table[table.user == key]
        )


def test_a_hugging_face_dataset_as_arrays_flattened_and_in_whole_batches():
    datasets = pytest.importorskip("datasets")
    columns = {"time": 1_700_000_001.25 + rng.random((9, 2)), "level": rng.integers(0, 9, (9, 2), "u1")}
    table = datasets.Dataset.from_dict(columns)
    words = words_for("", "datasets.formatting.extract_row", store=("datasets.Dataset", {"num_rows": 9}))
    row = eval("table" + code_in(words, r"\.with_format\(.*?\)"))[4]
    assert {name: value.tolist() for name, value in row.items()} == table[4] and row["level"].dtype == "u1"

    shard = table.shard(2, 1, contiguous=False)
    assert shard.flatten_indices()[:] == shard[:]

    def shuffled():
        return RandomSampler(table, generator=torch.Generator().manual_seed(0))

    tensors = table.with_format("torch")
    words = words_for("", "datasets.arrow_dataset.__getitems__")
    names = {"BatchSampler": BatchSampler, "sampler": shuffled(), "size": 4, "drop_last": False}
    whole = DataLoader(tensors, None, sampler=eval(code_in(words, r"BatchSampler\(.*?\)"), names))
    torch.testing.assert_close(list(whole), list(DataLoader(tensors, 4, sampler=shuffled())), rtol=0, atol=0)


def test_a_transform_that_moves_into_a_processed_graph_dataset():
    geometric = pytest.importorskip("torch_geometric")

    class Graphs(geometric.data.InMemoryDataset):
        processed_file_names = "all.pt"

        def __init__(self, **options):
            super().__init__("graphs", log=False, **options)
            self.load(self.processed_paths[0])

        def process(self):
            graph = geometric.data.Data(x=torch.ones(3, 2))
            self.save([(self.pre_transform or copy.copy)(graph)], self.processed_paths[0])

    step = geometric.transforms.NormalizeFeatures()
    step = geometric.transforms.Compose([geometric.transforms.Constant(), step])
    before = Graphs(transform=step)[0].x
    with pytest.warns(UserWarning, match="force_reload"):
        assert Graphs(pre_transform=step)[0].x.shape != before.shape
    words = words_for("", "torch_geometric.transforms.forward", fixed_length=9)
    after = Graphs(pre_transform=step, **eval(f"dict({code_in(words, r'force_reload=[A-Za-z]+')})"))[0].x
    assert torch.equal(after, before)


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_a_piece_of_a_recording(name):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write(name, rng.random(30_000) - 0.5, 16_000)
    assert "start and frames of soundfile.read" in words_for("", "soundfile.read", read=10**7)
    assert (soundfile.read(name, start=12_345, frames=99)[0] == soundfile.read(name)[0][12_345:][:99]).all()


def test_a_clip_from_the_key_frame_before_it():
    av = pytest.importorskip("av")
    with av.open("a.mp4", "w") as made:
        stream = made.add_stream("mpeg4", 25, width=32, height=32, gop_size=8)
        for number in range(30):
            made.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), 4 * number, "u1"))))
        made.mux(stream.encode())
    with av.open("a.mp4") as video:
        wanted = list(video.decode(video=0))[19]
        video.seek(wanted.pts, stream=video.streams.video[0])
        found = next(frame for frame in video.decode(video=0) if frame.pts >= wanted.pts)
        assert (found.to_ndarray() == wanted.to_ndarray()).all()


def test_converting_a_whole_batch_in_the_loop():
    transforms = pytest.importorskip("torchvision.transforms")
    images, normalise = rng.integers(0, 256, (4, 8, 8, 3), "u1"), transforms.Normalize([0.4] * 3, [0.3] * 3)
    one_by_one = torch.stack([normalise(transforms.ToTensor()(image)) for image in images])
    assert torch.equal(normalise(torch.from_numpy(images).permute(0, 3, 1, 2).float() / 255), one_by_one)


def test_parts_of_arrays_and_tensors():
    rows, picked = rng.random((20, 6)), [7, 2, 7]
    np.save("a.npy", rows)
    torch.save(torch.from_numpy(rows), "a.pt")
    assert (np.load("a.npy", mmap_mode="r")[picked] == rows[picked]).all()
    assert (torch.load("a.pt", mmap=True)[picked].numpy() == rows[picked]).all()
    assert (scipy.sparse.coo_matrix(rows).tocsr()[picked].toarray() == rows[picked]).all()
    assert (pytest.importorskip("zarr").array(rows, chunks=(4, 6)).oindex[picked] == rows[picked]).all()


def test_a_shared_tensor_sees_later_changes_as_a_manager_did():
    assert ".share_memory_()" in words_for("", "multiprocessing.managers._callmethod")
    labels = torch.zeros(1).share_memory_()
    options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "fork"}
    loader = DataLoader(labels, **options)
    assert [one.item() for one in loader] == [0]
    labels += 1
    assert [one.item() for one in loader] == [1]


def test_conv1d_by_the_fft():
    names = {
        "torch": torch,
        "x": torch.rand(2, 1, 999),
        "kernel": torch.rand(1, 1, 301),
        "n": 999,
        "taps": 301,
    }
    words = words_for("torch.conv1d(x, kernel)", "torch.conv1d")
    advised = eval(code_in(words, r"torch\.fft\.irfft.*\+ 1\]"), names)
    torch.testing.assert_close(advised, eval("torch.conv1d(x, kernel)", names), rtol=1e-4, atol=1e-4)
