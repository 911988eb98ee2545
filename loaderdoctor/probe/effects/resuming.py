"""Goes on from where the script stands now, up through its stack, to its end."""

from __future__ import annotations

import ast
import signal
import types
from collections.abc import Sequence
from typing import Any

from ..core.sites import release_locals
from ..protocol import syntax
from ..protocol.marks import is_machinery, is_user_file
from ..protocol.syntax import called_name
from ..script import scopes, script_text
from .expressions import Frame, TooLong
from .fetches import Fetching
from .known_functions import is_a_peek
from .statements import Statements
from .things import UNKNOWN, Arguments, Code, Thing, Value, union

_REPEATS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.Lambda)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


class Resuming(Statements):
    def __init__(self, watched: set[ast.AST]) -> None:
        super().__init__(watched)
        self.present: Fetching
        self.is_loader_rebuilt = False
        self.is_in_the_pass = False
        self._is_next_loop_over_passes = False
        self._callee = ""
        self._returned: Value = ()

    def go_through_the_past(self, stack: Sequence[types.FrameType]) -> None:
        """The set-up may have taken a sample, and then changed what a cure would have kept from it."""
        mark = self.heap.mark()
        try:
            with self.having(is_past=True):
                for real in reversed(stack):
                    if frame := self._resumed(real):
                        self.run_frame(frame, lambda: self._before(_body_of(frame, real), real.f_lineno))  # noqa: B023
        except TooLong:
            pass  # The rehearsal compares the data that the set-up leads to, whatever the source says.
        self.heap.undo(mark)
        self.forget_fetches()
        self.entered.clear()
        self.ledger.under_way.clear()
        self.ledger.file_writes.clear()
        self.heap.steps = 0

    def _before(self, block: list[ast.stmt], line: int) -> None:
        self.run([one for one in block if (one.end_lineno or 0) < line])
        for node in (one for one in block if _spans(one, line)):
            self._before(_block_at(node, line), line)

    def go_on(
        self, loader: Thing, stack: Sequence[types.FrameType], others: Sequence[Sequence[types.FrameType]]
    ) -> None:
        """`stack` is that of the thread which takes the batches, innermost first. `others` run beside it."""
        self.fetch(loader)
        self.present = self.fetching_of(loader)
        self.ledger.under_way += [self.present] * self.is_in_the_pass
        handlers = (signal.getsignal(number) for number in signal.valid_signals())
        with self.having(outer=None):
            self.call(
                tuple(
                    one
                    for handler in handlers
                    for one in self.heap.value(handler)
                    if self.runs_users_code(one)
                ),
                Arguments(rest=UNKNOWN),
            )
        with self.having(is_in_the_pass=False):
            for other in others:
                self._up(other)
        self._up(stack)

    def _resumed(self, real: types.FrameType) -> Frame | None:
        """A comprehension has no frame here: the statement that holds it runs again."""
        code = real.f_code
        definitions = script_text.definitions_of(code) if is_user_file(code.co_filename) else []
        if not definitions and not (code.co_name == "<module>" and is_user_file(code.co_filename)):
            return None
        frame = self.frame_of(real, definitions[0] if definitions else None)
        frame.is_resumed = True
        return frame

    def _up(self, stack: Sequence[types.FrameType]) -> None:
        self._callee, self._returned = "", ()
        callee: tuple[Frame, Arguments] | None = None
        of_libraries: list[types.FrameType] = []
        for real in stack:
            if not is_user_file(real.f_code.co_filename):
                of_libraries += (
                    [] if is_machinery(real.f_code.co_filename) or scopes.is_a_generator(real) else [real]
                )
            elif frame := self._resumed(real):
                self._finish_libraries(of_libraries, callee)
                callee, of_libraries = (frame, self._arguments_of(frame)), []
                self.run_frame(frame, lambda: self._resume(_body_of(frame, real), real))  # noqa: B023
                self._callee, self._returned = real.f_code.co_name, union(*frame.returned)
        self._finish_libraries(of_libraries, callee)

    def _arguments_of(self, frame: Frame) -> Arguments:
        parameters = getattr(frame.definition, "args", ast.Pass())
        names = (one.arg for one in ast.walk(parameters) if isinstance(one, ast.arg))
        return Arguments(
            named={name: self.heap.member(frame.place.scopes[0].variables, name) or () for name in names}
        )

    def _finish_libraries(
        self, frames: list[types.FrameType], callee: tuple[Frame, Arguments] | None
    ) -> None:
        """A library that stands in a loop may run its hooks, and call the user's function again."""
        if not any(isinstance(node, _LOOPS) for real in frames for node in scopes.around(real)):
            return
        tables = [
            types.SimpleNamespace(
                **{name: value for name, value in real.f_locals.items() if name.isidentifier()}
            )
            for real in frames
        ]
        for real in frames:
            release_locals(real)
        root = self.heap.thing(
            types.SimpleNamespace(**{f"frame {number}": one for number, one in enumerate(tables)})
        )
        takes_the_batches = self.is_in_the_pass and callee is None
        if takes_the_batches and any(map(scopes.runs_the_training_loop, frames)):
            self._end_the_pass()
        if takes_the_batches or any(map(scopes.runs_the_training_loop, frames)):
            self.methods_under_way = {real.f_code.co_name for real in frames}
            self.run_a_trainer(root, "", (), self.present)
        elif callee and callee[0].definition is not None:
            frame, arguments = callee
            code = Code(frame.definition, frame.place._replace(scopes=frame.place.scopes[1:]), {})  # type: ignore[arg-type]
            with self.having(outer=None):
                for _ in range(2):
                    self.call((code,), arguments)

    def _end_the_pass(self) -> None:
        self.is_in_the_pass, self._is_next_loop_over_passes = False, True
        self.ledger.under_way.clear()

    def _resume(self, block: list[ast.stmt], real: types.FrameType) -> None:
        line = real.f_lineno
        place = next((number for number, one in enumerate(block) if _spans(one, line)), len(block))
        for node in block[place : place + 1]:
            with self.at(node):
                self._finish(node, real)
        self.run(block[place + 1 :])

    def _finish(self, node: ast.stmt, real: types.FrameType) -> None:
        block = _block_at(node, real.f_lineno)
        is_in_its_loop = isinstance(node, _LOOPS) and not (block and block is node.orelse)
        if block:
            self._resume(block, real)
        elif not is_in_its_loop:
            self._finish_its_calls(node, real)
            return
        if is_in_its_loop:
            self._finish_a_loop(node, real)
        elif isinstance(node, ast.Try):
            self.run(node.orelse if block is node.body else [])
            self.after_a_try(node)
        elif isinstance(node, ast.With):
            self.leave(union(*(self.evaluate(one.context_expr) for one in node.items)))

    def _finish_a_loop(self, node: Any, real: types.FrameType) -> None:
        takes_the_batches = self.is_in_the_pass and not scopes.is_a_generator(real)
        is_over_passes = self._is_next_loop_over_passes and not self.is_in_the_pass
        mark = len(self.taken_from)
        self.run([node])
        again = self.taken_from[mark:]
        if takes_the_batches:
            self.fetch(self.present.loader)
            self._end_the_pass()
        elif not self.is_in_the_pass:
            self._is_next_loop_over_passes = False
            if not again:  # The way to the loader was lost, and the loop surely comes back to it.
                self.fetch(self.present.loader)
            elif is_over_passes:
                self.is_loader_rebuilt = self.present not in again

    def sources_of(self, fetching: Fetching) -> list[Thing]:
        """Returns the datasets that hold its samples, behind any Subset and ConcatDataset."""
        parts = (
            part
            for one in self.heap.member(fetching.loader, "dataset") or ()
            for part in self.heap.reach(one)
        )
        return [
            one
            for one in parts
            if self.heap.is_a(one, "Dataset")
            and not self.heap.is_a(one, "Subset")
            and not self.heap.is_a(one, "ConcatDataset")
        ]

    def _finish_its_calls(self, node: ast.stmt, real: types.FrameType) -> None:
        """The call that is under way does not run again, unless the statement may repeat it."""
        calls = [
            one for one in _outside_repeats(node) if isinstance(one, ast.Call) and _spans(one, real.f_lineno)
        ]
        is_named = any(
            self._callee in (getattr(one, "id", None), getattr(one, "attr", None)) for one in ast.walk(node)
        )
        own = [one for one in calls if called_name(one) == self._callee]
        is_repeated = any(isinstance(one, _REPEATS) for one in ast.walk(node)) and not calls
        if self.is_in_the_pass and any(map(is_a_peek, calls)):
            self._end_the_pass()
            self._is_next_loop_over_passes = False
        elif own or (calls and not is_named):
            self.finished[(own or calls)[0]] = self._returned or (Thing(),)
        if self.is_in_the_pass and is_repeated and not self._callee and not scopes.is_a_generator(real):
            self.run([node])
            self._end_the_pass()
            return
        self.run([node])
        self.finished.clear()


def _body_of(frame: Frame, real: types.FrameType) -> list[ast.stmt]:
    definition: Any = frame.definition or syntax.tree(real.f_code.co_filename)
    is_a_lambda = isinstance(definition, ast.Lambda)
    return [ast.copy_location(ast.Return(definition.body), definition)] if is_a_lambda else definition.body


def _spans(node: Any, line: int) -> bool:
    return bool(node.lineno <= line <= (node.end_lineno or 0))


def _block_at(node: ast.stmt, line: int) -> list[ast.stmt]:
    """Returns the block of a compound statement that holds the line, and nothing if its header does."""
    owners = (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ()))
    blocks = (getattr(owner, name, []) for owner in owners for name in ("body", "orelse", "finalbody"))
    return next((block for block in blocks if block and block[0].lineno <= line <= block[-1].end_lineno), [])


def _outside_repeats(node: ast.AST) -> list[ast.AST]:
    """Returns its own expressions, outermost first, without those in comprehensions and lambdas."""
    found = [node]
    for one in found:
        found += [
            child for child in ast.iter_child_nodes(one) if not isinstance(child, (ast.stmt, *_REPEATS))
        ]
    return found
