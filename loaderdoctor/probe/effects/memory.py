"""Tells which arrays, tensors and tables are views of the same numbers."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from ..values.kinds import is_array, is_table, is_tensor
from . import live

_MOST_WORK = 10_000  # that NumPy may spend on two arrays whose strides interleave


class Span(NamedTuple):
    start: int
    end: int
    array: Any

    def overlaps(self, other: Span) -> bool:
        if not (self.start < other.end and other.start < self.end):
            return False
        try:
            arrays = [one.detach().numpy() if is_tensor(one) else one for one in (self.array, other.array)]
            return bool(sys.modules["numpy"].shares_memory(*arrays, _MOST_WORK))
        except (RuntimeError, TypeError, KeyError):  # It is too hard to tell, or NumPy cannot see it.
            return True


def spans_of(value: Any, column: object = None) -> list[Span]:
    """Returns where an array's numbers lie, or those of a table or of one column."""
    if is_table(value):
        parts = [value[column]] if live.has_column(value, column) else value._mgr.blocks
        return [span for one in parts for span in spans_of(one.values)]
    if is_tensor(value):
        has_memory = value.layout == sys.modules["torch"].strided and not value.is_nested
        if (
            not has_memory
            or type(value).__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__
        ):
            return []
        start, size = value.data_ptr(), value.element_size()
        steps = [stride * size for stride in value.stride()]
    elif is_array(value):
        start, size, steps = value.__array_interface__["data"][0], value.itemsize, value.strides
    else:
        return []
    reaches = [step * (length - 1) for step, length in zip(steps, value.shape)]
    low, high = sum(min(0, one) for one in reaches), sum(max(0, one) for one in reaches)
    return [Span(start + low, start + high + size, value)] if start and all(value.shape) else []
