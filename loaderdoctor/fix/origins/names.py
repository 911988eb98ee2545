"""What a name stands for in the user's code: its assignments, its definition, and a function's callers."""

import ast
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from loaderdoctor.fix.config_files import Keys
from loaderdoctor.probe.protocol.syntax import called_name, in_scope
from loaderdoctor.record.base import Location
from loaderdoctor.source.project import Function, Project

_DEEPEST_IMPORT = 5


class Store(NamedTuple):
    """`value` is put at `keys`, of which the first is a variable."""

    keys: Keys
    value: ast.expr
    statement: ast.AST
    replaces: bool = True  # an `update` leaves the other keys


def key_of(node: ast.AST) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def path_of(node: ast.expr) -> Keys:
    """Of `a.b["c"]`. Empty for anything else."""
    if isinstance(node, ast.Attribute | ast.Subscript):
        key, head = node.attr if isinstance(node, ast.Attribute) else key_of(node.slice), path_of(node.value)
        return (*head, key) if head and key else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


def stores(nodes: Iterator[ast.AST]) -> Iterator[Store]:
    for node in nodes:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                yield from _unpacked(target, node.value, node)
        elif isinstance(node, ast.AnnAssign | ast.NamedExpr) and node.value:
            yield Store(path_of(node.target), node.value, node)
        elif isinstance(node, ast.AugAssign):
            worked_out = ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)
            yield Store(path_of(node.target), worked_out, node)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            holder = path_of(node.func.value)
            if holder and node.func.attr == "update":
                yield from (Store(holder, one, node, False) for one in node.args)
                yield from (Store((*holder, one.arg), one.value, node) for one in node.keywords if one.arg)
            elif holder and node.func.attr == "setdefault" and len(node.args) == 2:
                yield Store((*holder, key_of(node.args[0]) or ""), node.args[1], node, False)


def _unpacked(target: ast.expr, value: ast.expr, statement: ast.AST) -> Iterator[Store]:
    if not isinstance(target, ast.Tuple | ast.List):
        yield Store(path_of(target), value, statement)
        return
    values = value.elts if isinstance(value, ast.Tuple) else [value] * len(target.elts)
    for one, its in zip(target.elts, values, strict=False):
        yield from _unpacked(one, its, statement)


def parameters(function: Function) -> dict[str, ast.expr | None]:
    """With their defaults."""
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    return {one.arg: default for one, default in zip([*positional, *given.kwonlyargs], defaults, strict=True)}


