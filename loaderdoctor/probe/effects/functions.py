"""Enters the user's functions, and holds their variables."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from ..core.sites import release_locals
from ..inspect import script_text
from ..inspect.script_text import Definition
from ..protocol.marks import is_user_file
from ..protocol.syntax import in_scope, locals_of
from .expressions import Expressions, Frame, TooLong
from .ledger import Line
from .things import UNKNOWN, Arguments, Code, Lazy, Scope, Thing, Value, union

_DEEPEST_CALLS, _DEEPEST_RECURSION = 60, 3


class Functions(Expressions):
    def __init__(self, watched: set[ast.AST]) -> None:
        super().__init__()
        self._hook: Frame | None = None  # the one that a library has called
        self.watched = watched  # the functions whose every expression is a reader
        self.is_past = False
        self.entered: set[Definition] = set()
        self.runs_for_later_objects = False
        self._calls: list[tuple[Definition, Value]] = []
        self._quiet: dict[object, Value] = {}
        self._is_a_generator: dict[Definition, bool] = {}

    def run_code(self, code: Code, arguments: Arguments) -> Value:
        definition = code.definition
        if definition not in self._is_a_generator:
            self._is_a_generator[definition] = any(
                isinstance(one, (ast.Yield, ast.YieldFrom)) for one in in_scope(definition)
            )
        if self._is_a_generator[definition]:
            return (Lazy(lambda: union(*self._enter(code, arguments).yielded), arguments.everything),)
        # A call that did nothing of note is not followed again while all else stays the same.
        blanks = tuple(
            one
            for one in arguments.everything
            if one.is_blank and not self.ledger.is_read(getattr(one, "owner", one))
        )
        shown = tuple(
            tuple(one for one in value if one not in blanks)
            for value in (*arguments.positional, *arguments.named.values(), arguments.rest)
        )
        key = code, shown, tuple(arguments.named), self.heap.links, len(self.fetchings)
        if key in self._quiet and not self.readers:
            return union(self._quiet[key], blanks)
        activity, mark = self.ledger.activity, self.heap.mark()
        found = union(*self._enter(code, arguments).returned)
        stored = (
            value
            for thing, value in self.heap.stores_since(mark).values()
            if thing.classes and not thing.is_container
        )
        is_plain = all(one.is_blank or one.is_live or one in UNKNOWN for one in union(found, *stored))
        if self.ledger.activity == activity and is_plain:
            self._quiet[key] = found
        return found

    def _enter(self, code: Code, arguments: Arguments) -> Frame:
        definition, scope = code.definition, self.new_scope(code.definition)
        frame = Frame(
            code.place._replace(scopes=(scope, *code.place.scopes)), definition, definition in self.watched
        )
        call = definition, arguments.at(0) if code.place.class_name else ()
        if (call[1] and call in self._calls) or sum(
            one is definition for one, _ in self._calls
        ) >= _DEEPEST_RECURSION:
            return frame
        if len(self._calls) > _DEEPEST_CALLS:
            raise TooLong
        self.entered.add(definition)
        if frame.is_watched:
            self.functions_run.add(definition)
            self.ledger.run(definition)
            if not self.is_past and any(not one.is_live for one in call[1]):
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
        values = {name: self.heap.value(value) for name, value in dict(real.f_locals).items()}
        release_locals(real)
        variables, names = self.heap.variables_of(definition), locals_of(definition)
        variables.fields.update(
            (name, value) for name, value in values.items() if name in names and name not in variables.fields
        )
        place = self.heap.place_of(
            definition, code, real.f_globals, {name: values[name] for name in values.keys() - names}
        )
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
