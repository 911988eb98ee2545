"""Follows a value back through the user's code, to each place from which it may come.

`keys` are always those still to be asked of the expression in hand: `cfg.data.workers` is `cfg`, with
`("data", "workers")`.
"""

import ast
import functools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from loaderdoctor.fix.config_files import Keys
from loaderdoctor.fix.origins.kinds import Flag, Missing, Origin, Unknown, Variable, Written
from loaderdoctor.fix.origins.names import Names, Store, initializer, key_of, parameters, path_of, stores
from loaderdoctor.fix.origins.outside import Fits, Outside
from loaderdoctor.probe.protocol.syntax import called_name, in_scope
from loaderdoctor.record.result import Loader
from loaderdoctor.source.project import Function, Project

_PASS_IT_ON = ("int", "bool", "str", "vars", "copy", "deepcopy", "asdict", "to_container", "structured")
_HOLD_THEIR_ARGUMENTS = re.compile(r"dict|.*Namespace|.*Dict|edict|Munch|Box|replace|partial|create")
_OF_THE_MACHINE = {
    "cpu_count",
    "sched_getaffinity",
    "process_cpu_count",
    "device_count",
    "len",
    "min",
    "max",
    "int",
}
_READS_A_FILE = re.compile(r"load|yaml|json|toml|read|file", re.IGNORECASE)
_MOST_STEPS = 2000
_LONGEST_WAY = 60


class Way(NamedTuple):
    """How the trace got here."""

    fits: Fits
    calls: Mapping[ast.AST, ast.Call] = {}  # by which it entered a function or a class
    been: frozenset[tuple[ast.AST, Keys]] = frozenset()


