"""Each store, misused through its real library, gets the cure that fits."""

import textwrap

import pytest

from tests.live.lab import Lab

pytestmark = pytest.mark.preload("torch")

# On busy CPUs, torch's threads wait for each other, which would make collating the slow part.
SCRIPT = """
import io, numpy as np
torch.set_num_threads(1)
rng = np.random.default_rng(0)
{set_up}
class Data(Dataset):
    def __len__(self): return 100_000
    def __getitem__(self, index):
        i = index % 200
{read}
for batch in {loader}: pass
"""
VIDEO = """
    import av
    with av.open("a.mp4", "w") as out:
        stream = out.add_stream("mpeg4", 25, width=160, height=128, gop_size=60)
        for n in range(60):
            out.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((128, 160, 3), n, np.uint8))))
        out.mux(stream.encode())
"""
SERVER = """
    import http.server, multiprocessing, requests
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200); self.end_headers(); self.wfile.write(self.path.encode())
        def log_message(self, *_): pass
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    os.environ["NO_PROXY"] = "127.0.0.1"
"""
TAR = """
    import tarfile
    with tarfile.open("a.tar", "w:{0}") as out:
        for n in range(200):
            member = tarfile.TarInfo(str(n)); member.size = 20_000
            out.addfile(member, io.BytesIO(rng.integers(0, 9, 20_000, np.uint8).tobytes()))
"""
TABLE = "import datasets; table = datasets.Dataset.from_dict({'x': rng.random((2000, 2000))})"
# The library, the set-up, how a sample is read, and words of the cure.
CASES = {
    "hdf5, reopened": (
        "h5py",
        "import h5py; h5py.File('a.h5', 'w').create_dataset('x', data=np.ones((200, 9))).file.close()",
        "file = h5py.File('a.h5')\ncount = len(file)\nfile.close()\nreturn i + count",
        "Open it once",
    ),
    "hdf5, read whole": (
        "h5py",
        "import h5py; rows = h5py.File('a.h5', 'w').create_dataset('x', data=np.ones((200, 9000)))",
        "return rows[:][i].copy()",
        "Index the file's array itself",
    ),
    "zarr": (
        "zarr",
        "import zarr; rows = zarr.open_array('a', mode='w', shape=(200, 9000), chunks=(100, 9000), "
        "dtype='f4')"
        "; rows[:] = rng.random((200, 9000))",
        "return rows[i]",
        "chunks=(1, 9000)",
    ),
    "npz": (
        "numpy",
        "np.savez('a', x=rng.random((200, 2000))); file = np.load('a.npz')",
        "return file['x'][i].copy()",
        "keeping the file open gains nothing",
    ),
    "parquet": (
        "pyarrow",
        "import pyarrow as pa, pyarrow.parquet as pq"
        "; pq.write_table(pa.table({'x': rng.random(400_000)}), 'a.parquet', row_group_size=100_000)"
        "; file = pq.ParquetFile('a.parquet')",
        "return file.read_row_group(i % 4)['x'][i].as_py()",
        "row group",
    ),
    "lmdb": (
        "lmdb",
        "import lmdb; env = lmdb.open('a', map_size=2**26)\nwith env.begin(write=True) as txn:"
        "\n    for n in range(200): txn.put(b'%d' % n, b'%d' % n)\nenv.close()",
        "env = lmdb.open('a', readonly=True)\nwith env.begin() as txn: value = txn.get(b'%d' % i)"
        "\nenv.close()\nreturn int(value)",
        "Open it once",
    ),
    "lmdb, walked": (
        "lmdb",
        "import lmdb; env = lmdb.open('a', map_size=2**26)\nwith env.begin(write=True) as txn:"
        "\n    for n in range(9000): txn.put(b'%d' % n, b'%d' % n)\ntxn = env.begin()",
        "return list(txn.cursor())[i][1]",
        "The keys are walked",
    ),
    "sqlite": (
        "sqlite3",
        "import sqlite3; cursor = sqlite3.connect(':memory:').cursor(); cursor.execute('create table t (x)')"
        "; cursor.executemany('insert into t values (?)', zip(range(50_000)))",
        "return cursor.execute('select x from t limit 1 offset ?', (i * 200,)).fetchone()",
        "by its rowid",
    ),
    "a few drawn from many": (
        "numpy",
        "",
        "return np.random.choice(200_000, 4, replace=False)",
        "random.sample(range",
    ),
    "zip": (
        "zipfile",
        "import zipfile\nwith zipfile.ZipFile('a.zip', 'w') as out:\n    for n in range(900): "
        "out.writestr(str(n), 'x')",
        "return zipfile.ZipFile('a.zip').read(str(i))",
        "Open it once",
    ),
    "tar": ("tarfile", TAR.format(""), "return tarfile.open('a.tar').extractfile(str(i)).read()", "no index"),
    "tar.gz": (
        "tarfile",
        TAR.format("gz") + "    file = tarfile.open('a.tar'); members = file.getmembers()",
        "return file.extractfile(members[199 - i]).read()",
        "no random access",
    ),
    "jpeg": (
        "PIL",
        "from PIL import Image\nfor n in range(4): Image.effect_noise((900, 900), 9).save(f'{n}.jpg')",
        "return np.array(Image.open(f'{i % 4}.jpg').crop((0, 0, 32, 32)).convert('RGB')).sum() * np.ones(9)",
        "Far more of each image",
    ),
    "video": (
        "av",
        VIDEO,
        "with av.open('a.mp4') as file: frames = [one.to_ndarray(format='rgb24') for one in file.decode()]"
        "\nreturn frames[i % 60]",
        "Decode only the clip",
    ),
    "audio": (
        "soundfile",
        "import soundfile\nfor n in range(4): soundfile.write(f'{n}.flac', rng.random(400_000), 16_000)",
        "return soundfile.read(f'{i % 4}.flac')[0][i : i + 8000].copy()",
        "read only that piece",
    ),
    "tokenizer": (
        "tokenizers",
        "import tokenizers; words = tokenizers.BertWordPieceTokenizer({'[UNK]': 0, '[SEP]': 1, '[CLS]': 2})",
        "return len(words.encode(f'word {i} ' * 400))",
        "Tokenise once",
    ),
    "http": (
        "requests",
        SERVER,
        "return requests.get(f'http://127.0.0.1:{server.server_port}/{i}').text",
        "new connection",
    ),
    "datasets, as Python lists": (
        "datasets",
        TABLE,
        "return table[i]['x'][0]",
        "with_format('numpy', dtype=None)",
    ),
    "the same filter each time": (
        "numpy",
        "",
        "window = np.linalg.inv(np.eye(200) + 1)\nreturn window[i] * rng.random()",
        "same result for all",
    ),
    "a rare branch may draw": (
        "numpy",
        "",
        "x = np.full(4000, index + 0.5)\nif index == 99_999: x = augment(x)\n"
        "y = np.polyval(x[:500], x / 1e6)\nreturn y",
        "No known cure",
    ),
    "a rare branch that cannot draw": (
        "numpy",
        "",
        "x = np.full(4000, index + 0.5)\nif index == 99_999: x = x.clip(0, 1)\n"
        "y = np.polyval(x[:500], x / 1e6)\nreturn y",
        "Convert the data once",
    ),
    "a draw is not the same each time": (
        "numpy",
        "import threadpoolctl; threadpoolctl.threadpool_limits(1)",
        "window = np.linalg.inv(np.random.rand(200, 200))\nreturn window",
        "No known cure",
    ),
}


