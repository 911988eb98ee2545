"""The one way in which the probe patches a library. An error of a hook's own never reaches the script.

A hook is called as `hook(original, ...)`. If it fails, it is turned off and reported, and the script gets
what `original` returned or raised. An original that had not run yet runs then, with the script's arguments.
"""

from __future__ import annotations

import functools
from typing import Any, Callable

from ..protocol.marks import is_user_file
from .recorder import Fuse, codes_in, is_from_signal_handler

Function = Callable[..., Any]


class _Call:
    """What became of one call of the script's. A slot stays empty until there is something to put in it."""

    __slots__ = ("error", "original", "result")
    error: BaseException
    original: Function
    result: Any

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            self.result = result = self.original(*args, **kwargs)
        except BaseException as error:
            self.error = error
            raise
        return result

    def run_instead(self, function: Function, is_ours: bool, /, *args: Any, **kwargs: Any) -> Any:
        try:
            self.result = result = function(*args, **kwargs)
        except BaseException as error:
            if not is_ours or any(is_user_file(code.co_filename) for code in codes_in(error)):
                self.error = error
            raise
        return result

    def conclude(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Ends the call as if there had been no hook."""
        if hasattr(self, "error"):
            try:
                raise self.error
            finally:
                del self.error
        return self.result if hasattr(self, "result") else self.original(*args, **kwargs)


def routed(original: Function, hook: Function, fuse: Fuse) -> Function:
    """A function that passes its calls through `hook(original, ...)`, until `fuse` blows."""

    def patched(*args: Any, **kwargs: Any) -> Any:
        if fuse.is_blown:
            return original(*args, **kwargs)
        call = _Call()
        call.original = original
        try:
            return hook(call.run, *args, **kwargs)
        except BaseException as error:
            if error is getattr(call, "error", None):
                del call.error  # or a cycle through its traceback would keep the script's objects alive
                raise
            if not isinstance(error, Exception) or is_from_signal_handler(error):
                raise
            if not (isinstance(error, TypeError) and _is_wrong_call(original, args, kwargs)):
                fuse.blow(hook, error)
        return call.conclude(args, kwargs)  # out here, so that our error is not the context of the script's

    return patched


def _is_wrong_call(original: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Arguments that the original refuses too are no fault of the hook's."""
    import inspect

    try:
        signature = inspect.signature(original)
    except Exception:
        return False
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return True
    return False


def around(owner: Any, name: str, hook: Function) -> None:
    """Route `owner.name(...)` through `hook(original, ...)`."""
    _patch(owner, name, hook, Fuse())


def steer(owner: Any, name: str, hook: Function) -> None:
    """`around`, for a hook that applies a trial's settings or audits its data. Its fault voids the trial."""
    _patch(owner, name, hook, Fuse(voids_trial=True))


class Hooks:
    """Those of one phase of a process. Once they are retired, their calls go straight to the originals."""

    def __init__(self) -> None:
        self._fuses: list[Fuse] = []
        self._is_retired = False

    def around(self, owner: Any, name: str, hook: Function) -> None:
        self._add(owner, name, hook, Fuse())

    def steer(self, owner: Any, name: str, hook: Function) -> None:
        self._add(owner, name, hook, Fuse(voids_trial=True))

    def _add(self, owner: Any, name: str, hook: Function, fuse: Fuse) -> None:
        if not self._is_retired:  # A library may be imported only after the phase that waited for it.
            self._fuses.append(fuse)
            _patch(owner, name, hook, fuse)

    def retire(self) -> None:
        """Nothing is unpatched, since a library may have put a patch of its own on top."""
        self._is_retired = True
        for fuse in self._fuses:
            fuse.is_blown = True


def _patch(owner: Any, name: str, hook: Function, fuse: Fuse) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(routed(original, hook, fuse)))


def instead(original: Any, function: Function) -> Function:
    """`function`, to be called in the original's place. What it returns or raises is the script's."""
    return functools.partial(original.__self__.run_instead, function, False)


def our_own_instead(original: Any, function: Function) -> Function:
    """`instead`, for a replacement that is the probe's. Only errors from the user's code are the script's."""
    return functools.partial(original.__self__.run_instead, function, True)


def ahead_of(original: Any, function: Callable[[], object]) -> None:
    """Does early what the original would do first. What it raises is the script's."""
    instead(original, function)()
    del original.__self__.result


def for_later(original: Any) -> Function:
    """The library's function itself. What a hook is handed holds on to its last result."""
    function: Function = original.__self__.original
    return function
