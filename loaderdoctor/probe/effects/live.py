"""Looks into live objects without running any of the user's code."""

from __future__ import annotations

import collections
import enum
import gc
import re
import sys
import types
import weakref
from typing import Any

from ..inspect.loaders import behind_helpers
from ..values import graph
from ..values.kinds import is_a, is_array

_NUMBERS = (int, float, complex, bytes, range, slice, enum.Enum, type(Ellipsis))
_SEQUENCES = (list, tuple, set, frozenset, collections.deque)
# Config libraries and UserDict keep their entries in one of these attributes.
_TABLES = ("_content", "_fields", "_cfg_dict", "data", "_data")
_MODULE_TABLES = ("_modules", "_parameters", "_buffers")
# Using these changes no sample.
_INERT = ("logging", "loguru", "tqdm", "rich", "threading", "_thread", "re", "wandb")
_REFERENCE = re.compile(r"\$\{([^${}]*)\}")


def is_a_number(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    is_numpys = numpy is not None and is_a(value, (numpy.number, numpy.bool_, numpy.dtype))
    return is_a(value, _NUMBERS) or is_numpys or type(value).__name__ in ("dtype", "device")


def is_inert(value: Any) -> bool:
    return graph.package_of(value) in _INERT


def attributes_of(value: Any) -> dict[str, Any]:
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return found if is_a(found, (dict, types.MappingProxyType)) else {}


def contents_of(value: Any) -> Any:
    """Returns the plain container that holds its items, or None if it is no container."""
    if is_a(value, (dict, *_SEQUENCES)):
        return value
    kind = type(value)
    is_like_one = hasattr(kind, "__getitem__") and (hasattr(kind, "keys") or hasattr(kind, "append"))
    if is_like_one and not is_a(value, type):
        attributes = attributes_of(value)
        tables = (attributes.get(name) for name in (*_TABLES, "_modules"))
        return next((one for one in tables if is_a(one, (dict, list))), None)
    return None


def stored_in(value: Any, key: object) -> list[Any]:
    """Returns what it holds under that key or attribute name, as a list of one item or none."""
    table: Any
    contents, attributes = contents_of(value), attributes_of(value)
    if is_a(contents, (list, tuple, collections.deque)) and type(key) is int:
        return [contents[key]] if key < len(contents) else []
    for table in (contents, attributes, *map(attributes.get, _MODULE_TABLES)):
        if is_a(table, dict) and key in dict.keys(table):
            return [dict.get(table, key)]
    if key in attributes:  # of a class
        return [attributes[key]]
    member = next((vars(kind)[key] for kind in type(value).__mro__ if key in vars(kind)), None)  # type: ignore[index]
    if type(member).__name__ in ("member_descriptor", "_tuplegetter") and not is_a(value, type):
        try:
            return [member.__get__(value)]  # type: ignore[union-attr]
        except AttributeError:  # an empty slot
            return []
    return []


def items_in(contents: Any) -> list[Any]:
    if is_a(contents, dict):
        return list(dict.values(contents))
    return list(next(kind for kind in _SEQUENCES if is_a(contents, kind)).__iter__(contents))


def parts_of(value: Any) -> list[Any]:
    """Returns what an object that is no container refers to."""
    if is_a(value, (type, types.ModuleType, types.FunctionType, types.FrameType)):
        return []
    is_closed = is_array(value) or graph.package_of(value) in (
        "multiprocessing",
        "pandas",
        "_io",
        *_INERT[:2],
    )
    if is_closed or graph.package_of(value).startswith(("_loaderdoctor", "loaderdoctor")):
        return []
    own = attributes_of(value)
    found = [*own.values(), *(one for one in gc.get_referents(value) if one is not own)]
    return [one for one in found if not is_a(one, (type, types.ModuleType, types.CodeType))]


def behind_a_proxy(value: Any) -> Any:
    """A helper checks for itself that what it keeps holds."""
    if graph.package_of(value) == "loaderdoctor":
        return behind_helpers(value)
    if type(value) not in weakref.ProxyTypes:
        return value
    try:
        return value.__dir__.__self__  # A weak proxy gives its object away only through a bound method.
    except (ReferenceError, AttributeError):
        return None


def config_value(node: Any) -> Any:
    """OmegaConf wraps each plain value in a node."""
    is_a_node = graph.package_of(node) == "omegaconf" and "_val" in attributes_of(node)
    return attributes_of(node)["_val"] if is_a_node else node


def references_in(config: Any, text: str) -> list[tuple[Any, object]]:
    """Returns the entries from which OmegaConf works out a text such as `${data.size}`, as holder and key."""
    if graph.package_of(config) != "omegaconf" or "${" not in text:
        return []
    lineage = [config]
    while (parent := attributes_of(lineage[-1]).get("_parent")) is not None:
        lineage.append(parent)
    found: list[tuple[Any, object]] = []
    for path in _REFERENCE.findall(text):
        dots = len(path) - len(path.lstrip("."))
        holders = lineage[dots - 1 : dots] if dots else lineage[-1:]
        for key in path.lstrip(".").split("."):
            found += [(holder, key) for holder in holders]
            holders = [one for holder in holders for one in stored_in(holder, key)]
    return found


def has_column(table: Any, name: object) -> bool:
    return table.ndim == 2 and name in table.columns


def may_set_the_type_of_rows(table: Any, column: object) -> bool:
    """A row of numbers is of float64 if any column is. Otherwise one more column may upcast it."""
    others = [kind for name, kind in table.dtypes.items() if name != column] if table.ndim == 2 else []
    return all(getattr(kind, "kind", "O") in "iuf" and kind != "float64" for kind in others)


def copies_on_write() -> bool:
    """Whether a write to a part of a pandas table leaves the table alone."""
    pandas = sys.modules["pandas"]
    return int(pandas.__version__.partition(".")[0]) >= 3 or pandas.options.mode.copy_on_write is True


def file_behind(value: Any) -> str | None:
    """Returns the path of an open file, a mapped array or an HDF5 object."""
    package = graph.package_of(value)
    try:
        if package == "h5py":
            return str(value.file.filename)
        if package == "sqlite3":
            connection = getattr(value, "connection", value)
            return str(connection.execute("pragma database_list").fetchone()[2]) or None
        name = (
            value.name if package == "_io" else value.filename if type(value).__name__ == "memmap" else None
        )
    except Exception:  # It is closed, or belongs to another thread.
        return None
    return None if name is None or isinstance(name, int) else str(name)


def module_of(callee: Any) -> str:
    owner = getattr(callee, "__self__", None)
    if (
        owner is not None
        and not isinstance(owner, types.ModuleType)
        and "Capsule" not in type(owner).__name__
    ):
        return str((owner if isinstance(owner, type) else type(owner)).__module__)
    named = getattr(callee, "__module__", None) or getattr(
        getattr(callee, "__objclass__", owner), "__module__", ""
    )
    if not named and hasattr(
        sys.modules.get("cv2"), getattr(callee, "__name__", "")
    ):  # its functions name none
        return "cv2"
    return str(named or getattr(owner, "__name__", "") or type(callee).__module__.replace("builtins", "?"))
