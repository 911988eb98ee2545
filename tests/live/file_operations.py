"""Ordinary uses of files, through real libraries. Give it the names of those to carry out, or `prepare`."""

import ctypes
import importlib
import os
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

READS, WRITES = {}, {}
EXTENSION = """#include <Python.h>
static struct PyModuleDef made = {PyModuleDef_HEAD_INIT, "made", "built here", -1, 0};
PyMODINIT_FUNC PyInit_made(void) { return PyModule_Create(&made); }
int answer(void) { return 42; }
"""
library = importlib.import_module


def reads(operation):
    READS[operation.__name__] = operation


def writes(operation):
    WRITES[operation.__name__] = operation


def shell(command):
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout


def prepare():
    os.makedirs("data/images")
    Path("data/notes.txt").write_text("old")
    Path("made.c").write_text(EXTENSION)
    library("PIL.Image").new("L", (2, 2), 7).save("data/images/a.png")
    library("numpy").save("data/x.npy", [1, 2, 3])
    library("pandas").DataFrame({"a": [1, 2, 3]}).to_parquet("data/table.parquet")
    library("datasets").Dataset.from_dict({"a": list(range(20))}).save_to_disk("data/hf")
    tokenizer().save("data/tokenizer.json")
    with library("h5py").File("data/x.h5", "w") as file:
        file["x"] = [1, 2]
    for path, is_folder in (("data/train.lmdb", True), ("data/single.lmdb", False)):
        with library("lmdb").open(path, subdir=is_folder) as store, store.begin(write=True) as change:
            change.put(b"0", b"x")
    for name, mode in (("small", "delete"), ("large", "delete"), ("logged", "wal")):
        database = sqlite3.connect(f"data/{name}.db")
        database.executescript(f"pragma journal_mode={mode}; create table t (n); insert into t values (1);")
        database.close()
    for name in ("large", "logged"):
        os.truncate(f"data/{name}.db", 1100 << 20)  # sparse
    shutil.make_archive("data/images", "tar", "data", "images")


def tokenizer():
    tokenizers = library("tokenizers")
    return tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a"))


def total(path):
    return sqlite3.connect(path).execute("select sum(n) from t").fetchone()


def insert(path):
    with sqlite3.connect(path) as database:
        database.execute("insert into t values (2)")
    return total(path)


def lookup(path, **options):
    with library("lmdb").open(path, **options) as store, store.begin() as view:
        return dict(view.cursor())


@reads
def lmdb_read_only():
    return lookup("data/train.lmdb", readonly=True), lookup("data/single.lmdb", readonly=True, subdir=False)


@reads
def lmdb_opened_for_update():
    return lookup("data/train.lmdb")


@reads
def sqlite_select():
    return [total(f"data/{name}.db") for name in ("small", "large", "logged")]


@reads
def parquet_table():
    return library("pandas").read_parquet("data/table.parquet").a.tolist()


@reads
def datasets_from_disk():
    return library("datasets").load_from_disk("data/hf")[3]


@reads
def hdf5_opened_for_update():
    with library("h5py").File("data/x.h5", "a") as file:
        return file["x"][:].tolist()


@reads
def mapped_array():
    return library("numpy").load("data/x.npy", mmap_mode="r+").tolist()


@reads
def tokenizer_from_file():
    return library("tokenizers").Tokenizer.from_file("data/tokenizer.json").get_vocab()


@reads
def image():
    return library("torchvision.io").decode_image("data/images/a.png").tolist()


@reads
def program_that_reads():
    return shell("cat data/notes.txt; tar -tf data/images.tar")


@reads
def program_with_a_temporary_file():
    return shell('f=$(mktemp); echo x > "$f"; cat "$f"; rm "$f"')


@writes
def tokenizer_saved():
    os.makedirs("tokenizer")
    tokenizer().save("tokenizer/tokenizer.json")
    return library("tokenizers").Tokenizer.from_file("tokenizer/tokenizer.json").get_vocab()


@writes
def tokenizer_model_saved():
    os.makedirs("vocabulary")
    tokenizer().model.save("vocabulary")
    return os.listdir("vocabulary")


