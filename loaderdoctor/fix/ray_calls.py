"""Turns `ray.get(task.remote(...))` into a plain call, where the references go nowhere else."""

from typing import Any

import libcst as cst
import libcst.matchers as match

from loaderdoctor.fix.source import NoSafeEdit, Source
from loaderdoctor.record.base import Location


def _of_ray(name: str) -> Any:
    return match.Attribute(match.Name("ray"), match.Name(name))


_SENDS = match.Call(func=match.Attribute(match.Name(), match.Name("remote")))
_GETS = match.Call(func=_of_ray("get"), args=[match.Arg(_SENDS | match.ListComp(elt=_SENDS), keyword=None)])


def call_directly(source: Source, place: Location) -> None:
    found = source.at(place, _GETS)
    if len(found) != 1 or source.find(_of_ray("put")):
        raise NoSafeEdit("Ray's references travel beyond that line.")
    inner = found[0].args[0].value
    sent: Any = inner.elt if isinstance(inner, cst.ListComp) else inner
    if any(match.findall(one, _SENDS) for one in sent.args):
        raise NoSafeEdit("One task is given another's result.")
    plain = sent.with_changes(func=_plain_function(source, sent.func.value))
    source.replace(found[0], plain if sent is inner else inner.with_changes(elt=plain))


def _plain_function(source: Source, task: cst.Name) -> cst.BaseExpression:
    name = match.Name(task.value)
    wraps = match.Call(func=_of_ray("remote"), args=[match.Arg(match.Name(), keyword=None)])
    if len(assigned := source.find(match.Assign([match.AssignTarget(name)], wraps))) == 1:
        function: cst.Name = assigned[0].value.args[0].value
        if function.value != task.value:
            return function.deep_clone()
    decorator = match.Decorator(_of_ray("remote") | match.Call(func=_of_ray("remote")))
    defined = source.find(match.FunctionDef(name, decorators=[decorator]))
    if not defined or len(source.find(name)) != 2:
        raise NoSafeEdit(f"{task.value} is used as a Ray task elsewhere too.")
    source.replace(defined[0].decorators[0], cst.RemoveFromParent())
    return task
