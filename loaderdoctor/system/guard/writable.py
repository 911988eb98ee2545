"""The command line's half of the guard: what stays open, and what the trials tried to write and send."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from loaderdoctor.config.options import Config
from loaderdoctor.errors import UsageError
from loaderdoctor.measure.recording import Obstruction
from loaderdoctor.probe.protocol.folder import CHANGED, CREATED, SHADOW_FOLDER
from loaderdoctor.probe.protocol.trackers import SIGN
from loaderdoctor.record.result import GuardLevel, GuardReport
from loaderdoctor.record.version import Version
from loaderdoctor.system import launchers
from loaderdoctor.system.guard import blame, cache_folders, calls, landlock, overlay_places, writes
from loaderdoctor.system.guard.allowed import Allowed
from loaderdoctor.system.guard.confinement import Confinement, command_to_confine
from loaderdoctor.system.guard.network import held_back
from loaderdoctor.system.guard.network.gate import HeldBack
from loaderdoctor.system.guard.reuse import Reuse
from loaderdoctor.system.guard.writes import is_within, shown

# The NVIDIA driver opens /dev/nvidia* for writing, and names its threads through /proc.
_KERNEL_PATHS = ["/dev", "/proc"]
_LISTED = 50
_OUTSIDE = "the script's processes are started by another program, such as srun"


class Guard:
    def __init__(self, config: Config, words: list[str]) -> None:
        self.allowed = Allowed(config.allow_write)
        self.reuse = Reuse()
        self.compiler_folders: dict[str, str] = {}  # that stand in for the user's, by variable
        self.level: GuardLevel = "python" if config.guard else "off"
        self.network: GuardLevel = self.level
        self._config = config
        self._words = words
        self.overlays, self._no_overlay_because = self._choose_overlays(config)
        self._has_landlock = landlock.is_available()
        self._uses_kernel = config.guard and (self._has_landlock or bool(self.overlays))
        self._holds_calls = config.guard and calls.can_be_held()
        if config.guard:
            self._settle_levels()
        self._log = writes.WriteLog()
        self._began = 0
        self._refused: dict[str, None] = {}
        self._unseen: dict[str, None] = {}
        self._held_back: dict[str, None] = {}
        self._trackers: set[str] = set()

    def _settle_levels(self) -> None:
        """Where the kernel cannot stand behind the probe, no trial runs unless the user has accepted that."""
        project = [Path.cwd(), *(Path(word).resolve() for word in self._words if word.endswith(".py"))]
        files = network = None
        if not self._uses_kernel:
            files = "this system has neither Landlock nor overlays"
        elif any(path.is_relative_to("/dev") for path in project):
            files = "the project is inside /dev, which must stay open. Move it to a disk"
        if not self._holds_calls:
            network = "this system lets no process answer another's system calls (seccomp, Linux 5.9)"
        if launchers.starts_a_shell_outside(self._words):
            files = network = (
                "srun starts a shell script. Put loaderdoctor inside srun, or have srun start Python"
            )
        self.level, self.network = "python" if files else "kernel", "python" if network else "kernel"
        if (files or network) and not self._config.partial_guard:
            harm = "changing your files" if files else "changing something over the network"
            raise UsageError(
                f"Trials could not keep compiled code and other programs from {harm}, because "
                f"{files or network}. Nothing was started. To go on with a guard that catches only what "
                "Python does, add --partial-guard."
            )

    def _choose_overlays(self, config: Config) -> overlay_places.Choice:
        if not config.guard or not config.overlay:
            return overlay_places.Choice([], "it was turned off")
        if launchers.starts_tasks_outside(self._words):
            return overlay_places.Choice([], _OUTSIDE)
        return overlay_places.choose(self._words, self.writable() or [])

    def note_outsiders(self) -> None:
        """An overlay covers only what the trial itself has started."""
        if self.level != "off":
            self.overlays, self._no_overlay_because = [], _OUTSIDE

    def prepare(self, folder: str, version: Version | None, compares_data: bool) -> None:
        """Before a trial starts."""
        self.allowed.make_placeholders()
        if self.level != "off":
            for cache in filter(self.allowed.around, cache_folders.of_compilers().values()):
                with contextlib.suppress(OSError):
                    os.makedirs(cache, exist_ok=True)  # the kernel can allow only what exists
            self.reuse.begin(version, compares_data)
            self.reuse.restore(folder, self.overlays)
            self.compiler_folders = self.reuse.compiler_folders(self.overlays + self.allowed.paths)
        self._began = time.perf_counter_ns()

    def writable(self) -> list[str] | None:
        if self.level == "off":
            return None
        return [*filter(os.path.exists, self.allowed.paths), *self.compiler_folders.values()]

    def confiner(self, folder: str) -> list[str] | None:
        return command_to_confine(folder) if self._holds_calls else None

    def lets_trials_use(self, folder: str) -> bool:
        """Whether any code can write there."""
        return is_within(os.path.realpath(folder), self.overlays + (self.writable() or []))

    def confinement(self) -> Confinement:
        writable = self.writable() or []
        through = writable + overlay_places.meeting_points(self._words) if self.overlays else []
        return Confinement(
            [*_KERNEL_PATHS, *writable] if self._uses_kernel else None,
            self.overlays,
            through,
            self._has_landlock,
            self._holds_calls,
            self._config.allow_network,
        )

    def scene(self, folder: str, working_folder: Path) -> blame.Scene:
        open_paths = [folder, *_KERNEL_PATHS, *self.overlays, *(self.writable() or [])]
        return blame.Scene(
            str(working_folder),
            os.path.join(folder, SHADOW_FOLDER),
            writes.read_journal(folder),
            allowed=self.allowed.paths,
            is_closed=lambda path: self._uses_kernel and not is_within(path, open_paths),
            is_overlaid=lambda path: is_within(path, self.overlays),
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
        self._log.add_trial(list(self._news_among(entries)), loop_began)
        for listed, suspicions in ((self._refused, scene.refusals(output)), (self._unseen, scene.unseen())):
            listed.update({self._advice(scene, one): None for one in suspicions[:_LISTED]})
        self.allowed.note_removed(scene.journal)
        self.allowed.keep_new(folder, self.overlays)
        if self.level != "off":
            self.reuse.shelve(folder, self.overlays, loop_began)

    def _news_among(self, entries: list[writes.Entry]) -> Iterator[writes.Entry]:
        """Leaves out what was allowed or came from an earlier trial, and gives a compiler's files as one."""
        for entry in entries:
            if self.allowed.around(entry.path):
                continue
            if cache := self.reuse.compiler_around(entry.path):
                yield writes.Entry(CHANGED if os.path.isdir(cache) else CREATED, cache, entry.time)
            elif entry.time >= self._began or not self.reuse.was_restored(entry.path):
                yield entry

    def note_network(self, folder: str) -> list[HeldBack]:
        """Returns the requests that this trial was kept from sending."""
        requests = held_back.read(folder)
        self._held_back.update({held_back.shown(request): None for request in requests})
        self._trackers.update(name.removeprefix(SIGN) for name in os.listdir(folder) if name.startswith(SIGN))
        return requests

    def _advice(self, scene: blame.Scene, suspicion: blame.Suspicion) -> str:
        return shown(blame.path_to_allow(suspicion, scene.is_folder(suspicion), self.allowed.paths))

    def report(self) -> GuardReport:
        diverted = self._log.gravest_first()
        return GuardReport(
            level=self.level,
            overlaid=[shown(top) for top in self.overlays],
            no_overlay_because=self._no_overlay_because,
            allowed=[shown(path) for path in self.allowed.paths],
            diverted=diverted[:_LISTED],
            diverted_count=len(diverted),
            refused=list(self._refused)[:_LISTED],
            unseen=list(self._unseen)[:_LISTED],
            suggest_allow=list(
                dict.fromkeys([*self._log.repeated_preparation(), *map(shown, self.reuse.worth_keeping)])
            ),
            network=self.network,
            allowed_hosts=self._config.allow_network,
            held_back=list(self._held_back)[:_LISTED],
            trackers_off=sorted(self._trackers),
        )