class Tracer:
    def __init__(self, project: Project, outside: Outside, loader: Loader) -> None:
        self._project, self._outside, self._loader = project, outside, loader
        self._names = Names(project, loader.called_from)
        self._steps = 0

    def argument(self, call: ast.Call, keys: Keys, positional: Sequence[str], way: Way) -> list[Origin]:
        """Of the argument `keys[0]`."""
        given = next((one.value for one in call.keywords if one.arg == keys[0]), None)
        for name, value in zip(positional, call.args, strict=False):
            if isinstance(value, ast.Starred):
                break
            given = value if name == keys[0] else given
        if given is not None:
            return _named(self.trace(given, keys[1:], way), keys[-1])
        holders = [one.value for one in call.keywords if one.arg is None]
        if called_name(call) == "instantiate":  # Hydra's
            holders += call.args[:1]
        found = [origin for one in holders for origin in self.trace(one, keys, way)]
        if isinstance(call.func, ast.Name) and (made := self._partial(call.func)):
            return _or_else(found, self.argument(made, keys, (), way))
        return found or [Missing()]

    def _partial(self, name: ast.Name) -> ast.Call | None:
        found = (one for scope in self._names.scopes(name) for one in stores(in_scope(scope)))
        value = next((one.value for one in found if one.keys == (name.id,)), None)
        return value if isinstance(value, ast.Call) and called_name(value) == "partial" else None

    def look_up(self, keys: Keys, way: Way, root: str = "") -> list[Origin]:
        return [self._outside.find(self._loader, keys, way.fits, bool(_READS_A_FILE.search(root)))]

    def trace(self, node: ast.expr, keys: Keys, way: Way) -> list[Origin]:
        self._steps += 1
        if (node, keys) in way.been:
            return []
        if self._steps > _MOST_STEPS or len(way.been) > _LONGEST_WAY:
            return [Unknown("passes through too much code to follow")]
        found = self._follow(node, keys, way._replace(been=way.been | {(node, keys)}))
        return found if keys else [replace(one, trail=(node, *one.trail)) for one in found]

    def _follow(self, node: ast.expr, keys: Keys, way: Way) -> list[Origin]:
        if isinstance(node, ast.Constant):
            if keys:
                return [Missing()]
            return [Written(node, self._project.place_of(node))] if way.fits(node.value) else []
        if not keys and _is_of_the_machine(node):
            return [Written(node, self._project.place_of(node), is_formula=True)]
        if isinstance(node, ast.Name):
            return self._variable(node, (node.id, *keys), way)
        if isinstance(node, ast.Attribute):
            return self.trace(node.value, (node.attr, *keys), way)
        if isinstance(node, ast.Subscript):
            if ast.unparse(node.value).endswith("environ") and (name := key_of(node.slice)):
                return [Variable(name, name=name)]
            return self.trace(node.value, (key_of(node.slice) or "*", *keys), way)
        if isinstance(node, ast.IfExp):
            return self.trace(node.body, keys, way) + self.trace(node.orelse, keys, way)
        if isinstance(node, ast.BoolOp):
            return self._one_of(node.values[:1] if isinstance(node.op, ast.And) else node.values, keys, way)
        if isinstance(node, ast.Dict) and keys:
            return self._in_display(node, keys, way)
        if isinstance(node, ast.Call):
            return self._call(node, keys, way)
        return self._opaque(node, keys, way)

    def _opaque(self, node: ast.expr, keys: Keys, way: Way) -> list[Origin]:
        if keys:
            return self.look_up(keys, way, ast.unparse(node.func) if isinstance(node, ast.Call) else "")
        inner = node if node in self._project.parents else getattr(node, "left", node)  # of a `+=`
        return [Unknown(f"is worked out at {self._project.place_of(inner)}")]

    def _one_of(self, nodes: list[ast.expr], keys: Keys, way: Way) -> list[Origin]:
        """As in `max(1, n)` and `n or 1`: the setting is `n`, whichever of the two is in force."""
        free = [one for one in nodes if not isinstance(one, ast.Constant) and not _is_of_the_machine(one)]
        if len(free) == 1:
            loose = self.trace(free[0], keys, way._replace(fits=lambda _: True))
            strict = self.trace(free[0], keys, way)
            return strict if any(not isinstance(one, Unknown | Missing) for one in strict) else loose
        return [origin for one in nodes for origin in self.trace(one, keys, way)]

    def _in_display(self, node: ast.Dict, keys: Keys, way: Way) -> list[Origin]:
        found: list[Origin] = [Missing()]
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                found = _or_else(self.trace(value, keys, way), found)
            elif keys[0] in (key_of(key), "*"):
                found = _named(self.trace(value, keys[1:], way), keys[-1]) + found * (keys[0] == "*")
        return found

    def _call(self, call: ast.Call, keys: Keys, way: Way) -> list[Origin]:
        name, code, given = called_name(call), ast.unparse(call.func), call.args
        if code.endswith(("getenv", "environ.get")) and given and (variable := key_of(given[0])):
            default = self.trace(given[1], keys, way) if given[1:] and variable not in os.environ else []
            return [one for one in default if isinstance(one, Flag)] or [Variable(variable, name=variable)]
        if name == "getattr" or (name in ("get", "pop") and isinstance(call.func, ast.Attribute)):
            holder, *rest = given if name == "getattr" else [getattr(call.func, "value", call), *given]
            if rest and (key := key_of(rest[0])):
                default = _named(self.trace(rest[1], keys, way), key) if rest[1:] else [Missing(name=key)]
                return _or_else(self.trace(holder, (key, *keys), way), default)
        if name in ("min", "max") and len(given) > 1 and not keys:
            bounds = [one.value for one in given if isinstance(one, ast.Constant) and type(one.value) is int]
            return [
                replace(one, most=min([one.most, *bounds]))
                if name == "min"
                else replace(one, least=max([one.least, *bounds]))
                for one in self._one_of(given, keys, way)
            ]
        if isinstance(defined := self._names.definition(call.func), ast.ClassDef) and keys:
            found = self._attribute(defined, keys, way, call)
            if not all(isinstance(one, Missing) for one in found):
                return found
        elif isinstance(defined, ast.FunctionDef):
            inside = way._replace(calls={**way.calls, defined: call})
            returned = [one.value for one in in_scope(defined) if isinstance(one, ast.Return) and one.value]
            return [origin for one in returned for origin in self.trace(one, keys, inside)]
        if name in _PASS_IT_ON and (given or isinstance(call.func, ast.Attribute)):
            return self.trace(given[0] if given else getattr(call.func, "value", call), keys, way)
        if name == "field":
            return self.argument(call, ("default", *keys), (), way)
        if keys and _HOLD_THEIR_ARGUMENTS.fullmatch(name):
            held: list[Origin] = self.trace(given[0], keys, way) if given else [Missing()]
            return _or_else(self.argument(call, keys, (), way), held)
        if keys and any(one.arg == keys[0] for one in call.keywords):
            return self.argument(call, keys, (), way)
        return self._opaque(call, keys, way)

    def _variable(self, use: ast.Name, keys: Keys, way: Way) -> list[Origin]:
        found = self._in_scopes(use, keys, way)
        if keys[1:] and any(isinstance(one, Written) for one in found):
            (laid_over,) = self.look_up(keys, way)
            if not isinstance(laid_over, Missing | Unknown) and self._lays_settings_over_defaults:
                return [laid_over]
        return found

    def _in_scopes(self, use: ast.Name, keys: Keys, way: Way) -> list[Origin]:
        found: list[Origin] = [Missing()]
        for scope in self._names.scopes(use):
            own = self._in_scope(scope, use, keys, way)
            found = _or_else(found, own or [Missing()]) if own is not None else found
            if own is not None and self._binds(scope, keys[0]):
                return own if not own else found
        return _or_else(found, self.look_up(keys, way))

    @functools.cached_property
    def _lays_settings_over_defaults(self) -> bool:
        """As yacs does, by keys that the code does not spell out."""
        return any(called_name(call).startswith("merge_from_") for call in self._project.calls)

    def _binds(self, scope: ast.AST, name: str) -> bool:
        if isinstance(scope, Function) and name in (*parameters(scope), getattr(scope.args.kwarg, "arg", "")):
            return True
        is_stored = any(one.keys == (name,) and one.replaces for one in stores(in_scope(scope)))
        return is_stored or self._names.imports(scope, (name, "*")) is not None

    def _in_scope(self, scope: ast.AST, use: ast.AST | None, keys: Keys, way: Way) -> list[Origin] | None:
        """None if that scope does not touch it."""
        if isinstance(scope, ast.Module) and (typed := self._outside.typed_for(".".join(keys), way.fits)):
            return [typed]
        reaching, is_sure = self._names.reaching(_leading_to(keys, scope), use, scope)
        found = self._stored(reaching, keys, way)
        if is_sure:
            return found
        if isinstance(scope, Function) and keys[0] in (
            *parameters(scope),
            getattr(scope.args.kwarg, "arg", ""),
        ):
            return found + self._parameter(scope, keys, way)
        if imported := self._names.imports(scope, keys):
            module, rest = imported
            if (module, rest) not in way.been:
                inside = way._replace(been=way.been | {(module, rest)})
                return found + (self._in_scope(module, None, rest, inside) or [])
        owner = next((one for one in in_scope(scope) if getattr(one, "name", None) == keys[0]), None)
        if isinstance(owner, ast.ClassDef) and keys[1:]:
            return found + (self._of_the_class(owner, keys[1:], way) or [])
        return found if reaching else None

    def _stored(self, found: list[Store], keys: Keys, way: Way) -> list[Origin]:
        return [
            replace(origin, name=".".join(one.keys)) if _is_right_there(origin, one.value) else origin
            for one in found
            for origin in self.trace(one.value, keys[len(one.keys) :], way)
        ]

    def _parameter(self, function: Function, keys: Keys, way: Way) -> list[Origin]:
        defaults, owner = parameters(function), self._names.owner(function)
        positional = [one.arg for one in (*function.args.posonlyargs, *function.args.args)]
        if owner and positional[:1] == [keys[0]]:
            return self._attribute(owner, keys[1:], way, way.calls.get(function)) if keys[1:] else []
        if keys[0] not in defaults and not (keys := keys[1:]):  # **kwargs
            return []
        default = defaults.get(keys[0])
        return self._passed(function, keys, positional[bool(owner) :], default, way)

    def _passed(
        self,
        callee: Function | ast.ClassDef,
        keys: Keys,
        order: list[str],
        default: ast.expr | None,
        way: Way,
    ) -> list[Origin]:
        calls = [way.calls[callee]] if callee in way.calls else self._names.callers(callee)
        is_wrapped = isinstance(callee, Function) and getattr(callee, "decorator_list", None)
        found = []
        for call in calls:
            passed = self.argument(call, keys, order, way)
            found += _or_else(passed, self.look_up(keys, way)) if is_wrapped else passed
        if not calls:  # a library calls it
            found = self.look_up(keys, way)
        return _or_else(found, _named(self.trace(default, keys[1:], way), keys[0])) if default else found

    def _attribute(self, owner: ast.ClassDef, keys: Keys, way: Way, built: ast.Call | None) -> list[Origin]:
        """Of an instance."""
        lineage = self._names.lineage(owner)
        init = next(filter(None, map(initializer, lineage)), None)
        if built is not None:
            way = way._replace(calls={**way.calls, init or owner: built})
        for one in lineage:
            methods = [method for method in one.body if isinstance(method, ast.FunctionDef)]
            own = [store for method in methods for store in _leading_to(("self", *keys), method)]
            for method in (method for method in methods if method.name == keys[0]):  # a property
                returned = [
                    line.value for line in in_scope(method) if isinstance(line, ast.Return) and line.value
                ]
                own += [Store(("self", keys[0]), value, method) for value in returned]
            if own:
                return self._stored(own, ("self", *keys), way)
        if keys[0] == "hparams" and keys[1:]:  # Lightning saves the arguments there
            is_named = init is not None and keys[1] in parameters(init)
            return self._parameter(init, keys[1:], way) if init and is_named else self.look_up(keys[1:], way)
        fields = [
            line
            for one in reversed(lineage)
            for line in one.body
            if isinstance(line, ast.AnnAssign) and not init
        ]
        if field := next((one for one in reversed(fields) if path_of(one.target) == keys[:1]), None):
            return self._passed(owner, keys, [ast.unparse(one.target) for one in fields], field.value, way)
        plain = self._of_the_class(owner, keys, way)
        return self.look_up(keys, way) if plain is None else plain

    def _of_the_class(self, owner: ast.ClassDef, keys: Keys, way: Way) -> list[Origin] | None:
        for one in self._names.lineage(owner):
            if found := _leading_to(keys, one):
                return self._stored(found[-1:], keys, way)
        return None


