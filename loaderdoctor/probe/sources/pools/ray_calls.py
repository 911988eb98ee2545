"""Hooks for Ray's driver: its tasks, its actor calls, and the two trials that change how they run."""

from __future__ import annotations

import functools
import sys
from time import perf_counter_ns
from typing import Any

from ...core.hooks import ahead_of, around, instead, steer
from ...core.sites import site_of, stack
from ...inspect import signatures
from ...protocol.marks import PROBE_FOLDER, is_user_file
from ...protocol.plan import AUDIT
from ...protocol.rows import PACK_ARGUMENTS
from . import ray_clusters, ray_inline, ray_workers, transfers
from .callers import Callers, one
from .pool import Pool
from .ray_inline import Ready
from .tasks import Task

_PLUMBING = (
    "ray.remote_function",
    "ray.actor",
    "ray._private.auto_init_hook",
    "ray.util.tracing.tracing_helper",
)
_MAX_PENDING = 100_000
_CALL = "Ray"


def install(callers: Callers, module: Any) -> None:
    ray, plan = module, callers.plan
    if callers.watches:
        ray_clusters.install(callers.probe.imports)
    is_tuned = (plan.loader or "").endswith(f":{_CALL}")
    if is_tuned and plan.settings.get("num_workers") == 0:
        ray_inline.install(ray)
    driver, route = _Driver(callers, ray), steer if is_tuned else around
    route(ray.remote_function.RemoteFunction, "_remote", driver.task)
    route(ray.actor.ActorMethod, "_remote", driver.actor_call)
    if callers.watches:
        around(ray, "get", driver.get)
        around(ray, "wait", driver.wait)
        around(ray.ObjectRefGenerator, "__next__", driver.next_of_stream)
        ray_workers.install(ray)


