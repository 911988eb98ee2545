"""Counts what the script's variables hold: entries, bytes and autograd nodes. It keeps none of them."""

from __future__ import annotations

import gc
import itertools
import re
import sys
import types
from collections import Counter, deque
from collections.abc import Collection, Iterator
from time import perf_counter
from typing import Any, NamedTuple

from ..core.sites import release_locals, stack
from ..protocol.marks import is_machinery, is_user_file
from ..script.scopes import user_frames
from ..values import cells, graph
from ..values.kinds import is_a, is_image, is_ndarray, is_of, is_tensor
from ..values.sizes import own_bytes, plain_tensors
from . import widths

MOST_NODES = 20_000  # of one graph
_MOST_OBJECTS, _MOST_SECONDS = 2500, 0.1
_MOST_ITEMS, _MOST_ATTRIBUTES, _FEW = 32, 200, 4
_WEIGHED, _WEIGHED_DEPTH = 6, 4
_LIMITS = re.compile(
    r"^(pop|popitem|clear)$|evict|limit|capacity|max_?(size|len|cache|items)|cache_size", re.I
)
_LONGEST_KEY = 40
_LARGE_ARRAY = 400e6
_CONTAINERS = (dict, list, tuple, deque, set)
_OPAQUE = (str, bytes, int, float, range, type(None), types.BuiltinFunctionType, types.MethodType)
_MODULE_TABLES = ("_modules", "_buffers")
Identity = tuple[str, str, str, int]  # path, file, function, and a number among those alike


class Name(NamedTuple):
    """One step of the way from a frame to an object."""

    word: str
    is_attribute: bool
    file: str  # of the frame or the class that owns it, if that is the user's
    line: int = 0  # where that frame is, for a function's own variable
    function: str = ""  # whose own variable it is


class Held(NamedTuple):
    path: str
    names: tuple[Name, ...]
    kind: str  # "container", "cache", "array" or "graph"
    entries: int
    size: int = 0
    in_graphs: bool = False  # its entries need gradients
    viewed: int = 0  # the part of `size` that its entries keep alive without showing it
    is_shared: bool = False
    is_bounded: bool = False  # by its type
    is_in_dataset: bool = False
    wide_type: str = ""  # of a large array whose values would fit in bytes
    cells: int = 0


class _Node(NamedTuple):
    path: str
    names: tuple[Name, ...]
    value: Any
    is_in_dataset: bool = False
    is_one_of_many: bool = False
    foreign_depth: int = 0  # objects of libraries on the way


def _stored(value: Any) -> dict[str, Any]:
    try:
        stored = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return stored.copy() if type(stored) is dict else {}


def _base(value: Any) -> Any:
    """The built-in type, whose methods are none of the script's code."""
    return next(kind for kind in _CONTAINERS if is_a(value, kind))


def _newest(value: Any, count: int) -> list[Any]:
    kind = _base(value)
    if kind is dict:
        return list(itertools.islice(reversed(dict.values(value)), count))
    if kind is tuple:
        return list(tuple.__getitem__(value, slice(-count, None)))
    return list(itertools.islice((kind.__iter__ if kind is set else kind.__reversed__)(value), count))


def census() -> list[Held]:
    """Breadth first from the user's running frames, for a bounded time."""
    pending, seen, found = deque(_roots()), set[int](), list[Held]()
    deadline = perf_counter() + _MOST_SECONDS
    with plain_tensors():
        while pending and len(seen) < _MOST_OBJECTS and perf_counter() < deadline:
            node = pending.popleft()
            if not is_a(node.value, _OPAQUE) and id(node.value) not in seen:
                seen.add(id(node.value))
                found += filter(None, [_count(node)])
                pending.extend(_members(node))
    return found


def by_identity(found: list[Held]) -> dict[Identity, Held]:
    """Gives each a key that is the same in the next census. Two scopes may use one name."""
    keyed: dict[Identity, Held] = {}
    namesakes: Counter[tuple[str, str, str]] = Counter()
    for held in found:
        name = held.path, held.names[0].file, held.names[0].function
        keyed[(*name, namesakes[name])] = held
        namesakes[name] += 1
    return keyed