def _leading_to(keys: Keys, scope: ast.AST) -> list[Store]:
    return [one for one in stores(in_scope(scope)) if one.keys and one.keys == keys[: len(one.keys)]]


def _or_else(found: list[Origin], default: list[Origin]) -> list[Origin]:
    """`default` counts where the key may be missing."""
    held = [one for one in found if not isinstance(one, Missing)]
    if found and len(held) == len(found):
        return found
    return held + [
        replace(one, name=one.name or _name(found)) if isinstance(one, Missing) else one for one in default
    ]


def _name(found: list[Origin]) -> str:
    return next((one.name for one in found if isinstance(one, Missing) and one.name), "")


def _named(found: list[Origin], name: str) -> list[Origin]:
    return [replace(one, name=one.name or name) if isinstance(one, Written) else one for one in found]


def _is_right_there(origin: Origin, value: ast.expr) -> bool:
    return isinstance(origin, Written) and not origin.name and origin.node in ast.walk(value)


def _is_of_the_machine(node: ast.expr) -> bool:
    """Such as `min(8, os.cpu_count() // 2)`."""
    calls = [one for one in ast.walk(node) if isinstance(one, ast.Call)]
    called = {part for call in calls for part in ast.walk(call.func)}
    names = set(map(called_name, calls))
    has_variables = any(isinstance(one, ast.Name) and one not in called for one in ast.walk(node))
    return not has_variables and names <= _OF_THE_MACHINE and bool(names - {"len", "min", "max", "int"})
