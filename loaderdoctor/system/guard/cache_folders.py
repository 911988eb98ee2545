"""Where libraries keep what they download and compile."""

import getpass
import os
import tempfile
from pathlib import Path

_VARIABLES = (
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_DATASETS_CACHE",
    "TRANSFORMERS_CACHE",
    "TORCH_HOME",
    "NUMBA_CACHE_DIR",
    "MPLCONFIGDIR",
)


def inductor_cache() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid_{os.getuid()}"
    return os.path.join(tempfile.gettempdir(), f"torchinductor_{user}")


def _real(folder: str) -> str:
    return os.path.realpath(os.path.expanduser(folder))


def general() -> list[str]:
    """A folder that holds the project is no cache, whatever names it."""
    folders = map(_real, ["~/.cache", *filter(None, map(os.environ.get, _VARIABLES))])
    return [folder for folder in folders if not Path.cwd().is_relative_to(folder)]


def of_compilers() -> dict[str, str]:
    """Returns each folder by the variable that moves it."""
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    usual = {
        "TORCHINDUCTOR_CACHE_DIR": inductor_cache(),
        "TRITON_CACHE_DIR": f"{os.environ.get('TRITON_HOME') or '~'}/.triton/cache",
        "TORCH_EXTENSIONS_DIR": f"{caches}/torch_extensions",
        "PYTORCH_KERNEL_CACHE_PATH": f"{caches}/torch/kernels",
        "CUDA_CACHE_PATH": "~/.nv/ComputeCache",
    }
    return {name: _real(os.environ.get(name) or folder) for name, folder in usual.items()}
