"""What library calls are known to do to the values and files that they are given.

A method that is not known to only read counts as a change. So does a function of an unknown package.
"""

from __future__ import annotations

import re
from collections.abc import Collection


def any_of(text: str) -> re.Pattern[str]:
    """Returns one pattern for all the patterns that the text lists."""
    return re.compile("|".join(text.split()))


OUTPUTS = ("out", "dst", "output_array", "namespace")
_IN_PLACE = {"inplace", "overwrite_x", "overwrite_a"}
STORES = any_of("append appendleft extend extendleft insert add update setdefault put put_nowait push")
_CHANGES_ITS_OBJECT = any_of(
    rf"""{STORES.pattern} pop popleft popitem remove discard clear sort reverse move_to_end
    \w+_update fill partition itemset setfield byteswap paste thumbnail put(pixel|alpha|data|palette)
    (set|enable|add)_?\w+ fit fit_transform partial_fit [a-z]\w*[a-z0-9]_ __(set|del)(item|attr)__
    __i(add|sub|mul|or)__"""
)
_CHANGES_ITS_FIRST_ARGUMENT = any_of(
    r"""shuffle copyto put putmask put_along_axis place fill_diagonal at heapify heappush heappop
    heappushpop heapreplace insort\w* setitem delitem iadd imul isub itruediv iconcat unsafe_merge resolve
    broadcast all_reduce rectangle circle line ellipse polylines putText fill(Convex)?Poly drawContours
    [a-z]\w*[a-z0-9]_"""
)
# A library's own set_epoch is among these, since the rehearsal's second round sees it at work.
ONLY_READS = any_of(
    r"""(get|is|has|to|as|num|save|log|print|show|plot|dump|find|search|count|read|convert|check|format)(_\w+)?
    (batch_)?(encode|decode)\w* tokenize predict\w* (inverse_)?transform pretty\w*
    (to|get|is|read|find)[a-z]+ __(len|iter|next|getitems?|contains|call|repr|str|enter|exit)__ forward keys
    values items copy clone index most_common elements total union intersection difference \w+_difference
    state_dict dict json model_dump _asdict _replace describe info summary pad apply_chat_template match
    fullmatch sub split strip join namelist infolist getmembers? extractfile tell open \w*parameters
    \w*modules \w*children \w*buffers map filter select shard shuffle unique with_\w+ train_test_split take
    skip iter set_epoch"""
)
# These packages say by a function's name or keywords when it changes an argument.
LEAVE_ARGUMENTS_ALONE = any_of(
    r"""builtins math operator itertools functools collections copy dataclasses typing contextlib statistics
    re string textwrap bisect heapq random secrets time datetime os posix posixpath genericpath sys io
    pathlib glob shutil tempfile subprocess json csv pickle hashlib zlib gzip zipfile tarfile sqlite3 struct
    base64 logging warnings traceback pprint gc threading queue multiprocessing concurrent argparse types
    enum inspect numpy scipy pandas sklearn skimage PIL cv2 h5py pyarrow joblib yaml toml omegaconf hydra
    einops torch torchvision torchaudio torchdata torchmetrics timm albumentations kornia monai
    torch_geometric lightning pytorch_lightning lightning_fabric accelerate transformers datasets
    safetensors ignite optuna ray tqdm rich loguru matplotlib seaborn wandb mlflow tensorboard tensorboardX
    comet_ml neptune clearml"""
)
# These array operations may give the same memory back. The others give new arrays.
MAY_SHARE_MEMORY = any_of(
    r"""as\w*array as_\w+ atleast_\w+ from_\w+ frombuffer require memoryview Tensor \w+Tensor Parameter
    DataFrame Series view\w* reshape\w* ravel flatten unflatten (un)?squeeze expand\w* broadcast_to
    transpose permute t swapaxes moveaxis movedim diagonal flip\w* rot90 \w*split chunk unbind narrow select
    unfold sliding_window_view detach numpy to_numpy to cpu type\w* contiguous float double half long int
    bool byte [a-z]\w*[a-z0-9]_"""
)
# These run a whole loop, and call the hooks of the objects that they are given.
RUNS_A_LOOP = any_of("fit train run validate test predict evaluate optimize tune start launch spawn")

_OPENS = any_of(r"open File ZipFile \w*memmap SoundFile Dataset")
_WRITING_MODE = re.compile(r"[wax][bt+]*(:\w*)?|r[bt]?\+b?")
_SAVES = any_of(
    r"save\w* to_(csv|parquet|pickle|json|hdf|netcdf|feather|excel) tofile imwrite imsave write_\w+"
)
_OF_FILES = any_of("os posix shutil subprocess pathlib sqlite3 lmdb pickle joblib soundfile scipy")
_REWRITES = any_of("write dump touch unlink remove rmtree")
# After these a path may hold other data, though its time of change is the same or an earlier one.
_SWAPS = any_of(
    r"""rename replace move copy\w* \w*link(_to)? unpack_archive connect system run call check_\w+ Popen"""
)


def changes_its_object(method: str, keywords: Collection[str] = ()) -> bool:
    return bool(_CHANGES_ITS_OBJECT.fullmatch(method) or _IN_PLACE.intersection(keywords))


def changes_its_first_argument(function: str, keywords: Collection[str] = ()) -> bool:
    return bool(_CHANGES_ITS_FIRST_ARGUMENT.fullmatch(function) or _IN_PLACE.intersection(keywords))


def is_a_writing_mode(word: object) -> bool:
    return isinstance(word, str) and bool(_WRITING_MODE.fullmatch(word))


def writes_a_file(package: str, name: str, words: Collection[str]) -> bool:
    """`words` are its arguments that are texts, among which a mode may be."""
    if _OPENS.fullmatch(name):
        return any(map(is_a_writing_mode, words))
    is_on_a_path = _OF_FILES.fullmatch(package) and (_REWRITES.fullmatch(name) or _SWAPS.fullmatch(name))
    return bool(is_on_a_path or _SAVES.fullmatch(name) or name == "extractall")


def may_keep_the_time_of_change(name: str) -> bool:
    return bool(_SWAPS.fullmatch(name)) or name.endswith(("memmap", "extractall"))
