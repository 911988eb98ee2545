"""The command line's half of the write guard: what stays writable, and what the trials tried to write."""

import contextlib
import getpass
import os
import tempfile
from pathlib import Path

from loaderdoctor.config.options import Config
from loaderdoctor.measure.recording import Obstruction
from loaderdoctor.probe.protocol.folder import SHADOW_FOLDER
from loaderdoctor.record.result import GuardLevel, GuardReport
from loaderdoctor.system import launchers
from loaderdoctor.system.guard import blame, landlock, overlay_places, writes
from loaderdoctor.system.guard.allowed import Allowed
from loaderdoctor.system.guard.confinement import Confinement
from loaderdoctor.system.guard.writes import shown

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
_OUTSIDE = "the script's processes are started by another program, such as srun"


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
        usual += ["~/.nv", os.path.join(os.environ.get("TRITON_HOME", "~"), ".triton")]
    folders = [Path(os.path.realpath(os.path.expanduser(folder))) for folder in (*named, *usual)]
    return [str(folder) for folder in folders if not any(path.is_relative_to(folder) for path in protected)]


def _is_within(path: str, tops: list[str]) -> bool:
    return any(Path(path).is_relative_to(top) for top in tops)


class Guard:
    def __init__(self, config: Config, words: list[str]) -> None:
        self.allowed = Allowed(config.allow_write)
        self._words = words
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
        self.overlays, self._no_overlay_because = self._choose_overlays(config)
        self._log = writes.WriteLog()
        self._refused: dict[str, None] = {}
        self._unseen: dict[str, None] = {}

    def _choose_overlays(self, config: Config) -> overlay_places.Choice:
        if not config.guard or not config.overlay:
            return overlay_places.Choice([], "it was turned off")
        if launchers.starts_tasks_outside(self._words):
            return overlay_places.Choice([], _OUTSIDE)
        return overlay_places.choose(self._words, self.writable() or [])

    def note_outsiders(self) -> None:
        """The kernel confines only what the trial itself has started."""
        if self.level != "off":
            self.level, self.overlays, self._no_overlay_because = "python", [], _OUTSIDE

    def writable(self) -> list[str] | None:
        if self.level == "off":
            return None
        return list(filter(os.path.exists, self.allowed.paths + self._caches))

    def lets_trials_use(self, folder: str) -> bool:
        """Whether any code can write there."""
        return _is_within(os.path.realpath(folder), self.overlays + (self.writable() or []))

    def confinement(self) -> Confinement:
        writable = self.writable() or []
        through = writable + overlay_places.meeting_points(self._words) if self.overlays else []
        return Confinement([*_KERNEL_PATHS, *writable] if self._uses_kernel else None, self.overlays, through)

    def scene(self, folder: str, working_folder: Path) -> blame.Scene:
        open_paths = [folder, *_KERNEL_PATHS, *self.overlays, *(self.writable() or [])]
        return blame.Scene(
            str(working_folder),
            os.path.join(folder, SHADOW_FOLDER),
            writes.read_journal(folder),
            allowed=self.allowed.paths,
            is_closed=lambda path: self._uses_kernel and not _is_within(path, open_paths),
            is_overlaid=lambda path: _is_within(path, self.overlays),
        )

    def obstruction(self, scene: blame.Scene, cause: blame.Suspicion) -> Obstruction:
        return Obstruction(
            cause.deed.format(shown(cause.path)), self._advice(scene, cause), is_certain=cause.is_certain
        )

    def can_make_room(self, scene: blame.Scene, suspicions: list[blame.Suspicion]) -> bool:
        """Whether the trial ran into an allowed path that the next one will find open."""
        curable = [one for one in suspicions if not one.needs_its_parent]
        news = [self.allowed.wants_placeholder(one.path, scene.is_folder(one)) for one in curable]
        return any(news)

    def collect(self, folder: str, scene: blame.Scene, output: str, loop_began: float) -> None:
        """After a trial has stopped, and before its folder is removed."""
        entries = [*writes.diverted(folder, scene.journal), *writes.overlaid(folder, self.overlays)]
        self._log.add_trial([entry for entry in entries if not self.allowed.around(entry.path)], loop_began)
        for listed, suspicions in ((self._refused, scene.refusals(output)), (self._unseen, scene.unseen())):
            listed.update({self._advice(scene, one): None for one in suspicions[:_LISTED_WRITES]})
        self.allowed.note_removed(scene.journal)
        self.allowed.keep_new(folder, self.overlays)

    def _advice(self, scene: blame.Scene, suspicion: blame.Suspicion) -> str:
        return shown(blame.path_to_allow(suspicion, scene.is_folder(suspicion), self.allowed.paths))

    def report(self) -> GuardReport:
        diverted = self._log.gravest_first()
        return GuardReport(
            level=self.level,
            overlaid=[shown(top) for top in self.overlays],
            no_overlay_because=self._no_overlay_because,
            allowed=[shown(path) for path in self.allowed.paths],
            diverted=diverted[:_LISTED_WRITES],
            diverted_count=len(diverted),
            refused=list(self._refused)[:_LISTED_WRITES],
            unseen=list(self._unseen)[:_LISTED_WRITES],
            suggest_allow=self._log.repeated_preparation(),
        )
