"""Does once what gives the same value for every sample."""

import ast
import math
from collections.abc import Iterator
from functools import partial

from loaderdoctor.cures import names
from loaderdoctor.cures.copies import copy_of, places_to_copy
from loaderdoctor.cures.cure import SHARE_OF_FREE_MEMORY, WORTH_A_CURE, Cure, LeftOut, Proposal
from loaderdoctor.cures.extraction import Extraction, noun_of
from loaderdoctor.cures.parts import Part, best_first, parts_of
from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.editing import Editing, Rewrite
from loaderdoctor.fix.source import Source
from loaderdoctor.record.units import size

_SAMPLES_FOR_EACH_KEY = 4
_MOST_KEYS_IN_A_SAMPLE = 8
# `cp -p` and `rsync` keep st_mtime, and a link may be turned to another file of the same age.
_STAMPS = {"inode": "st_ino", "changed": "st_ctime"}


def propose(survey: Survey) -> Iterator[Proposal]:
    for part, saves in best_first([(one, _saves(one)) for one in parts_of(survey)]):
        if saves >= WORTH_A_CURE:
            summary = f"{_deed(part)} once, and not for each sample"
            proposal = Proposal(summary, survey.place_of(part.nodes[0]), saves, list(part.nodes))
            yield proposal.made_by(partial(_plan, part))


def _deed(part: Part) -> str:
    last = part.nodes[-1]
    if (
        len(part.nodes) == 1
        and isinstance(last, ast.Call)
        and not isinstance(part.survey.parent(last), ast.Assign)
    ):
        return f"Call {names.noun_for(last)}()"
    return f"Work out `{noun_of(part).replace('_and_', '` and `')}`"


def _saves(part: Part) -> float:
    kinds = {part.survey.kind(one) for one in part.outputs.values()}
    is_seldom_new = len(set(part.keys)) * _SAMPLES_FOR_EACH_KEY <= len(part.keys)
    can_be_kept = not kinds & {"handle", "code", ""} and (_has_plain_inputs(part) or _reads_only_self(part))
    is_lazy = any(
        _is_used_up(part.survey.type(one))
        for one in part.outputs.values()
        if part.survey.kind(one) == "other"
    )
    return part.share if is_seldom_new and can_be_kept and not is_lazy else 0


def _is_used_up(kind: str) -> bool:
    """As an iterator is, and an image that still has its file."""
    return kind.partition(".")[0] in ("builtins", "itertools", "_csv", "csv", "posix", "PIL")


def _has_plain_inputs(part: Part) -> bool:
    return all(part.survey.kind(one) == "plain" for one in part.given)


def _reads_only_self(part: Part) -> bool:
    variables = {one.id for given in part.given for one in ast.walk(given) if isinstance(one, ast.Name)}
    return variables == {"self"} and part.survey.is_method(part.function) and len(set(part.keys)) == 1


def room_for(part: Part) -> int:
    """Twice the inputs that were seen, since a validation set brings its own."""
    runs = min(_MOST_KEYS_IN_A_SAMPLE, math.ceil(part.survey.runs(part.nodes[0]) / len(part.keys)))
    return 2 * len(set(part.keys)) * runs


def keep_by_inputs(extraction: Extraction, room: int, editing: Editing) -> None:
    """With each file's identity and time of change among them, so that a new file is read anew."""

    def stamp(field: str, path: ast.expr, source: Source, arguments: dict[ast.expr, str]) -> str:
        return f"{source.imported('os')}.stat({arguments[path]}).{field}"

    for path in extraction.part.paths:
        for name, field in _STAMPS.items():
            extraction.more[names.unused(name, extraction.more)] = partial(stamp, field, path)
    # Without it, 1 and 1.0 would share a result.
    typed = ", typed=True" if len(extraction.part.given) > len(extraction.part.paths) else ""
    extraction.as_a_function(
        editing, lambda source: f"{source.imported('functools')}.lru_cache(maxsize={room}{typed})"
    )


def _plan(part: Part, proposal: Proposal) -> Rewrite:
    survey, is_keyed = part.survey, _has_plain_inputs(part)
    part.check_it_is_plain()
    part.check_its_files(proposal, part.paths if is_keyed else [])
    if not is_keyed and (why := survey.changes.within(part.given)):
        raise LeftOut(why)
    room, free = room_for(part), survey.model.machine.memory_available
    if (needed := part.size * room * survey.processes) > SHARE_OF_FREE_MEMORY * free:
        raise LeftOut(f"Each worker would keep its own copy: up to {size(needed)}, and {size(free)} is free.")
    copies = places_to_copy(part)
    noun, reads = noun_of(part), any(one["opened"] or one["paths"] for one in survey.within(part.nodes))
    why = "The same for every sample, so it is worked out once"
    why += ", and again only if the file changes." if is_keyed and part.paths else "."

    def write(editing: Editing) -> None:
        wish = f"{'load' if reads else 'make'}_{noun}" if is_keyed else noun
        extraction = Extraction(part, names.new_name(survey, editing, wish, is_attribute=not is_keyed), why)
        for place in copies:
            source, node = editing.sources.find(survey.project, place)
            pattern = copy_of(survey, place, source)
            if place is part.outputs.get(""):
                extraction.after = pattern
            else:
                source.wrap(node, pattern)
        if is_keyed:
            keep_by_inputs(extraction, room, editing)
        else:
            extraction.as_a_property(editing)

    return write


CURE = Cure("hoist", propose)
