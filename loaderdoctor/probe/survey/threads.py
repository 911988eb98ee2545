"""Reads the source for reasons why code may not run early, or in several threads at once."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from ..values import graph
from . import libraries, values
from .doubts import UNKNOWN, Doubts, Verdict
from .instrument import definition_of

_READERS = {
    "urllib",
    "http",
    "urllib3",
    "requests",
    "httpx",
    "botocore",
    "fsspec",
    "s3fs",
    "gcsfs",
    "smart_open",
}
_NOT_IN_THREADS = {"netCDF4", "xarray", "sqlite3", "lmdb", "tokenizers", "transformers", "rdkit"}
_SENDS = re.compile(r"^(post|put|patch|delete|upload|create|copy|rm|pipe|mv)($|_)")
# Their makers say that threads may share them. A requests.Session and boto3's resources are not among them.
_SHARED_CLIENTS = re.compile(
    r"(urllib3\..*(PoolManager|ConnectionPool)|httpx\.Client|botocore.*\.BaseClient)$"
)
_FILE_SYSTEMS = ("LocalFileSystem", "HTTPFileSystem", "S3FileSystem", "GCSFileSystem")
_PLAIN_BASES = ("builtins", "typing", "abc", "torch.utils.data", "torchvision.datasets")
_UNSET = (
    r"({0} is None|not {0}|not hasattr\(\w+, '{1}'\)|{0} != os\.getpid\(\))"
    r"( or [\w.]+ (!= os\.getpid\(\)|is None))?"
)


class EarlyDoubts(Doubts):
    """Code may run early, and then again, if it only reads. Its first use has set it up by then."""

    def of_node(self, node: ast.AST, function: FunctionType, owner: Any = UNKNOWN) -> Verdict:
        is_set_up = node in _set_up_once(function)
        return Verdict() if is_set_up else super().of_node(node, function, owner)

    def _nodes_of(self, function: FunctionType, definition: ast.AST) -> Iterator[ast.AST]:
        once = _set_up_once(function)
        return (one for one in ast.walk(definition) if one not in once)

    def _about(self, module: str, name: str, has_run: bool) -> str:
        package = module.partition(".")[0]
        if package in _READERS:
            return f"{name} may change the store" if _SENDS.match(name) else ""
        return "" if (package, name) == ("time", "sleep") else libraries.doubt_about(module, name, has_run)


class ThreadDoubts(EarlyDoubts):
    """In threads, it must also share nothing that has a state of its own, such as an open file."""

    def of_node(self, node: ast.AST, function: FunctionType, owner: Any = UNKNOWN) -> Verdict:
        verdict = super().of_node(node, function, owner)
        if isinstance(node, (ast.Name, ast.Attribute)) and node not in _set_up_once(function):
            held = self._value(node, function, owner)
            if held is not UNKNOWN and not _can_be_shared(held):
                verdict.add(Verdict(f"they would share {ast.unparse(node)}, a {type(held).__name__}"))
        return verdict

    def _about(self, module: str, name: str, has_run: bool) -> str:
        if (package := module.partition(".")[0].lstrip("_")) in _NOT_IN_THREADS:
            return f"{package} does not let threads share its work"
        return super()._about(module, name, has_run)


def _can_be_shared(value: Any) -> bool:
    """An object of the user's is judged by what its methods use."""
    if values.kind_of(value) in ("plain", "data", "code") or isinstance(value, property):
        return True
    classes = [f"{one.__module__}.{one.__name__}" for one in type(value).__mro__]
    is_a_client = any(map(_SHARED_CLIENTS.match, classes)) or type(value).__name__ in _FILE_SYSTEMS
    bases = (one for one in type(value).__mro__ if not graph.is_users(one))
    inherits_no_state = all(one.__module__.startswith(_PLAIN_BASES) for one in bases)
    return is_a_client or (graph.is_users(type(value)) and inherits_no_state)


@functools.cache
def _set_up_once(function: FunctionType) -> set[ast.AST]:
    """Returns the nodes of each `if self.client is None: self.client = ...`, and of its `global`."""
    definition = definition_of(function)
    nodes = list(ast.walk(definition)) if definition else []
    once = {one for node in nodes if _sets_what_it_tests(node) for one in ast.walk(node)}
    stored = {
        one.id
        for one in nodes
        if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store) and one not in once
    }
    return once | {one for one in nodes if isinstance(one, ast.Global) and stored.isdisjoint(one.names)}


def _sets_what_it_tests(node: ast.AST) -> bool:
    if (
        not isinstance(node, ast.If)
        or node.orelse
        or not all(isinstance(one, ast.Assign) for one in node.body)
    ):
        return False
    test = ast.unparse(node.test)
    targets = (
        one
        for line in node.body
        for target in vars(line)["targets"]
        for one in getattr(target, "elts", [target])
    )
    return any(
        re.fullmatch(_UNSET.format(re.escape(ast.unparse(one)), re.escape(getattr(one, "attr", ""))), test)
        for one in targets
        if isinstance(one, (ast.Name, ast.Attribute))
    )
