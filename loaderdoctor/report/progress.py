"""Shows that a run is alive: a spinner in a terminal, plain lines elsewhere."""

import time
from typing import IO, cast

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from loaderdoctor.record.units import duration
from loaderdoctor.report.forgiving_stream import ForgivingStream
from loaderdoctor.report.terminal import say_code

_PLAIN_EVERY_SECONDS = 30
_REDRAW_EVERY_SECONDS = 0.3  # drawing takes CPU time from the trial


class ConsoleProgress:
    def __init__(self, console: Console) -> None:
        # On a closed pipe, rich would end the process, which may be a caller's own.
        console.file = cast(IO[str], ForgivingStream(console.file))
        self._console = console
        self._spinner = Spinner("line")
        self._live: Live | None = None
        self._what = ""
        self._began = self._shown = 0.0

    def begin(self, what: str) -> None:
        self._what = what
        self._began = self._shown = time.monotonic()
        if self._console.is_terminal:
            self._spinner.update(text=Text(what))
            self._live = Live(self._spinner, console=self._console, auto_refresh=False, transient=True)
            self._live.start(refresh=True)

    def alive(self, phase: str) -> None:
        now = time.monotonic()
        if now - self._shown < (_REDRAW_EVERY_SECONDS if self._live else _PLAIN_EVERY_SECONDS):
            return
        self._shown = now
        line = f"{self._what}: {phase}, {duration(max(1, round(now - self._began)))} so far"
        if self._live:
            self._spinner.update(text=Text(line))
            self._live.refresh()
        else:
            say_code(self._console, line, "dim")

    def end(self, outcome: str) -> None:
        self.close()
        say_code(self._console, f"{self._what}: {outcome}", "dim")

    def close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None
