"""Finds the steps, from backward passes and the optimizer. Steps that no loader feeds are a loop too."""

from __future__ import annotations

import functools
import sys
import weakref
from _thread import get_ident
from typing import TYPE_CHECKING, Any, Callable

from ..audit import losses
from ..core.hooks import around
from ..core.recorder import observer, on_fork, recorder
from ..core.sharding import worker_info
from ..core.sites import site_key, user_site
from ..protocol import events
from ..protocol.plan import APPLY, AUDIT, DIAGNOSE
from ..values.fingerprint import devices
from ..watch.loops import KnownLoader, Loop, thread_number
from ..watch.plain_source import NO_SETTINGS
from ..watch.rhythm import BACKWARD, OPTIMIZER

if TYPE_CHECKING:
    from ..context import Probe

_BACKWARD_PASSES_TO_TRAIN = 2
_UNFED_STEPS = 3
_REPLAYED_PASSES = 3
_STEPS_TO_REPLACE_AN_OPTIMIZER = 16


def install(probe: Probe, module: Any) -> None:
    if probe.plan.mode == APPLY:
        return
    steps = _steps_of(probe)
    if module.__name__ == "torch.autograd":
        around(module, "backward", steps.backward)
    elif module.__name__ == "torch.cuda.graphs":
        for name in ("capture_begin", "capture_end", "replay"):
            around(module.CUDAGraph, name, getattr(steps, name))
    else:
        module.register_optimizer_step_post_hook(_outside_compiled_code(steps.after_optimizer))


def _outside_compiled_code(hook: Callable[[Any], None]) -> Callable[[Any, Any, Any], None]:
    """torch.compile must be able to follow it to its end, or a compiled optimizer step would break in two."""
    torch = sys.modules["torch"]

    def after_step(optimizer: Any, _args: Any, _kwargs: Any) -> None:
        compiler = (
            torch.compiler if hasattr(getattr(torch, "compiler", None), "is_compiling") else torch._utils
        )
        if not compiler.is_compiling():
            hook(optimizer)

    after_step.__code__ = after_step.__code__.replace(co_filename="<loaderdoctor>")
    return after_step


class _Captured:
    """What a CUDA graph holds of a training step."""

    def __init__(self) -> None:
        self.has_backward = False
        self.optimizers: list[int] = []  # their ids