class Names:
    def __init__(self, project: Project, stack: list[Location]) -> None:
        self._project, self._stack = project, stack

    def scopes(self, node: ast.AST) -> list[ast.AST]:
        """Innermost first. A default is worked out in the scope around its function."""
        chain = [node, *self._project.around(node)]
        return [
            one
            for inner, one in pairwise(chain)
            if isinstance(one, Function | ast.Module) and not isinstance(inner, ast.arguments)
        ]

    def reaching(self, found: list[Store], use: ast.AST | None, scope: ast.AST) -> tuple[list[Store], bool]:
        """Those that `use` may see, latest first, and whether one of them has surely run."""
        around = [*self._project.around(use)] if use else []
        is_inside = use is not None and self.scopes(use)[:1] == [scope]
        reached = []
        for store in reversed(found):
            if is_inside and (store.statement in around or _start(store.statement) > _start(use)):
                continue
            reached.append(store)
            holder = self._project.parents[store.statement]
            blocks = [block for _, block in ast.iter_fields(holder) if isinstance(block, list)]
            own = next((block for block in blocks if store.statement in block), [])
            if store.replaces and (holder is scope or any(one in own for one in around)):
                return reached, True
        return reached, False

    def imports(self, scope: ast.AST, keys: Keys) -> tuple[ast.Module, Keys] | None:
        """The user's module in which those keys lead on, and the rest of them."""
        for node in in_scope(scope):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            package = [*filter(None, (getattr(node, "module", None) or "").split("."))]
            for alias in node.names:
                if alias.name == "*" or (not alias.asname and alias.name.partition(".")[0] == keys[0]):
                    whole = [*package, *keys]
                elif alias.asname == keys[0]:
                    whole = [*package, *alias.name.split("."), *keys[1:]]
                else:
                    continue
                for cut in range(len(whole) - 1, -1, -1):
                    level = getattr(node, "level", 0)
                    if (cut or level) and (
                        module := self._project.imported(".".join(whole[:cut]), level, node)
                    ):
                        return module, tuple(whole[cut:])
        return None

    def definition(self, node: ast.expr) -> ast.ClassDef | ast.FunctionDef | None:
        keys = path_of(node)
        for scope in self.scopes(node) if keys else ():
            if found := self._defined(scope, keys, _DEEPEST_IMPORT):
                return found
        return None

    def _defined(self, scope: ast.AST, keys: Keys, depth: int) -> ast.ClassDef | ast.FunctionDef | None:
        for one in in_scope(scope):
            if isinstance(one, ast.ClassDef | ast.FunctionDef) and (one.name,) == keys:
                return one
        further = self.imports(scope, keys) if depth else None
        return self._defined(*further, depth - 1) if further else None

    def lineage(self, owner: ast.ClassDef) -> list[ast.ClassDef]:
        found = [owner]
        for one in found:
            bases = map(self.definition, one.bases)
            found += [base for base in bases if isinstance(base, ast.ClassDef) and base not in found]
        return found

    def owner(self, function: ast.AST) -> ast.ClassDef | None:
        """The class of a method that is handed its instance."""
        parent = self._project.parents.get(function)
        is_static = any(path_of(one) == ("staticmethod",) for one in getattr(function, "decorator_list", ()))
        return parent if isinstance(parent, ast.ClassDef) and not is_static else None

    def callers(self, callee: Function | ast.ClassDef) -> list[ast.Call]:
        """The one that was running when the loader was built, or else all that are written."""
        named: ast.AST = callee
        if getattr(callee, "name", "") == "__init__":
            named = self.owner(callee) or callee
        elif isinstance(callee, ast.Lambda):
            named = next(iter(getattr(self._project.parents[callee], "targets", ())), callee)
        name = getattr(named, "name", None) or getattr(named, "id", None)
        for inner, outer in pairwise(self._stack):
            is_inside = callee.lineno <= inner.line <= (callee.end_lineno or 0)
            if is_inside and self._project.module(inner.file) is self._project.module_of(callee):
                there = [one for one in self._project.calls_at(outer) if self._calls(one, named, name)]
                if there:
                    return there
        return [one for one in self._project.calls if self._calls(one, named, name) and self._may_run(one)]

    def _may_run(self, call: ast.Call) -> bool:
        """Not under the `__main__` guard of a module that was only imported."""
        guards = (one.test for one in self._project.around(call) if isinstance(one, ast.If))
        if not any("__main__" in ast.unparse(test) for test in guards):
            return True
        outermost = [self._project.module(place.file) for place in self._stack[-1:]]
        return (
            self._project.path_of(call) in self._project.scripts or self._project.module_of(call) in outermost
        )

    def _calls(self, call: ast.Call, named: ast.AST, name: str | None) -> bool:
        if not isinstance(named, ast.ClassDef):
            return called_name(call) == name and self.definition(call.func) in (named, None)
        if called_name(call) == "__init__":  # by a subclass
            owner = next((one for one in self._project.around(call) if isinstance(one, ast.ClassDef)), None)
            return owner is not None and named in self.lineage(owner)[1:]
        built = self.definition(call.func) if called_name(call)[:1].isupper() else None
        if not isinstance(built, ast.ClassDef):
            return False
        lineage = self.lineage(built)
        return named in lineage and not any(map(initializer, lineage[: lineage.index(named)]))


def initializer(owner: ast.ClassDef) -> ast.FunctionDef | None:
    return next(
        (one for one in owner.body if isinstance(one, ast.FunctionDef) and one.name == "__init__"), None
    )


def _start(node: ast.AST | None) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)
