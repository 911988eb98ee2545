"""Tells which fields of its batches a loop may read. Any use that is not understood may read them all."""

import ast
from collections.abc import Iterator

from loaderdoctor.probe.protocol.syntax import FUNCTIONS, called_name, last_name
from loaderdoctor.record.base import Location
from loaderdoctor.source.project import Project

Key = str | int
_PASS_IT_ON = ("tqdm", "iter", "islice", "cycle", "track")
_ASK_FOR_ONE = ("get", "pop")
_READ_BY_NAME = ("locals", "vars", "globals", "eval", "exec")
_MOVES = ("to", "cuda")


class _MayReadAll(Exception):
    pass


def keys_read(project: Project, loop: Location) -> set[Key] | None:
    """Returns None if the loop at that line may read any field."""
    if (module := project.module(loop.file)) is None or any(
        called_name(call) in _READ_BY_NAME and (not call.args or called_name(call) != "vars")
        for call in project.calls
    ):
        return None
    loops = [one for one in ast.walk(module) if isinstance(one, ast.For) and one.lineno == loop.line]
    try:
        return _Reads(project).of_target(_batch_of(loops[0].target, loops[0].iter)) if loops else None
    except _MayReadAll:
        return None


def other_loops(project: Project, names: set[str]) -> list[Location] | None:
    """Returns every loop over a variable of one of those names, or over one that it is handed on to.

    A short run may not have reached them all. Returns None if other code may take batches from it.
    """
    nodes = [one for module in project.modules for one in ast.walk(module)]
    waiting, loops = list(names), list[Location]()
    for name in waiting:
        for use in (
            one for one in nodes if last_name(one) == name and isinstance(vars(one)["ctx"], ast.Load)
        ):
            while called_name(project.parents[use]) in (*_PASS_IT_ON, "enumerate"):
                use = project.parents[use]
            parent, aliases = project.parents[use], list[str]()
            if isinstance(parent, ast.For):
                loops.append(project.place_of(parent))
            elif not (isinstance(parent, ast.Attribute) or called_name(parent) == "len"):
                aliases = _other_names(project, use, nodes)
                if not aliases:
                    return None
            waiting += [one for one in aliases if one not in waiting]
    return loops


def _other_names(project: Project, use: ast.AST, nodes: list[ast.AST]) -> list[str]:
    """Returns the variables or the parameters of the user's that get this value."""
    match project.parents[use]:
        case ast.Assign(targets=targets) if all(map(last_name, targets)):
            return list(map(last_name, targets))
        case ast.Call(args=given) as call if use in given:
            named = (one for one in nodes if isinstance(one, FUNCTIONS) and one.name == called_name(call))
            return [name for one in named for name in _positional(one)[given.index(use) :][:1]]
    return []


def _positional(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[str]:
    return [one.arg for one in (*function.args.posonlyargs, *function.args.args) if one.arg != "self"]


def _batch_of(target: ast.expr, taken: ast.expr) -> ast.expr:
    """Returns the part of the loop's target that gets the loader's own batch."""
    if isinstance(taken, ast.Name | ast.Attribute | ast.Subscript) or called_name(taken) == "DataLoader":
        return target
    if isinstance(taken, ast.Call) and taken.args:
        if called_name(taken) in _PASS_IT_ON:
            return _batch_of(target, taken.args[0])
        if called_name(taken) == "enumerate" and isinstance(target, ast.Tuple):
            return _batch_of(target.elts[-1], taken.args[0])
    raise _MayReadAll


class _Reads:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._followed: set[tuple[ast.AST, str]] = set()

    def of_target(self, target: ast.expr) -> set[Key]:
        if isinstance(target, ast.Name):
            return self._of_variable(self._scope_of(target), target.id)
        if not isinstance(target, ast.Tuple | ast.List) or any(
            isinstance(one, ast.Starred) for one in target.elts
        ):
            raise _MayReadAll
        return {
            place
            for place, one in enumerate(target.elts)
            if not isinstance(one, ast.Name) or any(self._uses(self._scope_of(one), one.id))
        }

    def _scope_of(self, node: ast.AST) -> ast.AST:
        return next(one for one in self._project.around(node) if isinstance(one, (*FUNCTIONS, ast.Module)))

    def _uses(self, scope: ast.AST, name: str) -> Iterator[ast.AST]:
        """Those in functions within it count too, unless they have a parameter of that name."""
        for node in ast.iter_child_nodes(scope):
            if isinstance(node, ast.Global | ast.Nonlocal) and name in node.names:
                raise _MayReadAll
            if isinstance(node, ast.Name) and node.id == name:
                is_added_to = isinstance(self._project.parents[node], ast.AugAssign)
                yield from [node] if isinstance(node.ctx, ast.Load) or is_added_to else []
            elif not (isinstance(node, (*FUNCTIONS, ast.Lambda)) and name in _parameters(node)):
                yield from self._uses(node, name)

    def _of_variable(self, scope: ast.AST, name: str) -> set[Key]:
        if (scope, name) in self._followed:
            return set()
        self._followed.add((scope, name))
        return {key for use in self._uses(scope, name) for key in self._of_use(use)}

    def _of_use(self, use: ast.AST) -> set[Key]:
        parent = self._project.parents[use]
        outer = self._project.parents[parent]
        match parent:
            case ast.Subscript(slice=ast.Constant(value=str() | int() as key)):
                return {key}
            case ast.Assign(targets=[target]):
                return self.of_target(target)
            case ast.Attribute(attr=name) if isinstance(outer, ast.Call):
                match outer.args:
                    case [ast.Constant(value=str() as key), *_] if name in _ASK_FOR_ONE:
                        return {key}
                if name == "items" and (moved := self._moved_copy(outer)):
                    return self._of_use(moved)
            case ast.Call() if use in parent.args:
                return self._of_argument(parent, parent.args.index(use))
        raise _MayReadAll

    def _moved_copy(self, items: ast.AST) -> ast.AST | None:
        """As `{k: v.to(device) for k, v in batch.items()}` makes one."""
        loop = self._project.parents[items]
        match loop, self._project.parents.get(loop):
            case (
                ast.comprehension(target=ast.Tuple(elts=[ast.Name(id=key), ast.Name(id=value)]), ifs=[]),
                ast.DictComp(key=ast.Name(id=kept), value=ast.Call(func=ast.Attribute() as method)) as copy,
            ) if key == kept and last_name(method.value) == value and method.attr in _MOVES:
                return copy
        return None

    def _of_argument(self, call: ast.Call, place: int) -> set[Key]:
        """Follows it into each of the user's functions of that name."""
        nodes = (one for module in self._project.modules for one in ast.walk(module))
        named = [one for one in nodes if isinstance(one, FUNCTIONS) and one.name == called_name(call)]
        is_its_own = isinstance(call.func, ast.Name) or last_name(getattr(call.func, "value", None)) == "self"
        if not (named and is_its_own) or any(isinstance(one, ast.Starred) for one in call.args):
            raise _MayReadAll
        found: set[Key] = set()
        for function in named:
            names = _positional(function)
            if place >= len(names) or function.decorator_list:
                raise _MayReadAll
            found |= self._of_variable(function, names[place])
        return found


def _parameters(function: ast.AST) -> set[str]:
    return {one.arg for one in ast.walk(vars(function)["args"]) if isinstance(one, ast.arg)}
