"""Records what a task returns and what else it changes, for comparison with another executor."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import threading
import zlib
from typing import Any

from ..core.affinity import current_mask
from ..core.hooks import routed
from ..core.recorder import Fuse, recorder
from ..inspect import randomness, signatures, state
from ..inspect.fingerprint import fingerprint, sketch
from ..protocol import events
from ..protocol.parts import Changes, Summary, Tag
from ..protocol.plan import AUDITED_BATCHES

_counts: dict[tuple[int, str], int] = {}  # by pid and function
_THOROUGH_TASKS = 3
_RECORDING = Fuse()


class CallerAudit:
    """A worker process keeps the globals that it started with. A thread or the caller sees them change."""

    def __init__(self) -> None:
        self._sends = 0
        self._before: Summary | None = None

    def before_send(self, function: Any) -> None:
        self._sends += 1
        if self._sends & (self._sends - 1) == 0:
            now = state.summarise_all({"task": signatures.unwrap(function)[0]})
            if self._before is not None:
                recorder.emit(events.CallerChanged(changed=state.changed(self._before, now)))
            self._before = now


class _Look:
    def __init__(self, function: Any, named: dict[str, Any], thorough: bool) -> None:
        self.globals = state.summarise_all({"task": signatures.unwrap(function)[0]}, thorough)
        self.arguments = state.summarise_all(named, thorough)
        self.prints = {name: fingerprint(value) for name, value in named.items()}


def run(call: Any, function: Any, args: Any, kwargs: dict[str, Any], tag: Tag, in_worker: bool) -> Any:
    """`call` runs the task, and `function` is the task itself, to look into."""
    name = signatures.name_of(signatures.unwrap(function)[0])
    number = _counts[os.getpid(), name] = _counts.get((os.getpid(), name), 0) + 1
    if number > AUDITED_BATCHES:
        return call(*args, **kwargs)
    named = signatures.named_arguments(function, args, kwargs)
    before, as_found = _Look(function, named, number <= _THOROUGH_TASKS), randomness.global_states()
    key, process = zlib.crc32(repr((name, before.prints)).encode()), _process_state()
    # Threads share the generators with the caller, so theirs cannot be pinned.
    pinned = in_worker or threading.current_thread() is threading.main_thread()
    with randomness.pinned(key) if pinned else contextlib.nullcontext():
        states, reseeds = randomness.global_states(), randomness.reseeds
        result = call(*args, **kwargs)
        drew = [name for name, value in randomness.global_states().items() if states.get(name) != value]
    reseeded, changes_process = randomness.reseeds != reseeds, _process_state() != process

    @_RECORDING.observer
    def record() -> None:
        in_arguments, in_globals = _changes(before, _Look(function, named, number <= _THOROUGH_TASKS))
        recorder.emit(
            events.AuditedTask(
                tag=tag,
                name=name,
                number=number,
                key=key,
                result=fingerprint(result),
                sketch=sketch(result),
                returns_nothing=result is None,
                pinned=pinned,
                drew=drew,
                reseeded=reseeded,
                generators={**before.globals["generators"], **as_found},
                changed_arguments=in_arguments,
                changed_globals=in_globals,
                changes_process=changes_process,
            )
        )

    record()
    return result


def _changes(before: _Look, after: _Look) -> tuple[list[str], Changes]:
    """What a task changed in its arguments, and in its globals."""
    in_arguments: list[str] = []
    in_globals = state.changed(before.globals, after.globals)
    for section, paths in state.changed(before.arguments, after.arguments).items():
        for path in paths:  # an argument's methods lead on to globals
            is_argument = path.split(".")[0].split("[")[0] in before.prints
            (in_arguments if is_argument else in_globals[section]).append(path)
    return in_arguments or [
        name for name, was in before.prints.items() if was != after.prints[name]
    ], in_globals


def _process_state() -> list[Any]:
    """What a worker may set for itself, and must not set for the training process."""
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return [handlers, dict(os.environ), os.getcwd(), os.nice(0), current_mask()]


def audited_initializer(initializer: Any, *args: Any) -> None:
    routed(initializer, functools.partial(_audit_initializer, initializer), Fuse(voids_trial=True))(*args)


def _audit_initializer(initializer: Any, call: Any, *args: Any) -> None:
    roots = {"initializer": initializer}
    before, reseeds, process = state.summarise_all(roots), randomness.reseeds, _process_state()
    call(*args)
    recorder.emit(
        events.AuditedInitializer(
            reseeded=randomness.reseeds != reseeds,
            sets_globals=state.summarise_all(roots) != before,
            changes_process=_process_state() != process,
        )
    )
