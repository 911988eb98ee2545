"""Searches the user's files for what may change while the script trains, which no short run would show."""

import ast
import functools
import os
import re
from collections.abc import Container, Iterable, Iterator

from loaderdoctor.fix.origins.project import Project, called_name, in_scope
from loaderdoctor.probe.protocol.parts import OutsideUse
from loaderdoctor.record.result import Loader

_MUTATOR = re.compile(
    r"append|extend|insert|add|update|pop\w*|remove|discard|clear|sort|reverse|setdefault|fill|put|partition"
    r"|paste|thumbnail|put(pixel|alpha|data|palette)|(set|enable|add)_?\w+|fit|[a-z]\w*[a-z0-9]_"
)
_CHANGE_AN_ARGUMENT = (
    "shuffle",
    "copyto",
    "putmask",
    "place",
    "fill_diagonal",
    "heapify",
    "heappush",
    "heappop",
)
_WRITES_A_FILE = re.compile(
    r"save\w*|to_(csv|parquet|pickle|json|hdf|netcdf|feather)|tofile|imwrite|write_(text|bytes)|rename|copy(file|tree|2)"
    r"|move|unlink|rmtree|extractall|system|run|check_call"
)
_OPENS = ("open", "File", "ZipFile", "memmap", "open_memmap")
_A_CHECKPOINT = re.compile(r"state_dict|checkpoint|ckpt|savefig|pretrained|\blog", re.IGNORECASE)
_CONSTRUCTORS = ("__init__", "__post_init__")
_LOOPS = (ast.For, ast.While)
_DEPTH = 3


def changed_in_place(node: ast.AST) -> Iterator[ast.expr]:
    """The values that this one node may change."""
    if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
        yield node.value
    elif isinstance(node, ast.AugAssign):
        yield node.target
    elif isinstance(node, ast.Call):
        flags = {one.arg for one in node.keywords if getattr(one.value, "value", True) is not False}
        in_place = bool(flags & {"inplace", "overwrite_x", "overwrite_a"})
        if isinstance(node.func, ast.Attribute) and (in_place or _MUTATOR.fullmatch(node.func.attr)):
            yield node.func.value
        if (
            in_place
            or called_name(node) in _CHANGE_AN_ARGUMENT
            or re.fullmatch(r"[a-z]\w*_", called_name(node))
        ):
            yield from node.args[:1]
        yield from (one.value for one in node.keywords if one.arg in ("out", "dst"))


def holder_of(node: ast.expr) -> ast.expr:
    """`a.b` for `a.b[i].iloc[j]`."""
    while isinstance(node, ast.Subscript) or getattr(node, "attr", "") in (
        "loc",
        "iloc",
        "at",
        "iat",
        "values",
    ):
        node = node.value  # type: ignore[attr-defined]
    return node


@functools.lru_cache(maxsize=256)
def locals_of(function: ast.AST) -> set[str]:
    nodes = list(in_scope(function))
    declared = {name for one in nodes if isinstance(one, ast.Global) for name in one.names}
    return {name for one in nodes for name in bound_by(one)} - declared


def bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    is_named = isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler)
    return [node.arg] if isinstance(node, ast.arg) else [vars(node)["name"] or ""] if is_named else []


