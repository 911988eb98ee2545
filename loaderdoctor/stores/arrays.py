"""Stores of arrays."""

import math
from typing import Any

from loaderdoctor.record.units import shape, size
from loaderdoctor.stores.evidence import Evidence
from loaderdoctor.stores.store import KEPT, SAME, Advice, Store

# Smaller chunks cost more to index and pack than they save. Zarr keeps each in a file of its own.
_SMALLEST_CHUNK = {"h5py.Dataset": 1024, "zarr.Array": 32_768}
_WORTH_A_REWRITE = 4  # times fewer rows to a chunk


def _too_large_chunks(seen: Evidence, kind: str) -> Advice | None:
    """Its chunks hold many rows, or a row is spread over many chunks."""
    arrays = [facts for facts in seen.facts(kind) if facts.get("chunks") and facts.get("shape")]
    if not arrays or seen.traced is None:
        return None
    array = max(arrays, key=lambda facts: facts["chunks"][0] * _row_bytes(facts))
    chunks, whole, row = array["chunks"], array["shape"], _row_bytes(array)
    rows = math.ceil(_SMALLEST_CHUNK[kind] / row)
    if (
        chunks[0] < (_WORTH_A_REWRITE * rows if rows > 1 else 2)
        or chunks[0] * row < 2 * seen.traced.delivered
    ):
        return None
    return Advice(
        f"The array of {shape(whole)} is stored in chunks of {shape(chunks)}, and a read unpacks each chunk "
        f"that it touches: {size(chunks[0] * row)} for one row. Read its {size(whole[0] * row)} into memory "
        f"once. Or write it again with chunks={(rows, *whole[1:])}, if a sample is a row.",
        KEPT,
    )


def _row_bytes(facts: dict[str, Any]) -> int:
    return max(1, math.prod(facts["shape"][1:]) * int(facts.get("dtype.itemsize", 4)))


def _hdf5(seen: Evidence) -> Advice | None:
    if seen.spends(r"h5py.*(files\.|File\.)") or (
        seen.waste and seen.line and seen.line.made >= seen.handled
    ):
        return None
    if seen.spends(r"h5py\._hl\.(group\.|selections\.select)") and not seen.spends(r"h5py.*[dD]ataset"):
        return Advice(
            "Most of the time goes into finding the array in the file. Look it up once and keep it, and "
            "store the samples as rows of one array.",
            SAME,
        )
    packed = next((one["compression"] for one in seen.facts("h5py.Dataset") if one.get("compression")), None)
    unpacked = f"Each read unpacks {packed}. Write the array again without compression, or load it once."
    return _too_large_chunks(seen, "h5py.Dataset") or (Advice(unpacked, KEPT) if packed else None)


def _npz(seen: Evidence) -> Advice | None:
    call = seen.call(r"NpzFile\.__getitem__")
    if not seen.spends(r"NpzFile\.__getitem__|_npyio_impl\.__getitem__|npyio\.__getitem__"):
        return None
    if not seen.waste and not (call and call.is_constant):
        return Advice(
            "Each sample unpacks its .npz file. Store the arrays as plain .npy files, or all in one array.",
            KEPT,
        )
    return Advice(
        "Each [name] on an .npz file reads and unpacks that whole array again, so keeping the file open "
        "gains nothing. Load the array once, in __init__. If it is too large, store it as .npy and open "
        "that with mmap_mode='r'.",
        KEPT,
    )


def _sparse(seen: Evidence) -> Advice | None:
    if seen.waste or seen.constant:
        return None
    forms = {one["format"] for one in seen.facts("scipy._spbase")} - {"csr"}
    if forms:
        return Advice(
            f"Rows are dear to take from a {min(forms).upper()} matrix. Call .tocsr() once, in __init__.",
            KEPT,
        )
    return Advice(
        "SciPy is slow row by row. Take a whole batch's rows with one index, and make them dense "
        "together. Or slice its .indices and .data by .indptr.",
        SAME,
    )


STORES = [
    Store(
        "HDF5 file",
        r"^h5py",
        typed_as=r"^h5py\.",
        advise=_hdf5,
        opening=r"h5py.*(files\.(__init__|close)|File\.(__init__|__exit__|close))",
        read_less=Advice(
            "Index the file's array itself, as array[index]. A [:], [()] or np.array() reads all of it.", SAME
        ),
        otherwise=Advice(
            "HDF5 is slow in small reads. Load the array once, in __init__, or store it as .npy and open "
            "that with mmap_mode='r'.",
            KEPT,
        ),
        facts={"h5py.Dataset": ["name", "shape", "chunks", "compression", "dtype.itemsize"]},
    ),
    Store(
        "Zarr array",
        r"^zarr",
        is_waited_for=True,  # it reads in a thread of its own
        advise=lambda seen: None if seen.spends(r"zarr.*\.open") else _too_large_chunks(seen, "zarr.Array"),
        opening=r"zarr.*\.open",
        read_less=Advice("Index the Zarr array itself, as array[index]. A [:] reads all of it.", SAME),
        otherwise=Advice(
            "Each Zarr read has a large fixed cost. Read a batch with array.oindex[indices], or load the "
            "array once.",
            KEPT,
        ),
        facts={"zarr.Array": ["shape", "chunks", "dtype.itemsize"]},
    ),
    Store(
        "NumPy text file",
        r"^numpy.*\.(loadtxt|genfromtxt)",
        otherwise=Advice("Parsing text is slow. Convert the files to .npy once, and load those.", KEPT),
        read_less=Advice(
            "Parse the file once, in __init__, or convert it to .npy and open that with mmap_mode='r'.", KEPT
        ),
    ),
    Store(
        "NumPy file",
        r"^numpy.*(npyio|NpzFile|\.load$|\.fromfile|memmap)",
        typed_as=r"^(np|numpy)\.load$",
        advise=_npz,
        opening=r"memmap\.__new__|open_memmap",
        read_less=Advice(
            "Open the array with np.load(path, mmap_mode='r'), which reads only the rows that you index, "
            "and copy those. It must be an .npy file of numbers.",
            SAME,
        ),
    ),
    Store(
        "torch file",
        r"^torch\.(serialization\.)?_?load",
        read_less=Advice(
            "The file holds far more than the sample. Saving a slice saves the whole tensor behind it, so "
            "save slice.clone(). If it is meant to hold many samples, load it once, or with mmap=True "
            "(from torch 2.1).",
            KEPT,
        ),
        otherwise=Advice(
            "Each torch.load has a large fixed cost. Keep many samples in one file, and load that once.", KEPT
        ),
    ),
    Store(
        "sparse matrix",
        r"^scipy\.sparse",
        advise=_sparse,
        read_less=Advice(
            "Take the rows first, and make only those dense: matrix[index].toarray(), on a CSR matrix.", SAME
        ),
        facts={"scipy._spbase": ["format"]},
    ),
]
