"""Times the pickling of a process pool's tasks and results, which happens on the pool's own threads."""

from __future__ import annotations

import functools
import threading
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from ...core.hooks import routed
from ...core.recorder import Fuse, observer, recorder
from ...inspect import signatures
from ...protocol.parts import Tag
from ...protocol.rows import PACK_ARGUMENTS, TransferRow

if TYPE_CHECKING:
    from .arguments import Arguments

_local = threading.local()
_arguments: dict[Tag, Arguments] = {}


def mark(tag: Tag, phase: int) -> None:
    """Called from inside a pickling, to say whose it is."""
    _local.mark = tag, phase


def record(tag: Tag, phase: int, nanoseconds: int) -> None:
    recorder.queue_of(TransferRow).append(TransferRow(*tag, phase, nanoseconds))


def watch_pickling(tag: Tag, arguments: Arguments) -> None:
    _arguments[tag] = arguments
    install()


@functools.cache
def install() -> None:
    from multiprocessing.reduction import ForkingPickler

    for name in ("dumps", "loads"):
        setattr(ForkingPickler, name, staticmethod(routed(getattr(ForkingPickler, name), _timed, Fuse())))


def _timed(original: Any, message: Any, *args: Any, **kwargs: Any) -> Any:
    # Rebuilding a tensor unpickles a message of its own.
    outer, _local.mark, began = getattr(_local, "mark", None), None, perf_counter_ns()
    try:
        return original(message, *args, **kwargs)
    finally:
        found, _local.mark = _local.mark, outer
        if found is not None:
            record(found[0], found[1], perf_counter_ns() - began)
            if found[1] == PACK_ARGUMENTS and found[0] in _arguments:
                _note_arguments(_arguments[found[0]], message)


@observer
def _note_arguments(arguments: Arguments, message: Any) -> None:
    """From the message itself, which is the one place where every way of sending a task looks alike."""
    function, args, kwargs = (
        message[2:] if type(message) is tuple else (message.fn, message.args, message.kwargs)
    )
    name = getattr(getattr(function, "func", function), "__name__", "")
    if name in ("mapstar", "starmapstar"):
        function, (first, *_) = args[0]
        args = (first,) if name == "mapstar" else first if isinstance(first, (tuple, list)) else ()
    elif name == "_process_chunk":
        function, args = function.args[0], args[0][0]
    arguments.note(signatures.with_members(signatures.named_arguments(function.function, args, kwargs)))