class Changes:
    def __init__(self, project: Project, loader: Loader, seen: list[OutsideUse]) -> None:
        self._project, self._loader = project, loader
        self._imported: dict[ast.AST, set[str]] = {}
        self.by_the_loop = {
            re.sub(r"\[.*", "", use["name"]).rpartition(".")[2]: _at(use["site"]["file"], use["site"]["line"])
            for use in seen
        }

    def to_any_of(self, names: Iterable[str]) -> str | None:
        """Attributes and variables are known by their names alone, which errs on the safe side."""
        changed = {**self._in_the_files, **self.by_the_loop}
        name = next((name for name in sorted(names) if name in changed), None)
        return name and f"It depends on {name}, which {changed[name]} changes."

    @functools.cached_property
    def _in_the_files(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for node in (one for module in self._project.modules for one in ast.walk(module)):
            for name in self._changed_by(node):
                if not self._is_set_up(node):
                    found.setdefault(name, _at(str(self._project.path_of(node)), vars(node)["lineno"]))
        return found

    def _changed_by(self, node: ast.AST) -> Iterator[str]:
        is_stored = isinstance(node, ast.Name | ast.Attribute) and not isinstance(node.ctx, ast.Load)
        for target in (*map(holder_of, changed_in_place(node)), *([node] if is_stored else [])):
            if isinstance(target, ast.Attribute):
                yield target.attr
            elif isinstance(target, ast.Name) and self._is_global(target) and not self._is_a_library(target):
                yield target.id
        if isinstance(node, ast.Nonlocal):
            yield from node.names
        if isinstance(node, ast.Call) and called_name(node) == "setattr" and node.args[1:]:
            yield str(getattr(node.args[1], "value", ""))

    def _is_a_library(self, name: ast.Name) -> bool:
        """`np.sort(x)` does not change `np`."""
        module = self._project.module_of(name)
        if module not in self._imported:
            imports = (one for one in ast.walk(module) if isinstance(one, ast.Import))
            self._imported[module] = {
                bound for one in imports for alias in one.names for bound in bound_by(alias)
            }
        return name.id in self._imported[module]

    def _is_global(self, name: ast.Name) -> bool:
        scopes = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp)
        return not any(
            name.id in locals_of(one) for one in self._project.around(name) if isinstance(one, scopes)
        )

    def _function_around(self, node: ast.AST) -> ast.FunctionDef | None:
        return next((one for one in self._project.around(node) if isinstance(one, ast.FunctionDef)), None)

    def _is_set_up(self, node: ast.AST) -> bool:
        """Whether it is over before the loader fetches."""
        function, line = self._function_around(node), vars(node)["lineno"]
        if function is not None and self._only_constructs(function):
            return True
        places = [self._loader.created_at, *self._loader.called_from]
        lines = [
            one.line
            for one in places
            if one and self._project.module(one.file) is self._project.module_of(node)
        ]
        if function is None and not lines:
            return True  # at the top of a module that is imported
        if function is not None:
            lines = [one for one in lines if function.lineno <= one <= (function.end_lineno or 0)]
        around = [node, *self._project.around(node)]
        ends = [one.end_lineno or 0 for one in around if isinstance(one, _LOOPS)]
        return any(max([line, *ends]) < one for one in lines)

    def _only_constructs(self, function: ast.FunctionDef, depth: int = 0) -> bool:
        if function.name in _CONSTRUCTORS:
            return True
        callers = [
            self._function_around(one) for one in self._project.calls if called_name(one) == function.name
        ]
        return (
            depth < _DEPTH
            and bool(callers)
            and all(one and self._only_constructs(one, depth + 1) for one in callers)
        )

    def to_files(self, by_calls: Container[str] | None = None) -> str | None:
        """A line that the training loops run, and that writes more than a checkpoint."""
        nodes: list[ast.AST] = []
        for module in self._project.modules:
            hooks = (one for one in ast.walk(module) if isinstance(one, ast.FunctionDef))
            nodes += [one for one in hooks if one.name.startswith("on_")]
        nodes += self._loops_of_the_run()
        for _ in range(_DEPTH):
            calls = [one for node in nodes for one in ast.walk(node) if isinstance(one, ast.Call)]
            wanted = (one for one in calls if by_calls is None or called_name(one) in by_calls)
            if call := next(filter(_writes_a_file, wanted), None):
                return _at(str(self._project.path_of(call)), call.lineno)
            names = set(map(called_name, calls))
            every = (one for module in self._project.modules for one in ast.walk(module))
            nodes = [one for one in every if isinstance(one, ast.FunctionDef) and one.name in names]
        return None

    def _loops_of_the_run(self) -> list[ast.AST]:
        place = self._loader.iterated_at
        module = self._project.module(place.file) if place else None
        if place is None or module is None:
            return []
        spanning = (one for one in ast.walk(module) if isinstance(one, (*_LOOPS, ast.FunctionDef)))
        around = [one for one in spanning if one.lineno <= place.line <= (one.end_lineno or 0)]
        names = {one.name for one in around if isinstance(one, ast.FunctionDef)}
        callers = (call for call in self._project.calls if called_name(call) in names)
        return [
            one
            for one in (*around, *(up for call in callers for up in self._project.around(call)))
            if isinstance(one, _LOOPS)
        ]


def opens_to_write(call: ast.Call) -> bool:
    words = (
        getattr(one, "value", None) for one in (*call.args, *(keyword.value for keyword in call.keywords))
    )
    return any(
        isinstance(word, str) and re.fullmatch(r"[wax][bt+]*(:\w*)?|r[bt]?\+b?", word) for word in words
    )


def _writes_a_file(call: ast.Call) -> bool:
    name = called_name(call)
    writes = opens_to_write(call) if name in _OPENS else _WRITES_A_FILE.fullmatch(name)
    return bool(writes or ast.unparse(call.func) in ("os.replace", "os.remove")) and not _A_CHECKPOINT.search(
        ast.unparse(call)
    )


def _at(file: str, line: int) -> str:
    return f"{os.path.basename(file)}:{line}"
