"""The parts of a function that could move into a function of their own, and what they take and give."""

import ast
import functools
import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeVar

from loaderdoctor.cures.cure import WORTH_A_CURE, LeftOut, Proposal
from loaderdoctor.cures.survey import Code, Survey
from loaderdoctor.probe.protocol.survey import UNSEEN_EFFECT, WHOLE_SELF, hands_self_on, is_self
from loaderdoctor.probe.protocol.syntax import bound_by, changed_in_place, holder_of, locals_of, names_in

Ranked = TypeVar("Ranked")
_MOST_STATEMENTS = 24
_ABOUT_AS_MUCH = 0.02  # of a sample's time
_EXPRESSIONS = (ast.Call, ast.Subscript, ast.Attribute, ast.BinOp, ast.ListComp, ast.DictComp)
_COMPREHENSIONS = (ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp)
_CONDITIONAL = (ast.If, ast.IfExp, ast.BoolOp, ast.For, ast.While, *_COMPREHENSIONS)
_CANNOT_MOVE = (
    *(ast.Yield, ast.YieldFrom, ast.Await, ast.NamedExpr, ast.Global, ast.Nonlocal, ast.Try, ast.Delete),
    *(ast.Break, ast.Continue, ast.FunctionDef, ast.ClassDef, ast.Match),
)
_CAN_BE_GIVEN = ("plain", "data", "step")


@dataclass
class Part:
    """One expression, or statements that follow each other."""

    survey: Survey
    nodes: Sequence[Code]
    inputs: dict[str, list[ast.expr]]  # each by its text, with every place that reads it
    outputs: dict[str, ast.expr]  # by variable: a later read. Or else, under "", the value that it gives.
    keeps_self: bool = False  # it calls methods, so it can only become a method itself

    @property
    def function(self) -> ast.FunctionDef:
        return self.survey.function_of(self.nodes[0])

    @functools.cached_property
    def given(self) -> list[ast.expr]:
        """For each input, a place where it was seen."""
        return [max(places, key=self.survey.runs) for places in self.inputs.values()]

    @property
    def share(self) -> float:
        return self.survey.share(self.nodes) - self.survey.share(self.given)

    @property
    def length(self) -> int:
        return sum(len(ast.unparse(node)) for node in self.nodes)

    @functools.cached_property
    def keys(self) -> list[tuple[int | None, ...]]:
        """Its inputs, in each sample in which it ran."""
        seen = self.survey.seen
        ran = (sample for sample, result in enumerate(seen[self.nodes[0]]["results"]) if result is not None)
        return [tuple(seen[one]["results"][sample] for one in self.given) for sample in ran]

    @property
    def size(self) -> int:
        return sum(value["size"] for one in self.outputs.values() if (value := self.survey.value(one)))

    @property
    def paths(self) -> list[ast.expr]:
        return [one for one in self.given if self.survey.seen[one]["paths"]]

    @property
    def _own_nodes(self) -> list[ast.AST]:
        """Without the inputs, which the caller works out."""
        return list(_outside(self.nodes, {one for places in self.inputs.values() for one in places}))

    @functools.cached_property
    def held(self) -> list[ast.Attribute]:
        """Where it reads from `self`, itself or in the methods that it calls."""
        beneath = (one for function in self.survey.beneath(self.nodes) for one in ast.walk(function))
        nodes = (*self._own_nodes, *beneath) if self.keeps_self else ()
        return [one for one in nodes if isinstance(one, ast.Attribute) and is_self(one.value)]

    def check_it_is_plain(self) -> None:
        """Its result must follow from its inputs, and from files that they name."""
        survey = self.survey
        if doubt := survey.doubt(self.nodes):
            raise LeftOut(f"Its result may not be kept: {doubt}.")
        are_alike = all(survey.seen[one]["repeats"] for one in self.given)
        if are_alike and not all(survey.seen[one]["repeats"] for one in self.outputs.values()):
            raise LeftOut("The same sample got another result the second time.")
        # A step is an input, but a change to it would leave nothing to be found again.
        steps = [one for one in self.given if survey.kind(one) == "step"]
        if why := survey.changes.to([*self._own_nodes, *steps]):
            raise LeftOut(why)

    def check_its_files(
        self, proposal: Proposal, watched: Sequence[ast.expr], watches_opens: bool = False
    ) -> None:
        """`watched` are the paths whose time of change the cure looks at."""
        survey = self.survey
        passed = {
            one for places in self.inputs.values() for place in places for one in ast.iter_child_nodes(place)
        }
        inside = [survey.seen[one] for one in _outside(self.nodes, passed) if one in survey.seen]
        opened = {number for one in inside for number in one["opened"]}
        named = {number for one in inside for number in one["paths"]}
        # A function beneath may also be called from elsewhere, with other paths. That errs on the safe side.
        named.update(number for one in survey.within(survey.beneath(self.nodes)) for number in one["paths"])
        # Once Python has opened something, a folder is taken to be only the way to it.
        used = named - opened - set(survey.found.folders) if watches_opens and opened else named | opened
        are_watched = used <= {number for one in watched for number in survey.seen[one]["paths"]}
        if (named or opened) and (why := survey.changes.to_files(are_watched)):
            raise LeftOut(why)
        if not are_watched:
            proposal.caveats.append(
                f"Verify that no other program changes the files read at {proposal.location} during training."
            )


