"""Which library calls are known to give the same result each time, and to do nothing else."""

from __future__ import annotations

import re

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


def doubt_about_name(name: str) -> str:
    if _RANDOM.search(name):
        return f"{name} may draw at random"
    if _OF_THE_MOMENT.search(name):
        return f"{name} may give another result next time"
    return f"{name} does more than give a result" if _ACTS.search(name) else ""


def doubt_about(module: str, name: str) -> str:
    package = module.partition(".")[0].lstrip("_")
    if "random" in module:
        return f"{name} may draw at random"
    if package == "time":
        return f"{name} reads the clock, or waits"
    if package in _KNOWN or (package in ("os", "posix") and name in _OF_THE_SYSTEM):
        return doubt_about_name(name)
    return f"it is not known whether {name} from {package} gives the same each time"
