"""Rewrites of the dataset's code. A new cure is one file, one line here and one fixture."""

from loaderdoctor.cures import (
    batch_transforms,
    cache_prefix,
    drop_fields,
    fetch_ahead,
    hoist,
    index_table,
    keep_open,
    pack_list,
    row_arrays,
    whole_batches,
)
from loaderdoctor.cures.cure import Cure

# They are tried in this order: those that keep least, and need no helper, come first.
CURES: list[Cure] = [
    whole_batches.CURE,
    drop_fields.CURE,
    hoist.CURE,
    keep_open.CURE,
    index_table.CURE,
    row_arrays.CURE,
    pack_list.CURE,
    fetch_ahead.CURE,
    batch_transforms.CURE,
    cache_prefix.CURE,
]
# These can leave the dataset's code as it is, and so suit any loader of the script.
AT_THE_LOADERS_CALL: list[Cure] = [batch_transforms.CURE, cache_prefix.CURE]
