"""Tables: Hugging Face datasets, Parquet and pandas."""

import ast

from loaderdoctor.probe.protocol.syntax import last_name
from loaderdoctor.stores.evidence import Evidence
from loaderdoctor.stores.store import KEPT, SAME, Advice, Store

_REORDERING = ("shard", "shuffle", "select", "filter", "train_test_split", "sort")
_TESTS = {"eq", "isin", "between", "contains", "startswith", "endswith", "match", "notna"}
_LOOKUPS = r"^pandas\..*\.(__getitem__|__getattr__|get|iterrows|itertuples|to_\w+|tolist|values|drop|astype)$"
_AS_ARRAYS = ".with_format('numpy', dtype=None)"  # without the dtype, float64 is cut to float32
_STORED_TYPES = "The numbers stay the same, but come as arrays of the types in which they are stored."
_OPENING = r"^datasets.*\.load_(dataset|from_disk)"
_FORMATTING = ("with_format", "set_format")
_LOADING = ("load_dataset", "load_from_disk", "from_dict", "from_generator", "to_iterable_dataset")


def _hugging_face(seen: Evidence) -> Advice | None:
    tables = seen.facts("datasets.Dataset")
    if seen.constant or seen.reopens(_OPENING):
        return None
    if seen.waste:
        return Advice(
            "Every column of each row that you ask for is decoded and transformed. Make a view with "
            "select_columns() once, and ask that for only the rows that you need.",
            SAME,
            at=seen.called_at,
        )
    is_formatted, is_mapped = (any(fact in one for one in tables) for fact in ("_format_type", "_indices"))
    # The mapping also cuts a slice into single rows, which are then dear to join.
    joins_rows = (
        is_formatted and seen.spends(r"formatting\.extract_batch") and not seen.spends("__getitems__")
    )
    if seen.spends("_with_indices_mapping") or (is_mapped and joins_rows):
        return Advice(
            "The dataset has an indices mapping, so its rows are looked up one at a time. Replace it once, "
            "before the loop, with its .flatten_indices(), which writes a copy.",
            f"{SAME} Shards with contiguous=True need no copy, but each then holds other rows.",
            _REORDERING,
        )
    if seen.spends(r"datasets\.formatting\.\w+_formatter\..*tensorize"):
        return Advice(
            "Nested lists are turned into tensors piece by piece. Give the column a fixed shape, with the "
            "Array2D or Array3D feature, or use .with_format('numpy') and convert whole batches.",
            "The values stay the same, if you keep the column's type and any dtype that you give now.",
            _FORMATTING,
        )
    if seen.spends(r"formatting\.extract_(row|batch|column)") and tables and not is_formatted:
        return Advice(
            f"Each value is built as a Python object. Select only the columns that you use, and call "
            f"{_AS_ARRAYS}.",
            _STORED_TYPES,
            (*_FORMATTING, *_LOADING),
        )
    if seen.spends(r"^datasets\.iterable_dataset"):
        return Advice(
            "The stream is read one example at a time. Map with batched=True, and read it with "
            ".with_format('numpy') and .batch(). If it fits on the disk, do not stream it.",
            "That format turns float64 into float32, and small integers into int64.",
            ("map", *_LOADING),
        )
    if seen.spends("decode_example"):
        return None
    if seen.spends(r"^datasets\.arrow_dataset\.__getitems__"):
        return Advice(
            "Each batch is gathered row by row, taken apart and stacked again. Ask for whole batches: give "
            "the loader batch_size=None and sampler=BatchSampler(sampler, size, drop_last), with the sampler "
            "that it has now. Or convert the columns to tensors once.",
            "The batches stay the same, if the format is 'torch' and there is no collate_fn or transform.",
        )
    if seen.spends(r"^datasets\.(arrow_dataset|formatting)"):
        return Advice(
            "Each lookup in a Hugging Face dataset has a large fixed cost. Take each row once, or a whole "
            "batch with dataset[indices].",
            SAME,
        )
    return None


def _pandas(seen: Evidence) -> Advice | None:
    if seen.constant or seen.spends(r"^pandas\.io\."):
        return None
    tests = [
        type(one.ops[0]).__name__.lower() if isinstance(one, ast.Compare) else last_name(one.func)
        for one in seen.code.row_tests()
        if isinstance(one, ast.Compare) or last_name(one.func) in _TESTS
    ]
    if tests or seen.spends(r"^pandas\..*\.query$"):
        how = (
            "rows = table.groupby(column).indices"
            if tests == ["eq"]
            else "a dict of the rows that pass each test"
        )
        return Advice(
            f"The whole table is searched for each sample. Group it once, in __init__, with {how}, and take "
            "a sample's rows with table.iloc[rows.get(key, [])].",
            KEPT,
        )
    if not seen.spends(_LOOKUPS):
        return None
    return Advice(
        "pandas is slow row by row. In __init__, call .to_numpy() on each column of numbers, and index "
        "those. For text, index column.array, which makes no copy.",
        "Each column then keeps its own type, where a row turns integers beside floats into floats. "
        "Take the arrays anew wherever the script changes the table.",
    )


STORES = [
    Store(
        "Hugging Face dataset",
        r"^datasets\.",
        advise=_hugging_face,
        opening=_OPENING,
        calls_back=True,
        facts={"datasets.Dataset": ["_format_type", "_indices", "num_rows"]},
        set_up_by=(*_FORMATTING, *_REORDERING, "map", *_LOADING),
    ),
    Store(
        "Parquet file",
        r"^pyarrow\.(parquet|_parquet|_?dataset)|read_parquet",
        opening=r"ParquetFile\.__init__",
        read_less=Advice(
            "Parquet is read a whole row group at a time. Load the columns once, in __init__. If they do "
            "not fit, share the row groups out among the workers of an IterableDataset.",
            "The values stay the same, but a stream can shuffle only within the groups that it holds.",
        ),
    ),
    Store(
        "CSV file",
        r"^pandas\.io\.(parsers|json|excel)|^_?csv\.",
        read_less=Advice(
            "The text is parsed again for each sample. Read it once, in __init__, and keep the table.", KEPT
        ),
        otherwise=Advice(
            "Parsing text is slow. Convert the files once, to .npy or Parquet, and load those.", KEPT
        ),
    ),
    Store("pandas table", r"^pandas\.", advise=_pandas),
]