def _roots() -> Iterator[_Node]:
    frames = user_frames()[::-1]
    for frame in frames:
        if frame.f_locals is not frame.f_globals:
            variables = dict(frame.f_locals)
            release_locals(frame)
            yield from _variables(variables, frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
    for file, variables in {frame.f_code.co_filename: frame.f_globals for frame in frames}.items():
        yield from _variables(dict(variables), file, 0)
    yield from _handed_to_a_library()


def _handed_to_a_library() -> Iterator[_Node]:
    """As in `Trainer().fit(Model())`, where the script has no name for either."""
    called = [frame for frame in stack() if frame.f_back and is_user_file(frame.f_back.f_code.co_filename)]
    for frame in called:
        if not (is_user_file(frame.f_code.co_filename) or is_machinery(frame.f_code.co_filename)):
            variables = dict(frame.f_locals)
            release_locals(frame)
            for value in map(variables.get, frame.f_code.co_varnames[: frame.f_code.co_argcount]):
                yield _Node(type(value).__name__, (Name(type(value).__name__, False, ""),), value)


def _variables(variables: dict[str, Any], file: str, line: int, function: str = "") -> Iterator[_Node]:
    for word, value in variables.items():
        if not word.startswith("__"):
            yield _Node(word, (Name(word, False, file, line, function),), value)


def _file_of(kind: type) -> str:
    own = next((one for one in kind.__mro__ if graph.is_users(one)), None)
    return str(sys.modules[own.__module__].__file__) if own else ""


def _members(node: _Node) -> Iterator[_Node]:
    value = node.value
    if is_a(value, dict):
        many = dict.__len__(value) > _MOST_ITEMS
        for key, item in list(itertools.islice(dict.items(value), _FEW if many else _MOST_ITEMS)):
            if type(key) in (str, int):
                shown = repr(key) if len(repr(key)) <= _LONGEST_KEY else "..."  # half a secret is not masked
                yield node._replace(path=f"{node.path}[{shown}]", value=item, is_one_of_many=many)
    elif is_a(value, (list, tuple)):
        items = _base(value).__getitem__(value, slice(_FEW + 1))
        for number, item in enumerate(items):
            yield node._replace(path=f"{node.path}[{number}]", value=item, is_one_of_many=len(items) > _FEW)
    elif is_a(value, types.ModuleType):
        if graph.is_users(value):
            yield from _variables(_stored(value), vars(value)["__file__"], 0)
    elif is_a(value, types.FunctionType):
        if is_user_file(value.__code__.co_filename):
            yield from _variables(_globals_used(value), value.__code__.co_filename, 0)
    elif is_a(value, type):
        if graph.is_users(value):
            yield from _attributes(node._replace(path=value.__name__), dict(vars(value)), _file_of(value))
    elif graph.package_of(value) not in graph.CLOSED_PACKAGES:
        yield from _members_of_an_object(node)


def _globals_used(function: types.FunctionType) -> dict[str, Any]:
    known = function.__globals__
    return {word: known[word] for word in function.__code__.co_names if word in known}


def _members_of_an_object(node: _Node) -> Iterator[_Node]:
    value, file = node.value, _file_of(type(node.value))
    stored, is_module = _stored(value), is_of(value, "torch.nn", "Module")
    is_dataset = is_of(value, "torch.utils.data", "Dataset")
    if is_module:
        tables = [stored.get(name) or {} for name in _MODULE_TABLES]
        stored = {word: one for word, one in stored.items() if not _is_torchs_own(word)}
        stored.update(pair for table in tables if is_a(table, dict) for pair in dict.items(table))
    depth = 0 if file or is_module or is_dataset else node.foreign_depth + 1
    if depth <= 2:
        node = node._replace(is_in_dataset=node.is_in_dataset or is_dataset, foreign_depth=depth)
        yield from _attributes(node, stored, file)
    if file:
        yield node._replace(value=type(value))


def _is_torchs_own(word: str) -> bool:
    return word in _MODULE_TABLES or word in ("_parameters", "_non_persistent_buffers_set") or "_hook" in word


def _attributes(node: _Node, stored: dict[str, Any], file: str) -> Iterator[_Node]:
    for word, item in itertools.islice(stored.items(), _MOST_ATTRIBUTES):
        is_wanted = type(word) is str and (not word.startswith("__") or not is_a(item, (dict, list, tuple)))
        if is_wanted and not is_a(item, _OPAQUE):
            names = (*node.names, Name(word, True, file))
            yield node._replace(path=f"{node.path}.{word}", names=names, value=item)


def _count(node: _Node) -> Held | None:
    value = node.value
    held = Held(node.path, node.names, "container", 0, is_in_dataset=node.is_in_dataset)
    if is_a(value, _CONTAINERS):
        is_bounded = is_a(value, deque) and value.maxlen is not None
        return _weighed(held._replace(is_bounded=is_bounded), _base(value).__len__(value), value)
    if type(value).__name__ == "_lru_cache_wrapper" and graph.package_of(value) == "functools":
        info = value.cache_info()
        table: Any = next((one for one in gc.get_referents(value) if _is_its_table(one, info.currsize)), {})
        return _weighed(held._replace(kind="cache", is_bounded=info.maxsize is not None), len(table), table)
    if node.is_one_of_many:
        return None
    if is_tensor(value) and value.grad_fn is not None:
        return held._replace(kind="graph", entries=_nodes_behind(value.grad_fn))
    if (block := _block_of(value)) is not None and value.ndim:
        if block.shown >= _LARGE_ARRAY and widths.holds_only_bytes(value):
            held = held._replace(wide_type=cells.dtype_name(value), cells=cells.count(value))
        return held._replace(kind="array", entries=block.shown, size=block.size)
    return None


def unlimited_sizes(roots: dict[str, Any], paths: Collection[str]) -> dict[str, int]:
    """The bytes in those caches of a dataset. None count if its code names a limit, or drops entries."""
    if any(map(_LIMITS.search, graph.names_in_use(roots))):
        return {}
    with plain_tensors():
        counted = [_count(_Node(path, (), value)) for path, value in graph.walk(roots) if path in paths]
    return {held.path: held.size for held in counted if held and not held.is_bounded}


def _is_its_table(value: Any, entries: int) -> bool:
    return type(value) is dict and len(value) == entries and "__wrapped__" not in value


def _nodes_behind(last: Any) -> int:
    seen, pending = {last}, [last]
    while pending and len(seen) < MOST_NODES:
        for earlier, _ in pending.pop().next_functions:
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                pending.append(earlier)
    return min(len(seen), MOST_NODES)


class _Block(NamedTuple):
    """The memory that one object keeps alive."""

    address: int
    size: int
    shown: int
    in_graph: bool = False
    is_shared: bool = False


def _block_of(value: Any) -> _Block | None:
    if is_ndarray(value):
        owner = value
        while is_ndarray(owner.base):
            owner = owner.base
        whole = _block_of(owner.base) if owner.base is not None else _Block(id(owner), owner.nbytes, 0)
        return (whole or _Block(id(owner.base), owner.nbytes, 0))._replace(shown=value.nbytes, in_graph=False)
    if is_tensor(value):
        try:
            storage, shown = value.untyped_storage(), value.numel() * value.element_size()
            is_shared = value.is_cpu and storage.is_shared()
            return _Block(storage.data_ptr(), storage.nbytes(), shown, value.grad_fn is not None, is_shared)
        except (RuntimeError, NotImplementedError):  # a sparse tensor, or one that only wraps others
            return None
    return None


def _blocks_in(value: Any, depth: int = 0, weight: float = 1) -> Iterator[tuple[_Block, float]]:
    """Each with the number of others that it stands for."""
    if block := _block_of(value):
        yield block, weight
    elif type(value) in (str, bytes, bytearray, int, float):
        yield _Block(id(value), sys.getsizeof(value), sys.getsizeof(value)), weight
    elif is_image(value) and (size := own_bytes(value)):
        yield _Block(id(value), size, size), weight
    elif depth < _WEIGHED_DEPTH and not is_a(value, (*_OPAQUE, type, types.ModuleType, types.FunctionType)):
        whole = value if is_a(value, _CONTAINERS) else _stored(value)
        some = _newest(whole, 2 * _WEIGHED >> depth)
        for item in some:
            yield from _blocks_in(item, depth + 1, weight * _base(whole).__len__(whole) / len(some))


def _weighed(held: Held, entries: int, container: Any) -> Held:
    """By its newest entries. Memory that several of them share counts once among them."""
    some = _newest(container, _WEIGHED) if entries >= _WEIGHED else []
    blocks = [pair for entry in some for pair in _blocks_in(entry)]
    users = Counter(block.address for block, _ in blocks)
    size = viewed = 0.0
    for block, weight in blocks:
        alone = users[block.address] == 1
        size += weight * (block.size if alone else min(block.shown, block.size / users[block.address]))
        viewed += weight * max(0, block.size - block.shown) * alone
    scale = entries / max(1, len(some))
    if (
        size * scale >= _LARGE_ARRAY
        and (array := _largest_array(some[0])) is not None
        and widths.holds_only_bytes(array)
    ):
        held = held._replace(wide_type=cells.dtype_name(array), cells=entries * cells.count(array))
    return held._replace(
        entries=entries,
        size=round(size * scale),
        viewed=round(viewed * scale),
        in_graphs=any(block.in_graph for block, _ in blocks),
        is_shared=any(block.is_shared for block, _ in blocks),
    )


def _largest_array(entry: Any) -> Any:
    """If it is most of that entry."""
    members = _newest(entry, 2 * _WEIGHED) if is_a(entry, _CONTAINERS) else [entry, *_stored(entry).values()]
    sized = [(block.shown, one) for one in members if (block := _block_of(one))]
    shown, array = max(sized, key=lambda pair: pair[0], default=(0, None))
    return array if shown >= 0.8 * content_size(entry) else None


def content_size(value: Any) -> int:
    """The bytes of a sample or a batch, estimated from a few of its parts."""
    with plain_tensors():
        return round(sum(block.shown * weight for block, weight in _blocks_in(value)))
