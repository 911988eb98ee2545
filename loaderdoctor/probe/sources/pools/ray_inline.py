"""Results of Ray tasks that ran in the caller. They must go on working when a hook that watches is off."""

from __future__ import annotations

from typing import Any

from ...core.hooks import instead, steer


class Ready:
    """Stands in for the ObjectRef of a task that ran in the caller."""

    def __init__(self, value: Any, error: Exception | None) -> None:
        self.value = value
        self.error = error

    def get(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


def install(ray: Any) -> None:
    """Before any other hook, so that these lie beneath."""
    steer(ray.remote_function.RemoteFunction, "_remote", _send)
    steer(ray.actor.ActorMethod, "_remote", _send)
    steer(ray, "get", _get)
    steer(ray, "wait", _wait)


def value_of(argument: Any) -> Any:
    return argument.get() if isinstance(argument, Ready) else argument


def _holds_ready(references: Any) -> bool:
    return isinstance(references, (list, tuple)) and any(isinstance(one, Ready) for one in references)


def _send(
    original: Any, remote: Any, args: Any = None, kwargs: Any = None, *more: Any, **options: Any
) -> Any:
    def send() -> Any:
        named = {name: value_of(value) for name, value in (kwargs or {}).items()}
        return original(remote, list(map(value_of, args or ())), named, *more, **options)

    return instead(original, send)()


def _get(original: Any, object_refs: Any, **options: Any) -> Any:
    def each() -> list[Any]:
        return [one.get() if isinstance(one, Ready) else original(one, **options) for one in object_refs]

    if isinstance(object_refs, Ready):
        return instead(original, object_refs.get)()
    return instead(original, each)() if _holds_ready(object_refs) else original(object_refs, **options)


def _wait(original: Any, ray_waitables: Any, *, num_returns: int = 1, **options: Any) -> Any:
    def split() -> tuple[list[Any], list[Any]]:
        ready = [one for one in ray_waitables if isinstance(one, Ready)][:num_returns]
        remote = [one for one in ray_waitables if not isinstance(one, Ready)]
        if len(ready) < num_returns:
            ready += original(remote, num_returns=num_returns - len(ready), **options)[0]
        taken = set(ready)
        return ready, [one for one in ray_waitables if one not in taken]

    if _holds_ready(ray_waitables):
        return instead(original, split)()
    return original(ray_waitables, num_returns=num_returns, **options)