@writes
def parquet_written():
    library("pandas").DataFrame({"a": [4]}).to_parquet("folds.parquet")
    return library("pandas").read_parquet("folds.parquet").a.tolist()


@writes
def parquet_partitions():
    library("pandas").DataFrame({"a": [4, 5], "b": [1, 2]}).to_parquet("parts", partition_cols=["b"])
    return sorted(os.listdir("parts"))


@writes
def arrow_file():
    feather = library("pyarrow.feather")
    feather.write_feather(library("pyarrow").table({"a": [1]}), "table.arrow")
    return feather.read_table("table.arrow").to_pydict()


@writes
def datasets_cache():
    data = library("datasets").load_from_disk("data/hf").map(lambda row: {"b": 2 * row["a"]})
    return data.filter(lambda row: row["a"] % 2).shuffle(seed=0).train_test_split(0.2, seed=0)["test"][:]


@writes
def datasets_saved():
    library("datasets").Dataset.from_dict({"a": [1]}).save_to_disk("prepared")
    return library("datasets").load_from_disk("prepared")[:]


@writes
def lmdb_written():
    for path in ("data/train.lmdb", "new.lmdb"):
        with library("lmdb").open(path) as store, store.begin(write=True) as change:
            change.put(b"1", b"y")
    return lookup("data/train.lmdb", readonly=True), lookup("new.lmdb", readonly=True)


@writes
def sqlite_insert():
    return insert("data/small.db")


@writes
def sqlite_insert_into_a_large_file():
    return insert("data/large.db")


@writes
def hdf5_appended():
    with library("h5py").File("data/x.h5", "a") as file:
        file["y"] = 3
    return list(library("h5py").File("data/x.h5"))


@writes
def checkpoints():
    torch, safetensors = library("torch"), library("safetensors.torch")
    os.makedirs("checkpoints")
    torch.save([1], "checkpoints/next.pt")
    os.replace("checkpoints/next.pt", "checkpoints/last.pt")
    safetensors.save_file({"w": torch.ones(1)}, "checkpoints/w.safetensors")
    return torch.load("checkpoints/last.pt"), safetensors.load_file("checkpoints/w.safetensors")


@writes
def image_written_by_compiled_code():
    torch, io = library("torch"), library("torchvision.io")
    io.write_png(torch.ones(1, 1, 1, dtype=torch.uint8), "sample.png")
    return io.decode_image("sample.png").tolist()


@writes
def archives():
    with tarfile.open("data/images.tar") as archive:
        archive.extractall("unpacked", filter="data")
    return zipfile.ZipFile(shutil.make_archive("packed", "zip", "unpacked")).namelist()


def build(folder):
    shell(f"cc -shared -fPIC -I{sysconfig.get_path('include')} made.c -o {folder}/made.so")


@writes
def extension_built_aside_and_cached():
    """As Triton does."""
    with tempfile.TemporaryDirectory() as folder:
        build(folder)
        os.makedirs("kernels")
        shutil.copy(f"{folder}/made.so", "kernels")
    sys.path.insert(0, "kernels")
    return library("made").__doc__, ctypes.CDLL("kernels/made.so").answer()


@writes
def extension_built_in_place():
    os.makedirs("build")
    build("build")
    return ctypes.CDLL("build/made.so").answer()


@writes
def program_that_reads_a_new_file():
    Path("list.txt").write_text("b\na\n")
    return shell("sort list.txt")


@writes
def program_that_reads_a_changed_file():
    Path("data/notes.txt").write_text("new")
    return shell("cat data/notes.txt")


@writes
def program_that_makes_folders():
    return shell("mkdir -p logs/1 && echo x > logs/1/out && cat logs/1/out")


@writes
def program_that_redirects():
    return shell("echo x > train.log && cat train.log")


@writes
def program_that_copies():
    shell("cp -r data/images local")
    return os.listdir("local")


@writes
def program_that_removes():
    shell("rm data/x.npy")
    return os.path.exists("data/x.npy")


@writes
def folder_renamed():
    os.rename("data/images", "data/pictures")
    return os.listdir("data/pictures")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, repr({"prepare": prepare, **READS, **WRITES}[name]()), flush=True)
