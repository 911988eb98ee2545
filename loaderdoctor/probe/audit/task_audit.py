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
from ..protocol import events
from ..protocol.parts import Changes, Summary, Tag
from ..protocol.plan import AUDITED_BATCHES
from ..values.fields import fields_of
from ..values.fingerprint import fingerprint
from .lent import LentResults

_counts: dict[tuple[int, str], int] = {}  # by pid and function
_THOROUGH_TASKS = 3
_RECORDING = Fuse(voids_trial=True)
_lent = LentResults()


class CallerAudit:
    """A worker process keeps the globals that it started with. A thread or the caller sees them change."""

    def __init__(self) -> None:
        self._sends = 0
        self._before: Summary | None = None

    def before_send(self, function: Any, arguments: dict[str, Any] | None = None) -> None:
        self._sends += 1
        if self._sends == 1:
            from ..effects import analyse_task  # It takes a while to import.

            found = analyse_task(function, arguments or {})
            names = [use["name"] for use in found.uses]
            recorder.emit(
                events.TaskInputsChange(globals=names, arguments=found.changed_arguments, doubt=found.doubt)
            )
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
    audit = TaskAudit(function, signatures.named_arguments(function, args, kwargs), tag, in_worker)
    try:
        result = call(*args, **kwargs)
    except BaseException:
        audit.abandon()
        raise
    audit.end(result)
    return result


class TaskAudit:
    """Of one call, from just before it runs."""

    def __init__(self, function: Any, named: dict[str, Any], tag: Tag, in_worker: bool) -> None:
        base = signatures.unwrap(function)[0]
        self._function, self._named, self._tag = function, {**signatures.defaults(base), **named}, tag
        self._name, self._in_worker = signatures.name_of(base), in_worker
        self._number = _counts[os.getpid(), self._name] = _counts.get((os.getpid(), self._name), 0) + 1
        self._seeds = contextlib.ExitStack()
        if self._number > AUDITED_BATCHES:
            return
        _lent.check()
        self._before, self._as_found = self._look(), randomness.global_states()
        self._key = zlib.crc32(
            repr((self._name.rpartition(".")[2], sorted(self._before.prints.items()))).encode()
        )
        self._process = _process_state()
        # Threads share the generators with the caller, so theirs cannot be pinned.
        self._is_pinned = in_worker or threading.current_thread() is threading.main_thread()
        if self._is_pinned:
            self._seeds.enter_context(randomness.pinned(self._key))
        self._states, self._reseeds = randomness.global_states(), randomness.reseeds

    def _look(self) -> _Look:
        return _Look(self._function, self._named, self._number <= _THOROUGH_TASKS)

    def abandon(self) -> None:
        self._seeds.close()

    def end(self, result: Any) -> None:
        if self._number <= AUDITED_BATCHES:
            with self._seeds:
                drew = [
                    name for name, now in randomness.global_states().items() if self._states.get(name) != now
                ]
            self._record(result, drew)

    @_RECORDING.observer
    def _record(self, result: Any, drew: list[str]) -> None:
        in_arguments, in_globals = _changes(self._before, self._look())
        recorder.emit(
            events.AuditedTask(
                tag=self._tag,
                name=self._name,
                number=self._number,
                key=self._key,
                result=fields_of(result, "result"),
                returns_nothing=result is None,
                pinned=self._is_pinned,
                drew=drew,
                reseeded=randomness.reseeds != self._reseeds,
                generators={**self._before.globals["generators"], **self._as_found},
                changed_arguments=in_arguments,
                changed_globals=in_globals,
                changes_process=_process_state() != self._process,
            )
        )
        if not self._in_worker:
            _lent.note(result, {**self._named, "task": signatures.unwrap(self._function)[0]})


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
