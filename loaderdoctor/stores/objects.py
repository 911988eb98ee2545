"""Data that is in memory already, and dear to get at all the same."""

import ast

from loaderdoctor.probe.protocol.syntax import last_name
from loaderdoctor.record.units import size
from loaderdoctor.stores.evidence import Evidence
from loaderdoctor.stores.line_code import argument
from loaderdoctor.stores.store import KEPT, OTHER_DRAWS, SAME, Advice, Store

_COPIES = r"\.(copy|clone|astype)$|^(np|numpy)\.array$|^torch\.tensor$"
_LARGE_BYTES = 2_000_000
_BY_THE_FFT = Advice(
    "conv1d works point by point, so for a kernel of hundreds of taps the FFT is quicker. With one channel, "
    "and no stride or dilation, pad x first, and take "
    "torch.fft.irfft(torch.fft.rfft(x) * torch.fft.rfft(kernel, n).conj(), n)[..., : n - taps + 1], "
    "where n is x's padded length.",
    "The values stay the same, to rounding. One NaN can spread to all of them.",
)
_BY_SUMS = Advice(
    "Each draw goes through all the weights. Keep sums = np.cumsum(weights, dtype=float), made anew whenever "
    "they change, and draw with sums.searchsorted(np.random.rand(count) * sums[-1], 'right').",
    OTHER_DRAWS,
)
_A_FEW_OF_ALL = Advice(
    "All the indices are shuffled to draw a few. random.sample(range(length), count) does not do that.",
    f"{OTHER_DRAWS} Drawing with replacement is quick too, but can repeat an index in a batch.",
)


def _from_lists(seen: Evidence) -> Advice | None:
    is_unknown = not (seen.line or seen.operands)
    is_a_list = seen.names(r"^builtins\.(list|tuple)$") or seen.code.builds_a_list
    if seen.constant or seen.waste or not (is_a_list or is_unknown):
        return None
    return Advice(
        "Lists are converted number by number, even a list of arrays. Keep the data in arrays, join them "
        "with np.stack, and wrap that with torch.from_numpy.",
        "The values stay the same if you keep the dtype: torch.tensor makes float32 of Python's floats.",
    )


def _copied_whole(seen: Evidence) -> Advice | None:
    largest = seen.handled if seen.waste else max(seen.operands.values(), default=0)
    copies = seen.code.calls("copy", "clone", "astype", "array", "tensor")
    if largest < _LARGE_BYTES or all(map(_copies_a_part, copies)):
        return None
    return Advice(
        f"The line copies from an array of {size(largest)}. Drop the copy: index first, and copy only "
        "that part.",
        SAME,
    )


def _copies_a_part(call: ast.Call) -> bool:
    is_a_function = last_name(call.func) in ("array", "tensor") or not isinstance(call.func, ast.Attribute)
    copied = call.args[:1] if is_a_function else [getattr(call.func, "value", None)]
    return any(isinstance(one, ast.Subscript) and not isinstance(one.slice, ast.Slice) for one in copied)


def _drawn_from_all(seen: Evidence) -> Advice | None:
    """Sums draw with replacement, so weighted draws without it get no advice."""
    for call in seen.code.calls("multinomial"):
        first = int(last_name(getattr(call.func, "value", call.func)) in ("torch", "multinomial"))
        count, replaces = (
            argument(call, first, "num_samples", None),
            argument(call, first + 1, "replacement", False),
        )
        if seen.uses(r"^torch\..*multinomial$") and (count == 1 or replaces is True):
            return _BY_SUMS
    for call in seen.code.calls("choice"):
        replaces = argument(call, 1, "size", None) in (None, 1) or argument(call, 2, "replace", True)
        if argument(call, 3, "p", None) is not None:
            return _BY_SUMS if replaces is True else None
        if replaces is not True and not seen.uses(r"numpy\.random\..*Generator"):
            return _A_FEW_OF_ALL
        if seen.uses(r"^numpy\.random\.") and seen.names(r"^builtins\.(list|range)$"):
            return Advice(
                "NumPy turns the whole list into an array for each draw. Draw positions, by giving choice "
                "the list's length, and index the list.",
                SAME,
            )
    shuffles = seen.code.calls("randperm", "permutation")
    is_cut = any(one.value in shuffles and isinstance(one.slice, ast.Slice) for one in seen.code.subscripts())
    return _A_FEW_OF_ALL if is_cut else None


def _indexed_deque(seen: Evidence) -> Advice | None:
    is_indexed = any(isinstance(one.slice, ast.Name) for one in seen.code.subscripts())
    if not (is_indexed or seen.code.calls("sample", "choice", "choices")):
        return None
    return Advice(
        "A deque is walked to reach its middle. Keep the entries in a list, used as a ring.",
        "The values stay the same, if you count positions from the oldest entry.",
    )


