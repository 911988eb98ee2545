"""Records what a task returns and what else it changes, for comparison with another executor."""

from __future__ import annotations

import contextlib
import os
import threading
import zlib
from typing import Any

from .. import randomness, state
from ..fingerprint import fingerprint, sketch
from ..protocol import AUDITED_BATCHES
from ..recorder import observer, recorder
from . import signatures

_counts: dict[int, int] = {}  # by pid


class CallerAudit:
    """A worker process keeps the globals that it started with. A thread or the caller sees them change."""

    def __init__(self) -> None:
        self._sends = 0
        self._before: dict[str, dict[str, int]] | None = None

    def before_send(self, function: Any) -> None:
        self._sends += 1
        if self._sends & (self._sends - 1) == 0:
            now = state.summarise_all({"task": signatures.unwrap(function)[0]})
            if self._before is not None:
                recorder.emit("caller_changed", **state.changed(self._before, now))
            self._before = now


class _Look:
    def __init__(self, function: Any, named: dict[str, Any]) -> None:
        self.globals = state.summarise_all({"task": signatures.unwrap(function)[0]})
        self.arguments = state.summarise_all(named)
        self.prints = {name: fingerprint(value) for name, value in named.items()}


def run(function: Any, args: Any, kwargs: dict[str, Any], tag: tuple[Any, ...], in_worker: bool) -> Any:
    number = _counts[os.getpid()] = _counts.get(os.getpid(), 0) + 1
    if number > AUDITED_BATCHES:
        return function(*args, **kwargs)
    named = signatures.named_arguments(function, args, kwargs)
    before, as_found = _Look(function, named), randomness.global_states()
    key = zlib.crc32(repr(before.prints).encode())
    # Threads share the generators with the caller, so theirs cannot be pinned.
    pinned = in_worker or threading.current_thread() is threading.main_thread()
    with randomness.pinned(key) if pinned else contextlib.nullcontext():
        states, reseeds = randomness.global_states(), randomness.reseeds
        result = function(*args, **kwargs)
        drew = [name for name, value in randomness.global_states().items() if states.get(name) != value]
    facts = {"tag": tag, "number": number, "key": key, "pinned": pinned, "drew": drew}
    facts.update(
        reseeded=randomness.reseeds != reseeds, generators={**before.globals["generators"], **as_found}
    )
    _record(facts, before, function, named, result)
    return result


@observer
def _record(facts: dict[str, Any], before: _Look, function: Any, named: dict[str, Any], result: Any) -> None:
    after = _Look(function, named)
    changed = [path for paths in state.changed(before.arguments, after.arguments).values() for path in paths]
    changed = [path for path in changed if path.split(".")[0].split("[")[0] in named]
    recorder.emit(
        "task_audit",
        result=fingerprint(result),
        sketch=sketch(result),
        changed_arguments=changed or [name for name in named if before.prints[name] != after.prints[name]],
        changed_globals=state.changed(before.globals, after.globals),
        **facts,
    )


def audited_initializer(initializer: Any, *args: Any) -> None:
    before, reseeds = state.summarise_all({"initializer": initializer}), randomness.reseeds
    initializer(*args)
    after = state.summarise_all({"initializer": initializer})
    differs = before != after
    recorder.emit("initializer", reseeded=randomness.reseeds != reseeds, sets_globals=differs)
