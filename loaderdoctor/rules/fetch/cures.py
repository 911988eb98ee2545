"""The usual cures for slow sample code, chosen by what the hot line calls."""

import ast
import math
import re

from loaderdoctor.record.inside import HotLine, Inside, TransformStep
from loaderdoctor.record.units import shape

_DECODING = re.compile(r"PIL\.|imread|imdecode|decode_(image|jpeg|png)|read_image|Image\.open|\.convert\(")
_OPENING = re.compile(
    r"h5py\.(__init__|make_fid)|h5py\.File\(|zipfile\.(__init__|_RealGetContents)|tarfile\.|\b(lmdb|zarr)\.open"
    r"|(np|numpy|torch|json|pickle)\.load\b|read_(csv|parquet|table|json|pickle)|\bopen\(|readlines\(|\.connect\("
)
_SEEKING = re.compile(r"CAP_PROP_POS_(FRAMES|MSEC)")
_SHRINKS = 4  # times fewer pixels
GENERAL = "Do this work once, ahead of training, and store the result. Or do it for a whole batch at a time."


def cure(inside: Inside, line: HotLine | None, step: TransformStep | None) -> str:
    source = line.location.source if line and line.location else ""
    clues = f"{line.library} {line.innermost} {source}" if line else ""
    shrinking = _shrinking(inside)
    if shrinking and (step is shrinking or (step is None and _DECODING.search(clues))):
        return (
            f"Images of {shape(shrinking.takes)} are decoded only to become {shape(shrinking.gives)}. Store "
            "them "
            "smaller, or decode JPEG at a lower scale with Image.draft. Either changes the pixels, and so "
            "the results."
        )
    if step is not None:
        return (
            f"Run {step.name} on whole batches on the GPU, or after the step that makes the input smaller. "
            "A new order changes the results."
        )
    if _SEEKING.search(clues):
        return (
            "Each seek decodes again from the last key frame. Seek once for a clip, and read on from there, "
            "dropping the frames between."
        )
    if _DECODING.search(clues):
        return "Store the images at the size that you train on, or decoded. A new size changes the results."
    if _OPENING.search(clues):
        return (
            "A file is opened or read whole for each sample. Open it once in each "
            "worker, on first use, and keep it."
        )
    if "pandas." in clues and _searches_a_table(source):
        return (
            "The whole table is searched for each sample. Group it once, in __init__, with "
            "rows = table.groupby(column).indices, and take a sample's rows with table.iloc[rows[key]]."
        )
    if "pandas." in clues:
        return (
            "pandas is slow row by row. Call .to_numpy() on the columns once, in "
            "__init__, and index that array."
        )
    if re.search(r"tokeni[sz]|transformers\.|sentencepiece|tiktoken", clues, re.IGNORECASE):
        return (
            "Tokenise once, ahead of training (dataset.map(..., batched=True)), or "
            "a batch at a time in collate_fn."
        )
    if store := next((store for store in inside.stores if store.chunks[0] > 1), None):
        chunks = (1, *store.chunks[1:])
        return (
            f"{store.name} is stored in HDF5 chunks of {store.chunks[0]} rows, so each sample unpacks that "
            "many. "
            f"Write it again with one row a chunk: chunks={chunks}."
        )
    if "h5py." in clues:
        return "Store the array with one sample to a chunk, or read it into memory once."
    return GENERAL


def _searches_a_table(source: str) -> bool:
    """Whether the line picks rows by their value, as `table[table.key == key]` does."""
    try:
        nodes = list(ast.walk(ast.parse(source.strip())))
    except SyntaxError:  # one line of a longer statement
        return False
    in_an_index = [
        inner for node in nodes if isinstance(node, ast.Subscript) for inner in ast.walk(node.slice)
    ]
    compares = any(isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq) for node in in_an_index)
    methods = {node.attr for node in in_an_index if isinstance(node, ast.Attribute)}
    return compares or bool(methods & {"eq", "isin"}) or bool(re.search(r"\.query\(.*==", source))


def _shrinking(inside: Inside) -> TransformStep | None:
    def pixels(sizes: list[int] | None) -> int:
        return math.prod(sorted(sizes)[-2:]) if sizes and len(sizes) > 1 else 0

    steps = (step for step in inside.transforms if pixels(step.takes) >= _SHRINKS * pixels(step.gives) > 0)
    return next(steps, None)