def _searched(seen: Evidence) -> Advice | None:
    is_an_array = seen.names(r"\.(ndarray|Tensor)$")
    is_the_datasets = any(  # and not this sample's own
        isinstance(test, ast.Compare)
        and isinstance(test.ops[0], ast.Eq)
        and ast.unparse(test.left).startswith("self.")
        for test in seen.code.row_tests()
    )
    if seen.constant or seen.turns > 2 or not (is_an_array and is_the_datasets):
        return None
    return Advice(
        "A whole array is searched for each sample. Build a dict from each key to its rows once, and "
        "look that up.",
        KEPT,
    )


def _convolution(seen: Evidence) -> Advice | None:
    """NumPy's and SciPy's functions differ in their default mode, and in where `same` puts the middle."""
    for call in seen.code.calls("convolve", "correlate", "convolve2d", "correlate2d"):
        name = last_name(call.func)
        mode = argument(call, 2, "mode", "valid" if name == "correlate" else "full")
        pads_with_zeros = (argument(call, 3, "boundary", "fill"), argument(call, 4, "fillvalue", 0)) == (
            "fill",
            0,
        )
        picks_its_method = ast.unparse(call.func).endswith(("signal.convolve", "signal.correlate"))
        if mode in ("full", "valid", "same") and pads_with_zeros and not picks_its_method:
            same = ", if the second array is the smaller and its sides are odd" if mode == "same" else ""
            return Advice(
                f"That works point by point. scipy.signal.{name.removesuffix('2d')}(a, b, mode={mode!r}) "
                "uses the FFT where that is quicker.",
                f"Floats stay the same, to rounding{same}. One NaN can spread to all of them.",
            )
    return None


def _geometric(seen: Evidence) -> Advice | None:
    if seen.spends(r"^torch_geometric\.transforms\.") and seen.never_varies:
        return Advice(
            "The transform is the same in each epoch. Move it to the end of pre_transform, so that it runs "
            "once, and give force_reload=True once: a dataset that is processed already ignores it.",
            "The values stay the same, if the dataset's process() applies pre_transform.",
        )
    if seen.spends(r"^torch_geometric\.data\.(batch|collate)\."):
        return Advice(
            "Joining graphs costs time for each attribute of each graph. Drop the attributes that the loop "
            "does not use, with the loader's exclude_keys.",
            SAME,
        )
    return None


STORES = [
    Store(
        "folder",
        r"^posix\.(listdir|scandir)$|^glob\.|^os\.(_?walk)|^pathlib.*\.(r?glob|iterdir)",
        typed_as=r"(listdir|\b[ir]?glob)$",
        advise=lambda _: Advice(
            "A folder is listed again and again. List it once, in __init__, and keep the names.", KEPT
        ),
        must_be_called_directly=True,
    ),
    Store(
        "deep copy",
        r"^copy\.deepcopy$",
        advise=lambda _: Advice(
            "deepcopy visits every object. Copy only the sample's own arrays, with .copy() or .clone().",
            "The values stay the same, if you copy every part that is changed afterwards.",
        ),
        must_be_called_directly=True,
    ),
    Store("graph dataset", r"^torch_geometric\.", advise=_geometric, set_up_by=("Compose",)),
    Store(
        "list of numbers",
        r"^(torch\.(as_)?tensor|numpy\.(as)?array|torch\.\w*Tensor)$",
        typed_as=r"^torch\.(as_tensor|tensor|\w*Tensor)$",
        advise=_from_lists,
    ),
    Store("searched array", r"\.(ndarray|Tensor)$|\.(where|nonzero)$", advise=_searched),
    Store("array", r"\.(ndarray|Tensor)\.(copy|clone|astype)$", typed_as=_COPIES, advise=_copied_whole),
    Store(
        "random choice",
        r"^numpy\.random\..*(choice|permutation|Generator|RandomState)$|^torch\..*(randperm|multinomial)$",
        typed_as=r"\.(choice|randperm|permutation|multinomial)$",
        advise=_drawn_from_all,
    ),
    Store(
        "convolution",
        r"^numpy\.(.*\.)?(convolve|correlate)$|^scipy\.signal\..*\b(convolve|correlate)2d$",
        advise=_convolution,
        must_be_called_directly=True,
    ),
    Store(
        "conv1d", r"^torch\.(nn\.functional\.)?conv1d$", otherwise=_BY_THE_FFT, must_be_called_directly=True
    ),
    Store("deque", r"^collections\.deque$", advise=_indexed_deque),
    Store(
        "list",
        r"^builtins\.list\.index$",
        advise=lambda _: Advice(
            "A list is searched from its start. Build a dict from each value to its first position once, "
            "and use that.",
            KEPT,
        ),
    ),
]
