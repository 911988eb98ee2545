"""What every command that runs a script sets up first."""

import contextlib
import signal
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

from loaderdoctor.config.options import Config, load_config
from loaderdoctor.record.store import ResultFolder

DEFAULT_PARENT = Path("reports")
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def read_config(flags: dict[str, Any], only: Container[str] | None = None) -> Config:
    """`only` names the keys to take from the file."""
    given = {name: value for name, value in flags.items() if name in Config.model_fields}
    given.update({name: list(given.get(name) or []) or None for name in ("allow_write", "allow_network")})
    given.update({name: given.get(name) or None for name in ("exhaustive", "strict", "partial_guard")})
    given.update(
        {
            name: False if flags.get(f"no_{name}") else None
            for name in ("guard", "overlay", "cures", "helpers")
        }
    )
    return load_config(Path(flags["config"]) if flags.get("config") else None, given, Path(), only)


def out_folder(config: Config, name: str, files: Iterable[str]) -> ResultFolder:
    return (
        ResultFolder.claim(Path(config.out).expanduser(), files)
        if config.out
        else ResultFolder.new(DEFAULT_PARENT, name)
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
