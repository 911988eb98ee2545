"""Rewrites of the dataset's code. A new cure is one file, one line here and one fixture."""

from loaderdoctor.cures import cache_prefix, hoist, keep_open, pack_list, row_arrays, whole_batches
from loaderdoctor.cures.cure import Cure

# They are tried in this order: those that keep least, and need no helper, come first.
CURES: list[Cure] = [
    whole_batches.CURE,
    hoist.CURE,
    keep_open.CURE,
    row_arrays.CURE,
    pack_list.CURE,
    cache_prefix.CURE,
]
