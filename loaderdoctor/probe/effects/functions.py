"""Enters the user's functions, and holds their variables."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from ..core.sites import release_locals
from ..protocol.marks import is_user_file
from ..protocol.syntax import in_scope, locals_of
from ..script import script_text
from ..script.script_text import Definition
from .expressions import Expressions, Frame, TooLong
from .ledger import Line
from .things import ABSENT, Arguments, Code, Lazy, Scope, Text, Thing, Value, union

_DEEPEST_CALLS, _DEEPEST_RECURSION = 60, 8


class Functions(Expressions):
    def __init__(self, watched: set[ast.AST]) -> None:
        super().__init__()
        self._hook: Frame | None = None  # the one that a library has called
        self.watched = watched  # the functions whose every expression is a reader
        self.tasks: set[Thing] = set()  # functions that a pool runs, each call of which is a fetch
        self.entered: set[Definition] = set()
        self.runs_for_later_objects = False
        self._calls: list[tuple[Definition, Value]] = []
        self._quiet: dict[object, Value] = {}
        self._is_a_generator: dict[Definition, bool] = {}

    def run_code(self, code: Code, arguments: Arguments) -> Value:
        if code in self.tasks and not self.is_fetching:
            with self.having(is_fetching=True), self.for_one_sample():
                return self.run_code(code, arguments)
        definition = code.definition
        if definition not in self._is_a_generator:
            self._is_a_generator[definition] = any(
                isinstance(one, (ast.Yield, ast.YieldFrom)) for one in in_scope(definition)
            )
        if self._is_a_generator[definition]:
            return (Lazy(lambda: union(*self._enter(code, arguments).yielded), arguments.everything),)
        # A call that did nothing of note is not followed again while all else stays the same.
        blanks: list[Thing] = []
        values = (*arguments.positional, *arguments.named.values(), arguments.rest)
        shown = tuple(self._outline(value, blanks) for value in values)
        state = self.heap.links, self.transient_from, frozenset(self.readers), self.is_fetching, self.is_past
        key = code, shown, tuple(arguments.named), state
        if key in self._quiet:
            return union(self._quiet[key], blanks)
        activity, mark = self.ledger.activity, self.heap.mark()
        found = union(*self._enter(code, arguments).returned)
        stores = self.heap.stores_since(mark).values()
        stored = (value for thing, value in stores if thing.classes and not thing.is_container)
        is_quiet = self.ledger.activity == activity and all(map(_is_plain, union(found, *stored)))
        if is_quiet or self.is_fetching:  # What it reads for these readers is in the ledger by now.
            self._quiet[key] = found
        return found

    def _outline(self, value: Value, blanks: list[Thing], depth: int = 0) -> frozenset[object]:
        """Returns what tells one argument from another. New tensors are all alike, and go into `blanks`."""
        found: list[object] = []
        for thing in value:
            is_new = thing.live is ABSENT and not self.ledger.is_read(getattr(thing, "owner", thing))
            if is_new and thing.is_blank:
                blanks += [thing] * (not depth)
            elif is_new and thing.is_container and depth < 2 and (self.is_fetching or _is_plain(thing)):
                found += ((key, self._outline(part, blanks, depth + 1)) for key, part in thing.fields.items())
            else:
                found.append(thing.holds if is_new and thing.only_holds else thing)
        return frozenset(found)

    def _enter(self, code: Code, arguments: Arguments) -> Frame:
        definition, scope = code.definition, self.new_scope(code.definition)
        frame = Frame(
            code.place._replace(scopes=(scope, *code.place.scopes)), definition, definition in self.watched
        )
        instances = arguments.at(0) if code.place.class_name else ()
        call = definition, union(instances, (one for one in arguments.everything if one.is_live))
        if call in self._calls or sum(one is definition for one, _ in self._calls) >= _DEEPEST_RECURSION:
            return frame
        if len(self._calls) > _DEEPEST_CALLS:
            raise TooLong
        self.entered.add(definition)
        if frame.is_watched:
            self.functions_run.add(definition)
            self.ledger.run(definition)
            if not self.is_past and any(not one.is_live for one in instances):
                self.runs_for_later_objects = True
        self._calls.append(call)
        try:
            with self.for_one_sample() if frame.is_watched else self.having():
                scope = scope._replace(variables=Thing())
                frame.place = code.place._replace(scopes=(scope, *code.place.scopes))
                self._bind(code, arguments, scope.variables)
                self.run_frame(frame, lambda: self._run_body(definition))
        finally:
            self._calls.pop()
        return frame

    def run_frame(self, frame: Frame, work: Callable[[], object]) -> None:
        frame.outer_readers = self.readers
        with self.having(frame=frame, line=self.line, target=self.target, is_only_counting=False):
            work()

    def _run_body(self, definition: Definition) -> None:
        if isinstance(definition, ast.Lambda):
            self.run([ast.copy_location(ast.Return(definition.body), definition)])
        else:
            self.run(definition.body)

    def _bind(self, code: Code, arguments: Arguments, variables: Thing) -> None:
        parameters, named = code.definition.args, dict(arguments.named)
        positional = [*parameters.posonlyargs, *parameters.args]
        for number, parameter in enumerate([*positional, *parameters.kwonlyargs]):
            name = parameter.arg
            if number < min(len(positional), len(arguments.positional)):
                variables.fields[name] = arguments.positional[number]
            else:
                variables.fields[name] = (
                    named.pop(name) if name in named else union(arguments.rest, code.defaults.get(name, ()))
                )
        if parameters.vararg:
            more = union(
                *arguments.positional[len(positional) :], arguments.rest, named.pop(parameters.vararg.arg, ())
            )
            variables.fields[parameters.vararg.arg] = (self.heap.made(tuple, more),)
        if parameters.kwarg:
            table = self.heap.made(dict, union(arguments.rest, named.pop(parameters.kwarg.arg, ())))
            table.fields.update(named.items())
            variables.fields[parameters.kwarg.arg] = (table,)

    def frame_of(self, real: Any, definition: Definition | None) -> Frame:
        """Returns the frame that stands for a live one, with its variables as they are now."""
        code, module = real.f_code, self.heap.thing(real.f_globals)
        if definition is None:
            return Frame(self.heap.place_of(None, code, real.f_globals, {}), None)
        values, variables, names = (
            dict(real.f_locals),
            self.heap.variables_of(definition),
            locals_of(definition),
        )
        release_locals(real)
        variables.live.update((name, values[name]) for name in names & values.keys() - variables.live.keys())
        cells = {name: self.heap.value(values[name]) for name in values.keys() - names}
        place = self.heap.place_of(definition, code, real.f_globals, cells)
        return Frame(
            place._replace(module=module, scopes=(Scope(names, variables, {}), *place.scopes)), definition
        )

    def run_a_generator(self, generator: Any) -> Value:
        """Returns what one of the user's suspended generators may yield. Where it stands is not looked at."""
        real = generator.gi_frame
        definitions = (
            script_text.definitions_of(real.f_code) if real and is_user_file(real.f_code.co_filename) else []
        )
        if not definitions or any(one is definitions[0] for one, _ in self._calls):
            return ()
        frame = self.frame_of(real, definitions[0])
        self._calls.append((definitions[0], ()))
        with self.having(is_past=True):  # Its first lines are over, so its variables keep their values too.
            self.run_frame(frame, lambda: self._run_body(definitions[0]))
        self._calls.pop()
        return union(*frame.yielded)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            with self.at(node):
                getattr(self, f"_{type(node).__name__}", self.any_statement)(node)

    def at(self, node: ast.stmt) -> Any:
        line = Line(self.frame.place.file, node)
        readers = self.readers
        if self.frame.is_watched:
            readers = [*self.frame.outer_readers, self.reader_of(node)]
        is_outermost = self.frame.is_resumed or self.outer is None or self.frame is self._hook
        if self.outer is None:
            self._hook = self.frame
        return self.having(
            line=line, target=node, readers=readers, outer=line if is_outermost else self.outer
        )

    def any_statement(self, node: ast.stmt) -> None:
        for one in ast.iter_child_nodes(node):
            if isinstance(one, ast.expr):
                self.evaluate(one, True)


def _is_plain(thing: Thing) -> bool:
    """Whether another call's thing would do in its place, as a tuple of tensors would."""
    if thing.is_container and not thing.is_live:
        is_a_tuple = thing.classes[0].live is tuple
        return is_a_tuple and all(
            one.is_blank or isinstance(one, Text) for one in union(*thing.fields.values())
        )
    return thing.is_blank or thing.only_holds or thing.is_live or isinstance(thing, Text)
