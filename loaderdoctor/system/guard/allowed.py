"""The paths of --allow-write. The kernel can open only what exists, so a new one needs care."""

import contextlib
import os
import shutil
from pathlib import Path

from loaderdoctor.probe.protocol.folder import CLAIMED, OVERLAY_FOLDER, RELEASED, SHADOW_FOLDER, UPPER
from loaderdoctor.system.guard.writes import Entry, outermost_missing

_SQLITE_LOGS = ("-journal", "-wal")  # a database that was stopped midway is whole only with these


class Allowed:
    def __init__(self, typed: list[str]) -> None:
        self.paths = [os.path.realpath(os.path.expanduser(path)) for path in typed]
        self._is_folder: dict[str, bool] = {}
        self.placeholders: list[str] = []  # on the disk now, outermost first

    def around(self, path: str) -> str | None:
        return next((top for top in self.paths if Path(path).is_relative_to(top)), None)

    def wants_placeholder(self, path: str, is_folder: bool) -> bool:
        """Only a trial shows whether a new path is a file or a folder. False if that is no news."""
        top = self.around(path)
        if top is None and is_folder:  # the way to an allowed path
            top = next((inner for inner in self.paths if Path(inner).is_relative_to(path)), None)
        if top is None or top in self._is_folder or os.path.lexists(top):
            return False
        self._is_folder[top] = is_folder or top != path
        return True

    def make_placeholders(self) -> None:
        for path, is_folder in self._is_folder.items():
            with contextlib.suppress(OSError):
                while missing := outermost_missing(path):
                    Path(missing).mkdir() if is_folder or missing != path else Path(missing).touch()
                    self.placeholders.append(missing)

    def note_removed(self, journal: list[Entry]) -> None:
        """The script could only empty an allowed path that it meant to remove."""
        last = {entry.path: entry.action for entry in journal if entry.action in (CLAIMED, RELEASED)}
        self.placeholders += [path for path in self.paths if last.get(path) == RELEASED]

    def remove_empty_placeholders(self) -> None:
        while self.placeholders:
            path = Path(self.placeholders.pop())
            with contextlib.suppress(OSError):
                if path.is_dir():
                    path.rmdir()
                elif not path.stat().st_size:
                    path.unlink()

    def keep_new(self, folder: str, tops: list[str]) -> None:
        """A path that did not exist yet was caught like any other. Put it where it belongs."""
        for path in (allowed + suffix for allowed in self.paths for suffix in ("", *_SQLITE_LOGS)):
            copies = [f"{folder}/{SHADOW_FOLDER}{path}"] + [
                f"{folder}/{OVERLAY_FOLDER}/{number}/{UPPER}{path[len(top) :]}"
                for number, top in enumerate(tops)
                if path.startswith(top + "/")
            ]
            for copy in copies:
                if os.path.lexists(copy) and not os.path.lexists(path) and not Path(copy).is_char_device():
                    with contextlib.suppress(OSError):
                        os.makedirs(os.path.dirname(path), exist_ok=True)
                        shutil.move(copy, path)
