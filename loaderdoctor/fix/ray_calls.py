"""Changes a line that sends Ray tasks: into plain calls, or so that an argument is sent only once."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import libcst as cst
import libcst.matchers as match

from loaderdoctor.fix.arguments import Arguments
from loaderdoctor.fix.source import Source
from loaderdoctor.record.base import Location
from loaderdoctor.source.refusal import NoSafeEdit

_STAYS_THE_SAME = "Only you know from which line on that argument stays the same."
_TRAVEL = "Ray's references travel beyond that line."


def _of_ray(name: str) -> Any:
    return match.Attribute(match.Name("ray"), match.Name(name))


_WITH_OPTIONS = match.Call(func=match.Attribute(match.Name(), match.Name("options")))
_SENDS = match.Call(func=match.Attribute(match.Name() | _WITH_OPTIONS, match.Name("remote")))


def call_directly(source: Source, place: Location, references: Mapping[str, bool] | None) -> None:
    """`references` are the arguments that Ray fetched for the task. None if that was not watched."""
    found = source.at(place, _SENDS)
    if len(found) != 1:
        raise NoSafeEdit(f"{place} does not send just one task.")
    if references is None and source.find(_of_ray("put")):
        raise NoSafeEdit(_TRAVEL)
    sent = found[0]
    task = sent.func.value if isinstance(sent.func.value, cst.Name) else sent.func.value.func.value
    plain = sent.with_changes(func=_plain_function(source, task), args=_fetched(sent, references or {}))
    holder = source.parent(sent)
    is_listed = isinstance(holder, cst.ListComp) and holder.elt is sent
    sending, result = (holder, holder.with_changes(elt=plain)) if is_listed else (sent, plain)
    user = source.parent(sending)
    if match.matches(user, match.Assign([match.AssignTarget(match.Name())])):
        source.replace(sending, result)
        for use in source.uses_of(user.targets[0].target):
            source.replace(_get_of(source, use), use.deep_clone())
    else:
        source.replace(_get_of(source, sending), result)


def send_once(source: Source, place: Location, task: str, parameters: list[str]) -> None:
    """Stores each of those arguments before the loop, if nothing in the loop may change it."""
    found = source.at(place, match.Call(func=match.Attribute(attr=match.Name("remote"))))
    if len(found) != 1:
        raise NoSafeEdit(f"{place} does not send just one task.")
    around = takewhile(lambda one: not isinstance(one, cst.FunctionDef), source.ancestors(found[0]))
    loops = [one for one in around if isinstance(one, cst.For | cst.While)]
    defined = source.find(match.FunctionDef(match.Name(task.rpartition(".")[2])))
    if not loops or len(defined) != 1:
        raise NoSafeEdit(_STAYS_THE_SAME)
    order = [one.name.value for one in defined[0].params.params if one.name.value != "self"]
    arguments = Arguments(found[0], order)
    for parameter in parameters:
        given = arguments.get(parameter)
        if not isinstance(given, cst.Name):
            raise NoSafeEdit(_STAYS_THE_SAME)
        mentions = [one for one in match.findall(loops[-1], match.Name(given.value)) if one is not given]
        if not all(_only_reads(source, one) for one in mentions):
            raise NoSafeEdit(f"The loop may change {given.value}, so it cannot be stored once before it.")
        stored = source.unused_name(f"{given.value}_ref")
        source.require("ray")
        source.insert_before(loops[-1], f"{stored} = ray.put({given.value})")
        source.replace(given, cst.Name(stored))


def _only_reads(source: Source, name: cst.CSTNode) -> bool:
    given = source.parent(name)
    harmless = match.Call(match.Name("len") | match.Attribute(attr=match.Name("remote")))
    return isinstance(given, cst.Arg) and match.matches(source.parent(given), harmless)


def _get_of(source: Source, references: cst.CSTNode) -> cst.CSTNode:
    given = source.parent(references)
    call: cst.CSTNode = source.parent(given)
    if not isinstance(given, cst.Arg) or not match.matches(call, match.Call(_of_ray("get"))):
        raise NoSafeEdit(_TRAVEL)
    return call


def _fetched(sent: cst.Call, references: Mapping[str, bool]) -> list[cst.Arg]:
    """Ray hands a task the value behind a reference, so the plain call must fetch it."""
    if not all(references.values()):
        raise NoSafeEdit("An argument is one of Ray's references in some calls, and not in others.")
    if references and any(one.star for one in sent.args):
        raise NoSafeEdit("Some of the task's unpacked arguments are Ray's references.")
    return [
        one.with_changes(value=cst.Call(cst.parse_expression("ray.get"), [cst.Arg(one.value)]))
        if (one.keyword.value if one.keyword else str(place)) in references
        else one
        for place, one in enumerate(sent.args)
    ]


def _plain_function(source: Source, task: cst.Name) -> cst.BaseExpression:
    name = match.Name(task.value)
    remote = _of_ray("remote") | match.Call(func=_of_ray("remote"))
    wraps = match.Call(func=remote, args=[match.Arg(match.Name(), keyword=None)])
    if len(assigned := source.find(match.Assign([match.AssignTarget(name)], wraps))) == 1:
        function: cst.Name = assigned[0].value.args[0].value
        if function.value != task.value:
            return function.deep_clone()
    decorator = match.Decorator(remote)
    defined = source.find(match.FunctionDef(name, decorators=[decorator]))
    if not defined or len(source.find(name)) != 2:
        raise NoSafeEdit(f"{task.value} is used as a Ray task elsewhere too.")
    source.replace(defined[0].decorators[0], cst.RemoveFromParent())
    return task
