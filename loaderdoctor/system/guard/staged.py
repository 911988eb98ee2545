"""Fills a trial's own temporary folder with links to what the user's holds, such as staged data."""

import contextlib
import itertools
import os
import shutil
import tempfile

from loaderdoctor.probe.protocol.folder import EVENTS_FOLDER

_MAX_LINKS = 50_000
_MAX_MIRRORED = 5000


def show_in(temporary: str, mirrors: bool) -> None:
    """A walk enters no linked folder, so with `mirrors` a small one becomes a real folder of links."""
    room = _MAX_MIRRORED if mirrors else 0
    with contextlib.suppress(OSError), os.scandir(tempfile.gettempdir()) as entries:
        for entry in itertools.islice(entries, _MAX_LINKS):
            if entry.name.startswith("ld") and os.path.isdir(os.path.join(entry.path, EVENTS_FOLDER)):
                continue  # a trial's
            link = os.path.join(temporary, entry.name)
            count = _count(entry.path, room) if room and entry.is_dir(follow_symlinks=False) else None
            with contextlib.suppress(OSError):
                if count is None:
                    os.symlink(entry.path, link)
                else:
                    room -= count
                    shutil.copytree(entry.path, link, copy_function=os.symlink, ignore_dangling_symlinks=True)


def _count(folder: str, most: int) -> int | None:
    """None for a folder that is too large to mirror, or that has links to others."""
    count = 0
    for parent, folders, files in os.walk(folder):
        count += len(folders) + len(files)
        if count > most or any(os.path.islink(os.path.join(parent, name)) for name in folders):
            return None
    return count
