"""The command line's half of the write guard: what stays writable, and what the trials tried to write."""

import contextlib
import getpass
import json
import os
import re
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

from loaderdoctor.config import Config
from loaderdoctor.probe import protocol
from loaderdoctor.result import GuardLevel, GuardReport, Write
from loaderdoctor.run import landlock

# The NVIDIA driver opens /dev/nvidia* for writing, and names its threads through /proc.
_KERNEL_PATHS = ["/dev", "/proc"]
_CACHE_VARIABLES = [
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_DATASETS_CACHE",
    "TRANSFORMERS_CACHE",
    "TORCH_HOME",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "NUMBA_CACHE_DIR",
    "MPLCONFIGDIR",
]
_LISTED_WRITES = 50
_COSTLY_BYTES, _COSTLY_FILES = 1_000_000, 50
_DENIED = re.compile(r"[Pp]ermission denied")


def inductor_cache() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid_{os.getuid()}"
    return os.path.join(tempfile.gettempdir(), f"torchinductor_{user}")


def _cache_folders(protected: list[Path]) -> list[str]:
    named = [os.environ[name] for name in _CACHE_VARIABLES if os.environ.get(name)]
    usual = ["~/.cache", inductor_cache()]
    if os.path.exists("/dev/nvidiactl"):
        usual += ["~/.nv", "~/.triton"]
    folders = [Path(os.path.realpath(os.path.expanduser(folder))) for folder in (*named, *usual)]
    return [str(folder) for folder in folders if not any(path.is_relative_to(folder) for path in protected)]


def _shown(path: str) -> str:
    for top, prefix in ((os.getcwd(), ""), (os.path.expanduser("~"), "~/")):
        if top != "/" and path.startswith(top + "/"):
            return prefix + path[len(top) + 1 :]
    return path


class Guard:
    def __init__(self, config: Config, words: list[str]) -> None:
        self._allowed = [os.path.realpath(os.path.expanduser(path)) for path in config.allow_write]
        project = [Path.cwd(), *(Path(word).resolve() for word in words if word.endswith(".py"))]
        self._caches = _cache_folders(project) if config.guard else []
        for folder in self._caches:
            with contextlib.suppress(OSError):
                os.makedirs(folder, exist_ok=True)  # the kernel can allow only what exists
        self._uses_kernel = config.guard and landlock.is_available()
        # /dev is open to the kernel, so it cannot guard a project that lives in /dev/shm.
        in_kernel_path = any(path.is_relative_to("/dev") for path in project)
        self.level: GuardLevel = "kernel" if self._uses_kernel and not in_kernel_path else "python"
        if not config.guard:
            self.level = "off"
        self._writes: dict[str, Write] = {}
        self._in_setup: set[str] = set()
        self._refused: dict[str, None] = {}

    def writable(self) -> list[str] | None:
        return None if self.level == "off" else list(filter(os.path.exists, self._allowed + self._caches))

    def kernel_rules(self) -> list[str] | None:
        return [*_KERNEL_PATHS, *(self.writable() or [])] if self._uses_kernel else None

    def collect(self, folder: str, loop_began: float) -> list[str]:
        """After a trial has stopped, and before its folder is removed. Gives the paths that were refused."""
        refused = []
        shadow = os.path.join(folder, protocol.SHADOW_FOLDER)
        self._keep_allowed(shadow)
        for path, (action, time) in _read_journal(folder).items():
            if action == protocol.REFUSED:
                refused.append(_shown(path))
                self._refused[_shown(path)] = None
            elif not any(Path(path).is_relative_to(allowed) for allowed in self._allowed):
                write = self._writes.setdefault(path, Write(path=_shown(path), action=action, runs=0))
                write.runs += 1
                with contextlib.suppress(OSError):
                    write.size = os.path.getsize(shadow + path) if os.path.isfile(shadow + path) else 0
                if time < loop_began:
                    self._in_setup.add(path)
        return refused

    def _keep_allowed(self, shadow: str) -> None:
        """An allowed path that did not exist yet was diverted like any other. Put it where it belongs."""
        for path in self._allowed:
            if os.path.lexists(shadow + path) and not os.path.lexists(path):
                with contextlib.suppress(OSError):
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    shutil.move(shadow + path, path)

    def collect_refusals(self, stderr: str) -> list[str]:
        """The kernel tells no one but the caller, so these come from the script's own error messages."""
        lines = [line for line in stderr.splitlines() if _DENIED.search(line)] if self._uses_kernel else []
        paths = list(dict.fromkeys(_shown(path) for line in lines if (path := _path_in(line))))
        self._refused.update(dict.fromkeys(paths))
        return paths

    def report(self) -> GuardReport:
        writes = sorted(
            self._writes.values(), key=lambda write: (write.action == protocol.CREATED, -write.size)
        )
        return GuardReport(
            level=self.level,
            allowed=[_shown(path) for path in self._allowed],
            diverted=writes[:_LISTED_WRITES],
            diverted_count=len(writes),
            refused=list(self._refused)[:_LISTED_WRITES],
            suggest_allow=self._repeated_preparation(),
        )

    def _repeated_preparation(self) -> list[str]:
        """Where each trial made the same new files again: many of them, or large ones before the loop."""
        groups = defaultdict(list)
        for path, write in self._writes.items():
            if write.action == protocol.CREATED and write.runs > 1:
                new = [parent for parent in Path(path).parents if not parent.exists()]
                top = new[-1] if new else Path(path) if not write.size else Path(path).parent
                # Never suggest opening the project's own folder.
                groups[path if Path.cwd().is_relative_to(top) else str(top)].append(path)
        return [
            _shown(top)
            for top, paths in groups.items()
            if len(paths) >= _COSTLY_FILES
            or sum(self._writes[path].size for path in paths if path in self._in_setup) >= _COSTLY_BYTES
        ]


def _read_journal(folder: str) -> dict[str, tuple[str, int]]:
    """The first thing that happened to each path."""
    first: dict[str, tuple[str, int]] = {}
    with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, protocol.JOURNAL_FILE)) as journal:
        for line in journal:
            with contextlib.suppress(ValueError):
                action, path, time = json.loads(line)
                if action in (protocol.CREATED, protocol.CHANGED, protocol.REMOVED, protocol.REFUSED):
                    first.setdefault(path, (action, time))
    return first


def _path_in(line: str) -> str | None:
    """As Python, the shell and the usual programs word it."""
    quoted = re.findall("['\"\u2018]([^'\"\u2018\u2019]+)['\"\u2019]", line)
    paths = [text for text in quoted if not _DENIED.search(text)]
    if paths:
        return str(paths[-1])
    plain = re.search(r"(?:cannot create |: |^)([^:]+?): Permission denied", line)
    return plain[1].removeprefix("cannot create ") if plain else None