class _Driver:
    def __init__(self, callers: Callers, ray: Any) -> None:
        self.callers = callers
        self.ray = ray
        self._get = ray.get
        self._pools: dict[Any, Pool] = {}
        self._pending: dict[Any, Any] = {}  # call sites, by a key that does not keep the object alive
        self._ready: dict[Any, Any] = {}  # likewise: counted already, and still to be unpacked by `get`
        self._stored: dict[tuple[str, str], tuple[Any, Any]] = {}

    def task(self, original: Any, remote: Any, args: Any = None, kwargs: Any = None, **options: Any) -> Any:
        plain = options.get("num_returns") in (None, 1) and not options.get("num_gpus")
        plain = plain and not (options.get("runtime_env") or ray_workers.is_special(remote._function))
        why_remote = None if plain else "This task needs Ray's GPUs, environment or several results."
        send = functools.partial(original, remote, **options)
        return self._send(original, send, remote._function, args, kwargs, why_remote)

    def actor_call(
        self, original: Any, method: Any, args: Any = None, kwargs: Any = None, *more: Any, **options: Any
    ) -> Any:
        def function() -> None: ...

        actor = _actor_of(method)
        if actor is None:  # the script has let go of it, and Ray says so
            return original(method, args, kwargs, *more, **options)
        described = actor._ray_actor_creation_function_descriptor
        function.__qualname__ = f"{described.class_name}.{method._method_name}"
        signature = actor._ray_method_signatures.get(method._method_name, ())
        vars(function)["parameters"] = [parameter.name for parameter in signature]

        def send(args: Any, kwargs: Any) -> Any:
            return original(method, args, kwargs, *more, **options)

        return self._send(
            original, send, function, args, kwargs, "An actor's state lives in its own process."
        )

    def _send(
        self, original: Any, send: Any, function: Any, args: Any, kwargs: Any, why_remote: str | None
    ) -> Any:
        args, kwargs = list(args or ()), kwargs or {}
        callers, frame = self.callers, _calling_frame()
        in_driver = self.ray._private.worker.global_worker.mode != self.ray.WORKER_MODE
        if not (in_driver and is_user_file(frame.f_code.co_filename) and callers.is_the_loop()):
            return send(args=args, kwargs=kwargs)
        if not self.ray.is_initialized():
            ahead_of(original, self.ray._private.auto_init_hook.auto_init_ray)
        pool = self._pool(frame, function, why_remote)
        names = getattr(function, "parameters", None) or signatures.parameter_names(function, len(args))
        site = callers.site_for(pool, function, frame)
        if site is not None:
            named = {**dict(zip(names, args)), **kwargs}
            site.note(function, named)
            if site.arguments is not None:
                given = [*enumerate(args), *kwargs.items()]
                site.arguments.note_references(
                    [str(place) for place, value in given if isinstance(value, self.ray.ObjectRef)]
                )
                site.arguments.note(named)

        def hand_over() -> Any:
            if pool.settings["executor"] == "inline":
                task = Task(function, site.tag) if site and callers.plan.mode == AUDIT else function
                return instead(original, self._run_here)(task, args, kwargs)
            named = [self._once(pool, name, arg) for name, arg in zip(names, args)] + args[len(names) :]
            return send(
                args=named, kwargs={name: self._once(pool, name, arg) for name, arg in kwargs.items()}
            )

        if site is None:
            return hand_over()
        began = perf_counter_ns()
        references = callers.send(site, 1, hand_over)
        transfers.record(site.tag, PACK_ARGUMENTS, perf_counter_ns() - began)
        if len(self._pending) > _MAX_PENDING:
            self._pending.clear()  # results that the script never asks for
        self._pending[self._key(references[0] if isinstance(references, list) else references)] = site
        return references

    def _pool(self, frame: Any, function: Any, why_remote: str | None) -> Pool:
        place = frame.f_code, frame.f_lineno
        if place not in self._pools:
            pool = self._pools[place] = self.callers.pool_at(site_of(frame), _CALL, "ray")
            size = (
                int(self.ray.cluster_resources().get("CPU", 1)) if not hasattr(function, "parameters") else 1
            )
            pool.settings = {"executor": "process", "num_workers": max(1, size)}
            pool.known.fixed = {"inline": why_remote} if why_remote else {}
            if self.callers.probe.tuning.claims(pool.known.key):
                asked = self.callers.plan.settings
                if asked.get("num_workers") == 0 and not why_remote:
                    pool.settings.update(executor="inline", num_workers=0)
                elif "send_once" in asked:
                    pool.settings["send_once"] = asked["send_once"]
        return self._pools[place]

    def _once(self, pool: Pool, name: str, value: Any) -> Any:
        if name not in pool.settings.get("send_once", ()) or isinstance(value, self.ray.ObjectRef):
            return value
        if self._stored.get((pool.known.key, name), (self,))[0] is not value:
            self._stored[pool.known.key, name] = value, self.ray.put(value)
        return self._stored[pool.known.key, name][1]

    def _run_here(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Ready:
        def fetched(value: Any) -> Any:
            """Anew for each call, as in the patch."""
            return self._get(value) if isinstance(value, self.ray.ObjectRef) else ray_inline.value_of(value)

        try:
            named = {name: fetched(value) for name, value in kwargs.items()}
            return Ready(function(*map(fetched, args), **named), None)
        except Exception as error:
            import traceback

            wrapped = self.ray.exceptions.RayTaskError(
                signatures.name_of(function), traceback.format_exc(), error
            )
            return Ready(None, wrapped.as_instanceof_cause())

    def _key(self, reference: Any) -> Any:
        return reference.binary() if isinstance(reference, self.ray.ObjectRef) else id(reference)

    def _site(self, references: Any) -> Any:
        return next(filter(None, (self._pending.get(self._key(each)) for each in references)), None)

    def _claim(self, references: Any) -> int:
        return sum(self._pending.pop(self._key(each), None) is not None for each in references)

    def get(self, original: Any, object_refs: Any, **options: Any) -> Any:
        references = object_refs if isinstance(object_refs, list) else [object_refs]
        counted = [self._ready.pop(self._key(each), None) for each in references] if self._ready else []
        site = self._site(references) or next(filter(None, counted), None)
        return self.callers.take(site, lambda _: self._claim(references), original, object_refs, **options)

    def _keep_ready(self, references: Any, site: Any) -> None:
        if len(self._ready) > _MAX_PENDING:
            self._ready.clear()
        self._ready.update(dict.fromkeys(map(self._key, references), site))

    def next_of_stream(self, original: Any, stream: Any) -> Any:
        site = self._site([stream])
        reference = self.callers.take(site, one, original, stream)
        self._keep_ready([reference], site)
        return reference

    def wait(self, original: Any, ray_waitables: Any, **options: Any) -> Any:
        site = self._site(ray_waitables) if isinstance(ray_waitables, list) else None

        def claim(lists: Any) -> int:
            finished = [found for found in lists[0] if not isinstance(found, self.ray.ObjectRefGenerator)]
            self._keep_ready(finished, site)
            return self._claim(finished)

        return self.callers.take(site, claim, original, ray_waitables, **options)


def _actor_of(method: Any) -> Any:
    """Up to Ray 2.47 a method holds its actor by a weak reference."""
    return method._actor if hasattr(method, "_actor") else method._actor_ref()


def _calling_frame() -> Any:
    frames = (frame for frame in stack() if not frame.f_code.co_filename.startswith(PROBE_FOLDER))
    return next(
        (frame for frame in frames if frame.f_globals.get("__name__") not in _PLUMBING), sys._getframe()
    )
