"""Evaluates the user's expressions, to all that they may give."""

from __future__ import annotations

import abc
import ast
import builtins
import re
import sys
from typing import Any, Callable

from ..protocol.syntax import called_name, locals_of, switched_on
from ..script.script_text import Definition
from ..values.kinds import is_array
from . import live, texts
from .callees import Callees
from .ledger import Reader
from .memory import spans_of
from .things import (
    ANY,
    KEYS,
    UNKNOWN,
    WILD,
    Arguments,
    Cells,
    Code,
    Lazy,
    Member,
    Named,
    Partial,
    Place,
    Scope,
    Super,
    Text,
    Thing,
    Value,
    given,
    union,
)

MOST_STEPS = 400_000
REPORTS = re.compile(r"print|log\w*|debug|info|warn\w*")


class TooLong(Exception):
    """The source holds more than can be followed in a few seconds."""


class Frame:
    def __init__(self, place: Place, definition: ast.AST | None, is_watched: bool = False) -> None:
        self.place, self.definition, self.is_watched = place, definition, is_watched
        self.returned: list[Value] = []
        self.yielded: list[Value] = []
        self.outer_readers: list[Reader] = []
        self.loop_marks: list[int] = []
        self.left_early: list[Any] = []
        self.is_resumed = False


class Expressions(Callees):
    def __init__(self) -> None:
        super().__init__()
        self.frame: Frame
        self._views: set[Thing] = set()
        self.node_readers: dict[tuple[str, ast.expr | ast.stmt], Reader] = {}
        self.finished: dict[ast.AST, Value] = {}  # calls that are under way, with what they will return

    @abc.abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    def evaluate(self, node: ast.expr | None, is_a_holder: bool = False) -> Value:
        """`is_a_holder` says that only a part is taken from its value."""
        if node is None:
            return ()
        self.heap.steps += 1
        if self.heap.steps > MOST_STEPS:
            raise TooLong
        method: Callable[[Any], Value] = getattr(self, f"_{type(node).__name__}", self._operation)
        if not self.frame.is_watched:
            return method(node)
        reader = self.reader_of(node)
        with self.having(readers=[*self.frame.outer_readers, reader]):
            value = method(node)
            if isinstance(node, (ast.Call, ast.Subscript)) and not is_a_holder:
                self._note_as_kept(value, reader)
        return value

    def reader_of(self, node: ast.expr | ast.stmt) -> Reader:
        return self.node_readers.setdefault((self.frame.place.file, node), Reader(self.frame.definition))

    def _note_as_kept(self, value: Value, reader: Reader) -> None:
        """A cure may keep this value, so a change to any part of it counts."""
        with self.having(readers=[reader], is_only_counting=True):
            self.read_all(tuple(one for one in value if not isinstance(one, Cells)))
        for cells in (one for one in value if isinstance(one, Cells)):
            cells.taken_by.add(reader)

    def _operation(self, node: ast.expr) -> Value:
        parts = [self.evaluate(one) for one in ast.iter_child_nodes(node) if isinstance(one, ast.expr)]
        self.read_all(union(*parts))
        return (Thing(),)

    def _Constant(self, node: ast.Constant) -> Value:
        return self.heap.value(node.value)

    def scope_of(self, name: str) -> Scope:
        place = self.frame.place
        return next((one for one in place.scopes if name in one.names), None) or Scope(
            set(), place.module, {}
        )

    def _Name(self, node: ast.Name) -> Value:
        scope = self.scope_of(node.id)
        found = self.stored(scope.variables, node.id)
        if node.id in scope.cells:
            return union(scope.cells[node.id], scope.variables.fields.get(node.id, ()))
        if found is None and not scope.names and hasattr(builtins, node.id):
            return self.heap.value(getattr(builtins, node.id))
        return found or ()

    def private(self, name: str) -> str:
        owner = self.frame.place.class_name
        return f"_{owner.lstrip('_')}{name}" if owner and name[:2] == "__" and name[-2:] != "__" else name

    def _Attribute(self, node: ast.Attribute) -> Value:
        return union(
            *(self.attribute(one, self.private(node.attr)) for one in self.evaluate(node.value, True))
        )

    def index_of(self, node: ast.Subscript) -> Value | int:
        if isinstance(node.slice, ast.Constant) and type(node.slice.value) is int:
            return node.slice.value
        index = self.evaluate(node.slice)
        self.read_all(index)
        return index

    def _Subscript(self, node: ast.Subscript) -> Value:
        holders, index = self.evaluate(node.value, True), self.index_of(node)
        is_a_slice = any(isinstance(one, ast.Slice) for one in (node.slice, *getattr(node.slice, "elts", ())))
        is_a_mask = isinstance(node.slice, (ast.Compare, ast.UnaryOp)) and not isinstance(
            getattr(node.slice, "op", None), ast.USub
        )
        holders = tuple(self.narrowed(one, node.slice) for one in holders)
        found = union(*(self.item(one, index, is_a_slice) for one in holders))
        return (
            tuple(Thing() if is_array(one.live) and one in holders else one for one in found)
            if is_a_mask
            else found
        )

    def narrowed(self, thing: Thing, index: ast.expr) -> Thing:
        """Returns the stretch of a live array that the index can reach, as far as its numbers are known."""
        axes = getattr(index, "elts", [index]) if not isinstance(index, ast.List) else [index]
        if thing in self._views or not (thing.is_live and is_array(thing.live) and spans_of(thing.live)):
            return thing
        adds_axes = any(
            isinstance(one, ast.Starred) or getattr(one, "value", 0) in (None, ...) for one in axes
        )
        stretches = tuple(map(self._stretch, axes))
        if adds_axes or len(axes) > thing.live.ndim or all(one == slice(None) for one in stretches):
            return thing
        view = self.heap.thing(thing.live[stretches])
        self._views.add(view)  # It has kept axes that the script's own view has lost.
        return view if spans_of(view.live) else thing

    def _stretch(self, axis: ast.expr) -> slice:
        if isinstance(axis, ast.Slice):
            return slice(None) if axis.step else slice(self._number(axis.lower), self._number(axis.upper))
        number = self._number(axis)
        return slice(None) if number is None else slice(number, number + 1 or None)

    def _number(self, node: ast.expr | None) -> int | None:
        """Returns a literal's value, or that of a variable which no code that was followed has set."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            number = self._number(node.operand)
            return number and -number
        found = [node.value] if isinstance(node, ast.Constant) else []
        if isinstance(node, ast.Name) and not self.is_past:
            variables = self.scope_of(node.id).variables
            found = [] if node.id in variables.fields else live.stored_in(variables.live, node.id)
        return found[0] if found and type(found[0]) is int else None

    def _Slice(self, node: ast.Slice) -> Value:
        self._operation(node)
        return UNKNOWN

    def _Starred(self, node: ast.Starred) -> Value:
        return self.all_elements(self.evaluate(node.value))

    def _Tuple(self, node: ast.Tuple) -> Value:
        if any(isinstance(one, ast.Starred) for one in node.elts):
            return self._List(node)
        return (self.heap.row(*map(self.evaluate, node.elts)),)

    def _List(self, node: ast.List | ast.Tuple | ast.Set) -> Value:
        return (self.heap.made(list, union(*map(self.evaluate, node.elts))),)

    _Set = _List

    def _Dict(self, node: ast.Dict) -> Value:
        made = self.heap.made(dict)
        for key, value in zip(node.keys, node.values):
            if key is None:
                self.update(made, given(self.evaluate(value)))
            else:
                self.set_item(made, self.evaluate(key), self.evaluate(value))
        return (made,)

    def test(self, node: ast.expr | None) -> Value:
        value = self.evaluate(node, True)
        for thing in value:
            if thing.is_container or isinstance(thing, (Cells, Member)) or is_array(thing.live):
                self.read(thing.owner if isinstance(thing, Member) else thing)
        return value

    def _BoolOp(self, node: ast.BoolOp) -> Value:
        return union(*map(self.test, node.values[:-1]), self.evaluate(node.values[-1]))

    def _IfExp(self, node: ast.IfExp) -> Value:
        self.test(node.test)
        return union(self.evaluate(node.body), self.evaluate(node.orelse))

    def _Compare(self, node: ast.Compare) -> Value:
        if not isinstance(node.ops[0], (ast.Is, ast.IsNot, ast.In, ast.NotIn)) or node.ops[1:]:
            return self._operation(node)
        left, right = self.evaluate(node.left, True), self.evaluate(node.comparators[0], True)
        for thing in right if isinstance(node.ops[0], (ast.In, ast.NotIn)) else ():
            self.read_all(left)
            if self.is_a_mapping(thing):
                self.entries(thing, self.keys_for(thing, left))
            else:
                self.call(self.users_method(thing, "__contains__"), given(left))
                self.read_all((thing,))
        return UNKNOWN

    def _BinOp(self, node: ast.BinOp) -> Value:
        return self.combine(self.evaluate(node.left), node.op, self.evaluate(node.right))

    def combine(self, left: Value, operator: ast.operator, right: Value) -> Value:
        both = union(left, right)
        self.read_all(both)
        has_words = any(isinstance(one, Text) and one.pattern != WILD for one in both)
        if has_words and isinstance(operator, (ast.Add, ast.Div)):
            return self.heap.texts(
                texts.combined((left, right), "".join if isinstance(operator, ast.Add) else texts.as_a_path)
            )
        if has_words and isinstance(operator, ast.Mod):
            return self.heap.texts(map(texts.with_fields_open, texts.patterns_of(left)))
        if containers := [one for one in both if one.is_container]:
            if isinstance(operator, ast.BitOr) and all(map(self.is_a_mapping, containers)):
                return self.call_a_function("builtins", "dict", given(both))
            return (self.heap.made(list, union(*map(self.heap.items, containers))),)
        if datasets := tuple(one for one in both if self.heap.is_a(one, "Dataset")):
            return (Thing(holds=datasets),)
        return UNKNOWN if all(isinstance(one, Text) for one in both) else (Thing(),)

    def _JoinedStr(self, node: ast.JoinedStr) -> Value:
        parts = [
            self.evaluate(one.value if isinstance(one, ast.FormattedValue) else one) for one in node.values
        ]
        self.read_all(union(*parts))
        return self.heap.texts(texts.combined(parts))

    def _NamedExpr(self, node: ast.NamedExpr) -> Value:
        value = self.evaluate(node.value)
        self.assign(node.target, value)
        return value

    def _Await(self, node: ast.Await) -> Value:
        return self.evaluate(node.value)

    def _Yield(self, node: ast.Yield) -> Value:
        self.frame.yielded.append(self.evaluate(node.value))
        return ()

    def _YieldFrom(self, node: ast.YieldFrom) -> Value:
        self.frame.yielded.append(self.all_elements(self.evaluate(node.value)))
        return ()

    def _Lambda(self, node: Definition) -> Value:
        parameters = node.args
        positional = [*parameters.posonlyargs, *parameters.args]
        pairs = (
            *zip(positional[::-1], parameters.defaults[::-1]),
            *zip(parameters.kwonlyargs, parameters.kw_defaults),
        )
        return (
            Code(node, self.frame.place, {one.arg: self.evaluate(value) for one, value in pairs if value}),
        )

    def _comprehended(self, node: Any, *results: ast.expr) -> list[Value]:
        place, mark = self.frame.place, len(self.ledger.under_way)
        names = {
            one.id for loop in node.generators for one in ast.walk(loop.target) if isinstance(one, ast.Name)
        }
        sources = self.evaluate(node.generators[0].iter)
        self.frame.place = place._replace(scopes=(Scope(names, Thing(), {}), *place.scopes))
        found: list[Value] = [() for _ in results]
        try:
            for _ in range(2):
                activity = self.ledger.activity
                for loop in node.generators:
                    self.assign(
                        loop.target,
                        self.take(sources if loop is node.generators[0] else self.evaluate(loop.iter)),
                    )
                    for condition in loop.ifs:
                        self.test(condition)
                found = [union(earlier, self.evaluate(one)) for earlier, one in zip(found, results)]
                del self.ledger.under_way[mark:]
                if self.ledger.activity == activity:
                    break
        finally:
            self.frame.place = place
        return found

    def take(self, sources: Value) -> Value:
        """Returns their elements. A pass over each loader behind them is then under way."""
        mark = len(self.taken_from)
        found = self.all_elements(sources)
        self.ledger.under_way += self.taken_from[mark:]
        return found

    def _ListComp(self, node: ast.ListComp) -> Value:
        return (self.heap.made(list, *self._comprehended(node, node.elt)),)

    _SetComp = _ListComp

    def _GeneratorExp(self, node: ast.GeneratorExp) -> Value:
        frame, place = self.frame, self.frame.place

        def produce() -> Value:
            again = Frame(place, frame.definition, frame.is_watched)
            again.outer_readers = self.readers
            with self.having(frame=again):
                return self._comprehended(node, node.elt)[0]

        return (Lazy(produce),)

    def _DictComp(self, node: ast.DictComp) -> Value:
        keys, values = self._comprehended(node, node.key, node.value)
        made = self.heap.made(dict, values)
        made.fields[KEYS] = keys
        return (made,)

    def _Call(self, node: ast.Call) -> Value:
        if node in self.finished:
            return self.finished.pop(node)
        name = called_name(node)
        if isinstance(node.func, ast.Name) and name in ("super", "globals", "locals"):
            return self._of_the_frame(name)
        with self.having(is_only_counting=self.is_only_counting or bool(REPORTS.fullmatch(name))):
            function = self.evaluate(node.func, True)
            arguments = self._arguments(node)
        spelt = (
            *zip(node.args, arguments.positional),
            *((one.value, arguments.named.get(one.arg or "", ())) for one in node.keywords),
        )
        is_a_report = bool(REPORTS.fullmatch(name)) and not any(
            isinstance(one, (Code, Partial)) for one in function
        )
        with self.having(
            target=node, operands=spelt, keywords=switched_on(node), is_only_counting=is_a_report
        ):
            return self.call(function, arguments)

    def _arguments(self, node: ast.Call) -> Arguments:
        positional: list[Value] = []
        rest: list[Value] = []
        for one in node.args:
            (rest if rest or isinstance(one, ast.Starred) else positional).append(self.evaluate(one))
        named = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg:
                named[keyword.arg] = value
                continue
            for table in value:
                keys: list[object] = (
                    self.keys_for(table, self.heap.keys(table)) if table.is_container else [ANY]
                )
                self.read(table)
                if ANY in keys:
                    rest.append(self.entries(table, keys) if table.is_container else (table,))
                else:
                    named.update((str(key), self.entries(table, [key])) for key in keys)
        return Arguments(tuple(positional), named, union(*rest))

    def _of_the_frame(self, name: str) -> Value:
        place, definition = self.frame.place, self.frame.definition
        if name != "super":
            return (
                self.view_of(
                    place.scopes[0].variables if name == "locals" and place.scopes else place.module
                ),
            )
        first = getattr(getattr(definition, "args", None), "args", ())[:1]
        found = []
        for instance in self._Name(ast.Name(first[0].arg)) if first else ():
            classes = instance.classes or instance.bases
            names = [self.name_of_class(one) for one in classes]
            found.append(
                Super(
                    instance, classes[names.index(place.class_name) + 1 if place.class_name in names else 1 :]
                )
            )
        return tuple(found)

    def imported(self, name: str) -> Thing:
        module = sys.modules.get(name)
        return Named(name) if module is None else self.heap.thing(module)

    def new_scope(self, definition: ast.AST) -> Scope:
        return Scope(locals_of(definition), Thing(), {})