def _outside(nodes: Sequence[ast.AST], left_out: Container[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        if node not in left_out:
            yield node
            yield from _outside(list(ast.iter_child_nodes(node)), left_out)


def best_first(
    found: list[tuple[Ranked, float]], cost: Callable[[Any], Any] = attrgetter("length")
) -> Iterator[tuple[Ranked, float]]:
    """By what they save. Of those that save about as much, the one that costs least."""
    left = sorted(found, key=lambda pair: -pair[1])
    while left and left[0][1] > 0:
        near = [place for place, pair in enumerate(left) if pair[1] >= left[0][1] - _ABOUT_AS_MUCH]
        yield left.pop(min(near, key=lambda place: cost(left[place][0])))


def parts_of(survey: Survey, may_keep_self: bool = False) -> list[Part]:
    stretches = (one for function in survey.functions for one in _stretches(survey, function))
    found = (
        part_of(survey, nodes) or (may_keep_self and _method_of(survey, nodes))
        for nodes in stretches
        if survey.share(nodes) >= WORTH_A_CURE
    )
    return [part for part in found if part]


def _method_of(survey: Survey, nodes: Sequence[Code]) -> Part | None:
    """All that it reads from `self` must be known by name, and be left as it is."""
    reads = {name for one in survey.within(nodes) for name in one["reads"]}
    is_possible = survey.is_method(survey.function_of(nodes[0])) and WHOLE_SELF not in reads
    part = part_of(survey, nodes, True) if is_possible and not any(map(hands_self_on, nodes)) else None
    for place in part.held if part else ():
        chain = itertools.takewhile(lambda one: _is_a_chain(one, True), survey.project.around(place))
        is_changed = any(
            survey.seen[one]["is_changed_later"] for one in (place, *chain) if one in survey.seen
        )
        may_change = survey.kind(place) in ("data", "") and UNSEEN_EFFECT in reads
        has_no_key = place in survey.seen and survey.seen[place]["pickled"] is None
        if is_changed or may_change or has_no_key or survey.kind(place) == "handle":
            return None
    return part


def _stretches(survey: Survey, function: ast.FunctionDef) -> Iterator[Sequence[Code]]:
    # A call whose value is thrown away, such as a sleep, has nothing to keep.
    unused = {one.value for one in ast.walk(function) if isinstance(one, ast.Expr)}
    for node in ast.walk(function):
        if isinstance(node, _EXPRESSIONS) and survey.runs(node) and node not in unused:
            yield [node]
        for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
            if isinstance(block, list) and _has_lines_of_its_own(block, node):
                starts = (
                    start for start, one in enumerate(block) if survey.runs(one) and not _is_a_text(one)
                )
                for start in starts:
                    ends = range(start + 1, min(len(block), start + _MOST_STATEMENTS) + 1)
                    yield from (block[start:end] for end in ends)


def _has_lines_of_its_own(block: list[ast.stmt], owner: ast.AST) -> bool:
    return len({getattr(one, "lineno", 0) for one in (owner, *block)}) > len(block)


def _is_a_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def part_of(survey: Survey, nodes: Sequence[Code], keeps_self: bool = False) -> Part | None:
    inside = [one for node in nodes for one in ast.walk(node)]
    around = survey.project.around(nodes[0])
    # A collate function goes through its samples in a comprehension, as often as not.
    closed = (ast.JoinedStr, ast.Lambda, *(_COMPREHENSIONS if survey.found.together == 1 else ()))
    if any(isinstance(one, (*closed, ast.comprehension)) for one in around):
        return None
    if any(
        isinstance(one, _CANNOT_MOVE) or (isinstance(one, ast.Return) and one is not nodes[-1])
        for one in inside
    ):
        return None
    reader = _Reader(survey, nodes)
    inputs, outputs = reader.inputs(keeps_self), reader.outputs()
    if inputs is None or not outputs:
        return None
    changed = {ast.unparse(holder_of(value)) for one in inside for value in changed_in_place(one)}
    may_change = any(UNSEEN_EFFECT in one["reads"] for one in survey.within(nodes))
    part = Part(survey, nodes, inputs, outputs, keeps_self)
    for text, place in zip(inputs, part.given, strict=True):
        kind = survey.kind(place)
        is_changed = text in changed or (
            kind == "data" and (may_change or survey.seen[place]["is_changed_later"])
        )
        if kind not in _CAN_BE_GIVEN or (kind != "plain" and is_changed):
            return None
    return part


class _Reader:
    def __init__(self, survey: Survey, nodes: Sequence[Code]) -> None:
        self._survey, self._nodes = survey, nodes
        self._function = survey.function_of(nodes[0])
        self._inside = {one for node in nodes for one in ast.walk(node)}
        functions = (one for one in survey.project.around(nodes[0]) if isinstance(one, ast.FunctionDef))
        self._locals = {name for function in functions for name in locals_of(function)}
        loops = (one for node in survey.project.around(nodes[0]) for one in getattr(node, "generators", ()))
        self._locals.update(name for loop in loops for name in names_in(loop.target))
        self._bound = {name for one in self._inside for name in bound_by(one)}
        self._early: list[ast.Name] = []  # reads of a variable that the part may not have set yet
        self._set = self._follow(nodes, set())

    def _follow(self, nodes: Sequence[ast.AST], known: set[str]) -> set[str]:
        """Returns the variables that are certainly set afterwards."""
        for node in nodes:
            known = self._follow_one(node, known)
        return known

    def _follow_one(self, node: ast.AST, known: set[str]) -> set[str]:
        match node:
            case ast.Name(ctx=ast.Load()):
                self._early += [node] if node.id not in known else []
            case ast.If():
                known = self._follow([node.test], known)
                return self._follow(node.body, known) & self._follow(node.orelse, known)
            case ast.For():
                self._follow([node.iter, node.target, *node.body, *node.orelse], known)
            case ast.Assign():
                return self._follow([node.value, *node.targets], known)
            case ast.AugAssign(target=ast.Name() as target) if target.id not in known:
                self._early.append(target)
                self._follow([node.value], known)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                loops = [one for loop in node.generators for one in (loop.iter, loop.target, *loop.ifs)]
                self._follow(
                    [*loops, *(one for one in ast.iter_child_nodes(node) if isinstance(one, ast.expr))], known
                )
            case ast.While() | ast.Lambda():
                self._follow(list(ast.iter_child_nodes(node)), known)
            case _:
                return self._follow(list(ast.iter_child_nodes(node)), known | set(bound_by(node)))
        return known

    def inputs(self, keeps_self: bool) -> dict[str, list[ast.expr]] | None:
        survey, found = self._survey, dict[str, list[ast.expr]]()
        literals = (one for one in self._inside if isinstance(one, ast.Constant) and self._is_a_path(one))
        early = (one for one in self._early if not (keeps_self and is_self(one)))
        starts: list[ast.expr] = [*early, *sorted(literals, key=attrgetter("lineno", "col_offset"))]
        lifted = {start: self._widest(start) for start in starts}
        whole = {ast.unparse(start) for start, wide in lifted.items() if wide is start} & self._locals
        for start, wide in lifted.items():
            name = ast.unparse(start)
            if name in self._locals or wide is not start or self._is_a_path(start):
                is_there_anyway = name in whole and survey.kind(start) == "data" and names_in(wide) == {name}
                place = start if is_there_anyway else wide
                places = found.setdefault(ast.unparse(place), [])
                places += [] if place in places else [place]
            elif survey.kind(start) in ("handle", "other"):
                return None
        lifted_in = {
            one
            for places in found.values()
            for place in places
            for one in ast.walk(place)
            if one is not place
        }
        found = {
            text: own
            for text, places in found.items()
            if (own := [one for one in places if one not in lifted_in])
        }
        return None if "self" in found or "super" in {name.id for name in self._early} else found

    def _is_a_path(self, node: ast.AST) -> bool:
        return node in self._survey.seen and bool(self._survey.seen[node]["paths"])

    def _widest(self, name: ast.expr) -> ast.expr:
        """The most around it that the caller can work out and pass: `self.paths[i]` for `self`."""
        survey, widest = self._survey, name
        is_always_run = not any(
            isinstance(one, _CONDITIONAL) for one in survey.project.around(name) if one in self._inside
        )
        for node in survey.project.around(name):
            if node not in self._inside or node in self._nodes or isinstance(node, ast.stmt):
                break
            if names_in(node) & self._bound:
                break
            is_a_path = self._is_a_path(node) and is_always_run
            is_a_read = _is_a_chain(node, is_always_run) and self._starts_from_a_value(node)
            if (is_a_path or is_a_read) and self._kind_anywhere(node) in _CAN_BE_GIVEN:
                assert isinstance(node, ast.expr)
                widest = node
        return widest

    def _starts_from_a_value(self, node: ast.AST) -> bool:
        """`np.float32` is no input."""
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return self._kind_anywhere(node) != "code" or self._survey.type(node) == "builtins.type"

    def _kind_anywhere(self, node: ast.AST) -> str:
        alike = (one for one in self._inside if type(one) is type(node) and ast.dump(one) == ast.dump(node))
        return self._survey.kind(node) or next(filter(None, map(self._survey.kind, alike)), "")

    def outputs(self) -> dict[str, ast.expr] | None:
        last = self._nodes[-1]
        if isinstance(last, ast.expr):
            return {"": last}
        if isinstance(last, ast.Return):
            return {"": last.value} if last.value else None
        is_in_a_loop = any(isinstance(one, ast.For | ast.While) for one in self._survey.project.around(last))
        reads = [
            one.target if isinstance(one, ast.AugAssign) else one
            for one in ast.walk(self._function)
            if isinstance(one, ast.AugAssign) or isinstance(getattr(one, "ctx", None), ast.Load)
        ]
        found: dict[str, ast.expr] = {}
        names = (one for one in reads if isinstance(one, ast.Name) and one.id in self._bound)
        for name in sorted(
            names, key=lambda one: (not self._survey.runs(one), one.lineno < last.lineno, one.lineno)
        ):
            if name not in self._inside and (is_in_a_loop or name.lineno > last.lineno):
                found.setdefault(name.id, name)
        carried = {name.id for name in self._early if name.id in self._bound}
        is_lost = (is_in_a_loop and carried - found.keys()) or found.keys() - self._set - carried
        return None if is_lost else found


def _is_a_chain(node: ast.AST, may_index: bool) -> bool:
    if isinstance(node, ast.Subscript):
        return (
            may_index
            and _is_a_chain(node.value, True)
            and not any(isinstance(one, ast.Call) for one in ast.walk(node))
        )
    return (
        _is_a_chain(node.value, may_index) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name)
    )
