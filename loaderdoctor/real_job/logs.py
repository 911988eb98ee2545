"""Hands the wait on to TensorBoard and to a file of JSON lines, from outside the training process."""

import contextlib
import importlib.util
import json
import os
import re
import time
from pathlib import Path
from typing import Any

from loaderdoctor.errors import UsageError
from loaderdoctor.measure.history import RankHistory
from loaderdoctor.probe.protocol import history
from loaderdoctor.probe.protocol.history import Counts, RankRecord

_HEAD_BYTES = 1 << 20
_OF_TRAINING = re.compile(r"(^|[_/])(step|epoch|iter|iteration|loss)$", re.IGNORECASE)


def _first_entries(path: Path) -> list[dict[str, Any]] | None:
    """Returns None if a further line of JSON would spoil the file."""
    with path.open("a+b") as file:
        file.seek(0)
        *lines, unfinished = file.read(_HEAD_BYTES).split(b"\n")
    lines, entries = [line for line in map(bytes.strip, lines) if line], []
    for line in lines:
        if not line.startswith(b"{"):
            return None
        with contextlib.suppress(ValueError, RecursionError):  # a kill may have cut a later line short
            entries.append(json.loads(line))
        if not entries:
            return None
    if unfinished and not entries:
        return None
    # A whole JSON document on one line is valid JSON Lines too, so only the file's name tells them apart.
    is_a_document = len(entries) == 1 and "batches" not in entries[0] and path.suffix != ".jsonl"
    return None if is_a_document else entries


def _ends_mid_line(path: Path) -> bool:
    with path.open("rb") as file:
        return os.pread(file.fileno(), 1, max(0, path.stat().st_size - 1)) not in (b"", b"\n")


def _append(path: Path, text: str) -> None:
    with path.open("a") as file:
        file.write(text)


class Logs:
    def __init__(self, lines: Path | None, tensorboard: Path | None) -> None:
        self._lines, self._board = lines, tensorboard
        self._writer: Any = None
        self._logged: dict[int, dict[str, Counts]] = {}  # by process
        self.notes: list[str] = []

    def prepare(self) -> None:
        """Refuses a log before the training begins. Later, nothing of ours may disturb it."""
        if self._board and importlib.util.find_spec("tensorboard") is None:
            raise UsageError("--tensorboard needs that package. Install it: pip install tensorboard")
        try:
            if self._lines:
                self._prepare_lines(self._lines)
            if self._board:
                self._board.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"Cannot write to {error.filename}: {error.strerror}. Give another path."
            ) from None

    def _prepare_lines(self, path: Path) -> None:
        is_special = path.exists() and not path.is_file() and not path.samefile(os.devnull)
        if is_special or (entries := _first_entries(path)) is None:
            raise UsageError(f"{path} holds something other than JSON Lines. Give --jsonl another file.")
        if entries and not any(_OF_TRAINING.search(name) for entry in entries for name in entry):
            raise UsageError(
                f"{path} may be a dataset, since none of its lines has a step, an epoch or a loss. "
                "Give --jsonl another file."
            )
        if _ends_mid_line(path):  # its last writer was killed
            _append(path, "\n")

    def add(self, record: RankRecord) -> None:
        """One entry, for what that rank has done since its last."""
        rank = RankHistory(record, lambda *_: "")
        new = history.negated(self._logged.get(record["pid"], {}))
        history.add_to(new, rank.counts)
        if not (figures := history.figures(new, rank.training)):
            return
        self._logged[record["pid"]], step = rank.counts, round(rank.figures["batches"])
        if rank.main_loop["is_wait_hidden"]:
            figures = {name: value for name, value in figures.items() if name not in history.OF_THE_WAIT}
        if self._lines:
            self._to_lines(
                self._lines, {"time": time.time(), "rank": record["rank"], "step": step, **figures}
            )
        if self._board:
            suffix = f"/rank_{record['rank']}" if record["world_size"] > 1 else ""
            self._to_tensorboard(step, {f"loading/{name}{suffix}": value for name, value in figures.items()})

    def _to_lines(self, path: Path, entry: dict[str, float]) -> None:
        """The script may have written something else under that name since the start."""
        if _first_entries(path) is None or _ends_mid_line(path):
            self.notes = [f"Some entries were left out of {path}, as they would have spoilt what it held."]
        else:
            _append(path, json.dumps(entry) + "\n")

    def _to_tensorboard(self, step: int, scalars: dict[str, float]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.summary_pb2 import Summary
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._writer = self._writer or EventFileWriter(str(self._board))
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._writer.add_event(Event(wall_time=time.time(), step=step, summary=Summary(value=values)))
        self._writer.flush()
