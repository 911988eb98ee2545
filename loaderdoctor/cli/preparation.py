"""What every command that runs a script sets up first."""

import contextlib
import datetime
import signal
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from loaderdoctor.config import Config, load_config
from loaderdoctor.result import Result
from loaderdoctor.run.command import Command
from loaderdoctor.run.machine import describe_machine
from loaderdoctor.store import ResultFolder

Kind = Literal["sweep", "profile"]
DEFAULT_PARENT = Path("reports")
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def read_config(flags: dict[str, Any]) -> Config:
    given = {name: value for name, value in flags.items() if name in Config.model_fields}
    given["allow_write"] = list(given.get("allow_write") or []) or None
    given.update({name: given.get(name) or None for name in ("exhaustive", "strict")})
    given.update({name: False if flags.get(f"no_{name}") else None for name in ("guard", "overlay")})
    return load_config(Path(flags["config"]) if flags.get("config") else None, given, Path())


def out_folder(config: Config, name: str, files: Iterable[str]) -> ResultFolder:
    return (
        ResultFolder.claim(Path(config.out).expanduser(), files)
        if config.out
        else ResultFolder.new(DEFAULT_PARENT, name)
    )


def new_result(kind: Kind, command: Command) -> Result:
    return Result(
        kind=kind,
        verdict="inconclusive",
        command=command.shown,
        command_digest=command.digest(),
        created=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        machine=describe_machine(),
    )


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Any signal to stop raises KeyboardInterrupt, once. Afterwards none may cut the saving short."""

    def interrupt(*_: object) -> None:
        _handle_signals(signal.SIG_IGN)
        raise KeyboardInterrupt

    _handle_signals(interrupt)
    try:
        yield
    finally:
        _handle_signals(signal.SIG_IGN)


def _handle_signals(handler: Any) -> None:
    for number in _STOP_SIGNALS:
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)
