"""The timeouts and retries that a script loses when its tasks run inline."""

import ast

from loaderdoctor.probe.protocol.syntax import called_name
from loaderdoctor.record.result import Loader
from loaderdoctor.source.project import Project

_WAITS = ("result", "exception", "map", "wait", "as_completed", "next")
_RETRIES = ("max_retries", "retry_exceptions")


def lost_inline(project: Project, loader: Loader) -> list[str]:
    places = filter(None, (loader.created_at, loader.iterated_at, loader.fetched_at))
    modules = dict.fromkeys(filter(None, (project.module(place.file) for place in places)))
    calls = [node for module in modules for node in ast.walk(module) if isinstance(node, ast.Call)]
    is_ray = loader.traits.tuned_as == "ray"
    has_async = any(called_name(call).endswith("_async") for call in calls)
    timed = [call for call in calls if _has_timeout(call, is_ray, has_async)]
    lost = []
    if timed:
        lines = ", ".join(dict.fromkeys(str(project.place_of(call)) for call in timed))
        lost.append(
            f"The timeout at {lines} no longer applies: a task that hangs now stops the loop for good."
        )
    for call in calls if is_ray else ():
        retries = [ast.unparse(one) for one in call.keywords if one.arg in _RETRIES]
        if retries and _is_about(project, call, loader.dataset):
            asked = f"{', '.join(retries)} at {project.place_of(call)}"
            lost.append(
                f"Ray's retries are removed ({asked}): an error in {loader.dataset} now ends the run."
            )
    return lost


def _has_timeout(call: ast.Call, is_ray: bool, has_async: bool) -> bool:
    name = called_name(call)
    given = [one.value for one in call.keywords if one.arg == "timeout"]
    if is_ray:
        waits = ast.unparse(call.func) in ("ray.get", "ray.wait")
    else:
        waits = name in _WAITS or (name == "get" and has_async)
        is_direct = name == "get" and called_name(getattr(call.func, "value", call)).endswith("_async")
        given += call.args[:1] if name in ("result", "exception") or is_direct else []
    return waits and any(ast.unparse(one) != "None" for one in given)


def _is_about(project: Project, call: ast.Call, task: str) -> bool:
    """As its decorator, or in one statement with its name."""
    name = task.rpartition(".")[2]
    statement = next(one for one in project.around(call) if isinstance(one, ast.stmt))
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name == name
    return called_name(call) == "options" or any(
        getattr(one, "id", "") == name for one in ast.walk(statement)
    )
