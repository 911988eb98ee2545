"""Which library calls are known to give the same result each time, and to do nothing else."""

from __future__ import annotations

import re

from ..protocol.calls import any_of

_KNOWN = {
    *("builtins", "math", "re", "json", "csv", "io", "struct", "array", "itertools", "functools", "operator"),
    *("collections", "copy", "string", "unicodedata", "pickle", "base64", "codecs", "ast", "xml", "hashlib"),
    *("posixpath", "genericpath", "pathlib", "glob", "fnmatch", "zipfile", "tarfile", "gzip", "zlib", "bz2"),
    *("lzma", "wave", "sqlite3", "bisect", "heapq", "statistics", "yaml", "lxml", "elementtree", "sre"),
    *("numpy", "scipy", "pandas", "torch", "torchvision", "torchaudio", "PIL", "cv2", "skimage", "imageio"),
    *("tifffile", "librosa", "soundfile", "av", "h5py", "zarr", "lmdb", "pyarrow", "netCDF4", "xarray"),
    *("nibabel", "pydicom", "SimpleITK", "rasterio", "safetensors", "tokenizers", "transformers", "einops"),
    *("tiktoken", "rdkit", "openslide"),
}
_OF_THE_SYSTEM = ("listdir", "scandir", "walk", "fspath")
_RANDOM = re.compile(
    r"rand(?!_score)|shuffle|choice|dropout|jitter|noise|augment|bernoulli|nomial|poisson|permutation|dither"
    r"|rng|seed|masking|elastic|(^|_)(sample|normal|uniform|integers|exponential|empty)(_|$)",
    re.IGNORECASE,
)
_OF_THE_MOMENT = re.compile(
    r"(^|_)(now|today|utcnow|getmtime|getctime|stat|exists|isfile|is_file|worker_info|get_rank|cuda)$"
    r"|^(id|hash|input|eval|exec|getattr|globals|locals|vars)$"
)
_ACTS = re.compile(
    r"^(print|setattr|warn|write\w*|imwrite|save\w*|dump|tofile|to_(csv|parquet|pickle|json|hdf|feather)"
    r"|mkdir|makedirs|unlink|rename|touch|put|send|commit)$"
)


# A name does not tell whether code draws, so of the calls that were not seen to run, only these are trusted.
_PURE_PACKAGES = {
    "builtins",
    "math",
    "operator",
    "re",
    "json",
    "posixpath",
    "pathlib",
    "struct",
    "copy",
    "itertools",
}
_PURE = any_of(
    r"""(zeros|ones|full)(_like)? array as\w*array (as_)?tensor from_?(numpy|array|buffer|bytes) arange
    linspace eye [hvd]?stack cat concatenate pad repeat tile expand(_dims)? (un)?squeeze reshape view
    flatten ravel permute transpose (move|swap)ax[ie]s flip\w* rot90 roll take \w*split astype type to float
    double half long int bool u?int\d+ float\d+ copy clone contiguous detach numpy tolist item tobytes abs
    sign round floor ceil clip clamp (nan|arg|a)?(min|max) (min|max)imum
    (nan|cum)?(sum|mean|std|var|prod|median) (arg)?sort unique any all where nonzero isnan isinf isfinite
    nan_to_num sqrt square pow(er)? exp log\w* sin cos tanh? add sub(tract)? mul(tiply)? div(ide)? neg dot
    matmul einsum norm normalize interp(olate)? one_hot size dim numel fill_? zero_ open load new convert
    resize (center_)?crop rotate thumbnail paste exif_transpose getchannel merge [hv]flip imread imdecode
    cvtColor copyMakeBorder to_(tensor|numpy|pil_image) pil_to_tensor close read\w* seek get keys values
    items index count append extend insert update pop join format lower upper [lr]?strip replace
    (starts|ends)with encode decode"""
)


def doubt_about_name(name: str, has_run: bool = False) -> str:
    if _RANDOM.search(name):
        return f"{name} may draw at random"
    if _OF_THE_MOMENT.search(name):
        return f"{name} may give another result next time"
    if _ACTS.search(name):
        return f"{name} does more than give a result"
    return "" if has_run or _PURE.fullmatch(name) else f"{name} was not seen to run, and may draw at random"


def doubt_about(module: str, name: str, has_run: bool) -> str:
    package = module.partition(".")[0].lstrip("_")
    if "random" in module:
        return f"{name} may draw at random"
    if package == "time":
        return f"{name} reads the clock, or waits"
    if package in _KNOWN or (package in ("os", "posix") and name in _OF_THE_SYSTEM):
        return doubt_about_name(name, has_run or package in _PURE_PACKAGES)
    return f"it is not known whether {name} from {package} gives the same each time"
