"""What events say of samples and batches. Sizes are bytes."""

from __future__ import annotations

from typing import Literal, TypedDict

NAMELESS_FILE = "a temporary file"  # in place of the name of one that has none
# What an array's values turned out to be, where a narrower form would hold them.
Holds = Literal["pixels", "small integers", "flags", "one-hot", "doubles", "view"]


class Width(TypedDict):
    path: str
    dtype: str
    holds: Holds
    size: int
    needed: int


class Padding(TypedDict):
    path: str
    cells: int
    width: int  # of the padded axis
    lengths: list[int]  # without the padding, of the rows that were read
    is_exact: bool  # or only every so many positions were read


class Form(TypedDict):
    """One part of a sample, without its values."""

    path: str
    type: str
    dtype: str
    shape: list[int] | None


class SampleForm(TypedDict):
    index: int | None  # None in a stream
    name: str  # what the dataset lists at that index, such as a file
    parts: list[Form]
