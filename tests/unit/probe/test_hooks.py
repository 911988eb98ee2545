"""What a caller sees of a hook that fails."""

import gc
import signal
import types
import weakref

import pytest

from loaderdoctor.probe.core.hooks import around, instead, our_own_instead, steer
from loaderdoctor.probe.core.recorder import observer, recorder


@pytest.fixture
def faults(monkeypatch):
    seen = []
    monkeypatch.setattr(recorder, "emit", seen.append)
    return seen


def library(hook, error=None, route=around):
    calls = []

    def work(value):
        calls.append(value)
        if error:
            raise error
        return calls

    owner = types.SimpleNamespace(work=work, calls=calls)
    route(owner, "work", hook)
    return owner


def fails_first(original, value):
    return value.missing


def fails_last(original, value):
    try:
        return original(value)
    finally:
        value.missing()


def takes_other_arguments(original):
    return original()


BROKEN = [fails_first, fails_last, takes_other_arguments]


@pytest.mark.parametrize("hook", BROKEN)
def test_the_original_runs_once_and_the_fault_is_reported_once(faults, hook):
    owner = library(hook)
    assert owner.work(1) is owner.calls and owner.work(2) == [1, 2]
    (fault,) = faults
    assert fault.message.startswith(hook.__name__) and not fault.voids_trial


@pytest.mark.parametrize("hook", BROKEN)
@pytest.mark.parametrize("kind", [AttributeError, StopIteration, KeyboardInterrupt])
def test_the_originals_error_arrives_without_ours(faults, hook, kind):
    error = kind()
    owner = library(hook, error)
    with pytest.raises(kind) as caught:
        owner.work(1)
    assert caught.value is error and error.__context__ is None
    assert owner.calls == [1] and len(faults) == 1


def test_a_hook_that_applies_settings_voids_its_trial(faults):
    library(fails_first, route=steer).work(1)
    assert faults[0].voids_trial


def test_the_callers_own_errors_are_no_fault(faults):
    owner = library(lambda original, value: original(value), KeyError())
    with pytest.raises(KeyError):
        owner.work(1)
    with pytest.raises(TypeError, match="work"):
        owner.work(1, 2)
    assert not faults


def test_a_replacement_answers_for_the_original(faults):
    def replaces_then_fails(original, value):
        return instead(original, int)(value).missing

    owner = library(replaces_then_fails)
    with pytest.raises(ValueError):
        owner.work("one")
    assert not faults
    assert (owner.work("1"), owner.calls, len(faults)) == (1, [], 1)


def test_our_own_replacement_passes_on_only_the_users_errors(faults):
    owner = library(lambda original, build: our_own_instead(original, build)())
    with pytest.raises(ZeroDivisionError):
        owner.work(lambda: 1 / 0)
    assert not faults
    assert owner.work(len) == [len] and len(faults) == 1


def test_a_signal_handler_may_raise_inside_the_probe(faults):
    def time_out(number, frame):
        raise TimeoutError

    interrupted = observer(lambda: signal.raise_signal(signal.SIGUSR1))
    before = signal.signal(signal.SIGUSR1, time_out)
    try:
        with pytest.raises(TimeoutError):
            library(lambda original, value: interrupted()).work(1)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert not faults


def test_an_error_keeps_nothing_alive():
    """An iterator that outlived its StopIteration would keep its workers."""
    owner, value = types.SimpleNamespace(next=next), (item for item in ())
    around(owner, "next", lambda original, iterator: original(iterator))
    gone = weakref.ref(value)
    gc.disable()
    try:
        with pytest.raises(StopIteration):
            owner.next(value)
        del value
        assert gone() is None
    finally:
        gc.enable()
