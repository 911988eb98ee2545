"""Hands the wait on to TensorBoard and to a file of JSON lines, from outside the training process."""

import json
import time
from pathlib import Path
from typing import Any

from loaderdoctor.measure.history import RankHistory
from loaderdoctor.probe.protocol import history
from loaderdoctor.probe.protocol.history import Counts, RankRecord


class Logs:
    def __init__(self, lines: Path | None, tensorboard: Path | None) -> None:
        self._lines, self._board = lines, tensorboard
        self._writer: Any = None
        self._logged: dict[int, dict[str, Counts]] = {}  # by process

    def add(self, record: RankRecord) -> None:
        """One entry, for what that rank has done since its last."""
        rank = RankHistory(record, lambda *_: "")
        new = history.negated(self._logged.get(record["pid"], {}))
        history.add_to(new, rank.counts)
        if figures := history.figures(new, rank.training):
            self._logged[record["pid"]], step = rank.counts, round(rank.figures["batches"])
            if self._lines:
                with self._lines.open("a") as file:
                    print(
                        json.dumps({"time": time.time(), "rank": record["rank"], "step": step, **figures}),
                        file=file,
                    )
            if self._board:
                self._to_tensorboard(
                    step,
                    {
                        f"loading/{name}" + f"/rank_{record['rank']}" * (record["world_size"] > 1): value
                        for name, value in figures.items()
                    },
                )

    def _to_tensorboard(self, step: int, scalars: dict[str, float]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.summary_pb2 import Summary
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._writer = self._writer or EventFileWriter(str(self._board))
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._writer.add_event(Event(wall_time=time.time(), step=step, summary=Summary(value=values)))
        self._writer.flush()