class Steps:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._reset()
        on_fork(self._reset)
        probe.at_next_phase.append(self._forget_loops)

    def _forget_loops(self) -> None:
        self._is_first_run = self._probe.plan.mode == DIAGNOSE
        self._unfed = 0
        self._fed_by: list[Loop] = []  # since the last step
        self._own: Loop | None = None

    def _reset(self) -> None:
        self._optimizer = 0  # the id of the one whose step ends a step
        self._other_steps = 0
        self._is_inside = False
        self._devices: list[str] = []
        self._forget_loops()
        self._capturing: _Captured | None = None
        self._captured: weakref.WeakKeyDictionary[Any, _Captured] = weakref.WeakKeyDictionary()

    def capture_begin(self, original: Any, graph: Any, *args: Any, **kwargs: Any) -> None:
        original(graph, *args, **kwargs)
        self._capturing = self._captured[graph] = _Captured()

    def capture_end(self, original: Any, graph: Any) -> None:
        self._capturing = None
        original(graph)

    def replay(self, original: Any, graph: Any) -> None:
        """A CUDA graph's replay runs no Python, and counts as the calls that were captured in it."""
        captured = self._captured.get(graph) or _Captured()
        self._probe.watcher.note_compute()
        if captured.has_backward:
            self._before_backward([])
        original(graph)
        if captured.has_backward and not self._optimizer:
            self._end_step()
        for optimizer in captured.optimizers:
            self._note_optimizer(optimizer)

    def backward(self, original: Any, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if self._capturing is not None:
            self._capturing.has_backward = True
            self._devices = devices(tensors)
        if self._is_inside or self._capturing is not None:  # the first as for an activation checkpoint
            return original(tensors, *args, **kwargs)
        self._before_backward(tensors)
        self._is_inside = True
        try:
            result = original(tensors, *args, **kwargs)
        finally:
            self._is_inside = False
        if not self._optimizer:
            self._end_step()
        return result

    @observer
    def _before_backward(self, tensors: Any) -> None:
        watcher = self._probe.watcher
        if watcher.cuda is not None:
            watcher.cuda.note_compute()
        if watcher.look.flow is not None:
            watcher.look.flow.note_model()
        if watcher.plan.mode == AUDIT:
            losses.record(tensors)
        if not watcher.steps:
            watcher.training_thread, self._devices = get_ident(), devices(tensors) or self._devices
        while watcher.awaiting:
            loop = watcher.awaiting.popitem()[0]
            if loop is self._own:
                continue
            if loop.current is not None:
                loop.current.calls_before_backward = loop.current.calls
            if not loop.trains and not self._evaluates_endlessly(loop):
                loop.backward_passes += 1
                loop.trains = loop.backward_passes >= _BACKWARD_PASSES_TO_TRAIN
                if loop.trains:
                    self._note_training(loop, devices(tensors) or self._devices)
            if (loop.trains or loop.takes_with_gradients) and loop not in self._fed_by:
                self._fed_by.append(loop)
            if loop.rhythm.heeds_steps and loop.full_at is None and self._is_first_run:
                watcher.note_beat(loop, BACKWARD)

    def _evaluates_endlessly(self, loop: Loop) -> bool:
        """Whether one iterator serves all of a loader's evaluations, so that no new pass tells them apart."""
        watcher, current = self._probe.watcher, loop.current
        if loop.takes_with_gradients or loop.loader.samples is None or current is None or current.length:
            return False
        steps, loop.fed_step = watcher.steps - loop.fed_step, watcher.steps
        return steps > 1 and any(other.trains for other in watcher.loops.values())

    def _note_training(self, loop: Loop, on: list[str]) -> None:
        watcher = self._probe.watcher
        watcher.training_thread = get_ident()
        began = loop.window.began if loop.window else 0
        for other in watcher.loops.values():  # a framework may have tried its validation on a few batches
            is_earlier = other.window is not None and other.window.batches and other.window.now < began
            if is_earlier and not (other.takes_with_gradients or other.trains or other.full_at):
                other.window, other.backward_passes = None, 0
        recorder.emit(events.Trains(loop=loop.key, devices=on, thread=thread_number()))

    @observer
    def after_optimizer(self, optimizer: Any) -> None:
        if self._capturing is not None:
            self._capturing.optimizers.append(id(optimizer))
        else:
            self._note_optimizer(id(optimizer))

    def _note_optimizer(self, identity: int) -> None:
        if identity != self._optimizer:
            self._other_steps += 1
            if self._optimizer and self._other_steps < _STEPS_TO_REPLACE_AN_OPTIMIZER:
                return
            is_first, self._optimizer = not self._optimizer, identity
            if is_first:  # backward passes stood for steps until now
                self._probe.watcher.steps = 0
                self._forget_own_loop()
        self._other_steps, watcher = 0, self._probe.watcher
        for loop in self._fed_by:
            if loop.rhythm.heeds_steps and loop.full_at is None and self._is_first_run:
                watcher.note_beat(loop, OPTIMIZER)
        self._end_step()

    @observer
    def _end_step(self) -> None:
        watcher = self._probe.watcher
        if watcher.inside is not None and watcher.inside.loop.thread == get_ident():
            return  # it is part of a fetch
        watcher.steps += 1
        if self._fed_by:
            self._fed_by.clear()
            if self._unfed:
                self._forget_own_loop()
            return
        self._unfed += 1
        plan = watcher.plan
        if plan.mode == AUDIT and watcher.tour.has_cut and self._unfed > _REPLAYED_PASSES * plan.batches:
            watcher.stop(None, None)  # it goes on with stored batches, as under itertools.cycle
        if self._unfed >= _UNFED_STEPS and self._is_first_run and (self._own or worker_info() is None):
            self._count_as_a_batch()

    def _forget_own_loop(self) -> None:
        self._unfed = 0
        if self._own is not None and self._own.full_at is None:
            self._probe.watcher.drop_pass(self._own)

    def _count_as_a_batch(self) -> None:
        """One that is never waited for."""
        watcher = self._probe.watcher
        loop = self._own = self._own or self._new_loop()
        if loop.current is None:
            current = watcher.begin_pass(loop, None)
            current.may_hang = False
            watcher.enter(current)
            watcher.started(current, NO_SETTINGS, [])
        assert loop.current is not None
        watcher.enter(loop.current)
        watcher.inside = None
        watcher.after_batch(loop.current, None)

    def _new_loop(self) -> Loop:
        site = user_site()
        known = KnownLoader(f"{site_key(site)}:steps", site, "The training loop", None, "steps")
        known.call = ""
        recorder.emit(known.seen(NO_SETTINGS))
        loop = self._probe.watcher.loop_for(known, site)
        loop.trains = True
        self._note_training(loop, self._devices)
        return loop


_steps_of = functools.cache(Steps)