def profile(project, set_up, read="return i", loader="DataLoader(Data(), 4)"):
    fields = {"set_up": textwrap.dedent(set_up), "read": textwrap.indent(read, " " * 8), "loader": loader}
    project.write(SCRIPT.format(**fields))
    causes = ("discarded-work", "slow-sample-code", "io-wait")
    return next(one for one in Lab(project).result.findings if one.id in causes and one.severity != "note")


@pytest.mark.parametrize("case", CASES)
def test_the_cure_follows_from_the_evidence(project, case):
    library, set_up, read, cure = CASES[case]
    pytest.importorskip(library)
    assert cure in profile(project, set_up, read).fix


@pytest.mark.parametrize(
    ("made_by", "cure"),
    [
        ("shard(2, 0, contiguous=False).with_format('numpy')", "flatten_indices"),
        ("to_iterable_dataset()", "one example at a time"),
    ],
)
def test_time_inside_a_library_is_laid_at_the_line_that_set_it_up(project, made_by, cure):
    pytest.importorskip("datasets")
    set_up = f"""
        import datasets
        other = datasets.Dataset.from_dict({{"x": [1, 2]}}).{made_by}
        table = datasets.Dataset.from_dict({{name: np.arange(200_000) for name in "abcd"}})
        part = table.{made_by}
    """
    order = (
        "sampler=[slice(n, n + 250) for n in range(0, 10**5, 250)], batch_size=None"
        if "shard" in made_by
        else "64"
    )
    found = profile(project, set_up, loader=f"DataLoader(part, {order})")
    assert cure in found.fix and found.location.source == f"part = table.{made_by}"
