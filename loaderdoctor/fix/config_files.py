"""Reads the values of a YAML, JSON or TOML file, and changes one in a copy that keeps all else."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
import yaml

from loaderdoctor.source.refusal import NoSafeEdit

Keys = tuple[str, ...]
_BOM = "\ufeff"
_LARGEST_BYTES = 200_000  # a larger one is data
_DEEPEST = 8


class Entry(NamedTuple):
    keys: Keys  # where the value is written, which an alias or `${name}` may point to
    value: object
    line: int


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._nodes: dict[Keys, yaml.ScalarNode] = {}
        self._changes: dict[Keys, object] = {}
        try:
            if path.stat().st_size > _LARGEST_BYTES:
                raise NoSafeEdit(f"{path.name} is too large for a config file.")
            self.original = path.read_bytes()
            self._text = self.original.decode().removeprefix(_BOM)
            self.entries = self._toml_entries() if path.suffix == ".toml" else self._yaml_entries()
        except (OSError, ValueError, RecursionError, yaml.YAMLError):
            raise NoSafeEdit(f"{path.name} could not be read.") from None

    def _yaml_entries(self) -> dict[Keys, Entry]:
        """JSON is YAML too, but for its tabs."""
        text = self._text.replace("\t", " ") if self.path.suffix == ".json" else self._text
        self._nodes = dict(_scalars(yaml.compose(text, yaml.SafeLoader), ()))
        written_at = {id(node): keys for keys, node in reversed(self._nodes.items())}
        entries = {}
        for keys, node in self._nodes.items():
            if pointer := re.fullmatch(r"\$\{([\w.]+)\}", node.value):
                node = self._nodes.get(tuple(pointer[1].split(".")), node)
            entries[keys] = Entry(written_at[id(node)], _value(node), node.end_mark.line + 1)
        return entries

    def _toml_entries(self) -> dict[Keys, Entry]:
        return {
            keys: Entry(keys, value, 0) for keys, value in _leaves(tomlkit.parse(self._text).unwrap(), ())
        }

    def line_of(self, entry: Entry) -> int:
        """tomlkit keeps no positions, so it is the line that a change would touch."""
        if entry.line:
            return entry.line
        pairs = zip(self._text.split("\n"), self._toml({entry.keys: -1}).split("\n"), strict=False)
        return next((number for number, (old, new) in enumerate(pairs, 1) if old != new), 1)

    def set(self, keys: Keys, value: object) -> None:
        self._changes[keys] = value

    def edited(self) -> bytes:
        if not self._changes:
            return self.original
        text = self._toml(self._changes) if self.path.suffix == ".toml" else self._yaml()
        return (_BOM * self.original.startswith(_BOM.encode()) + text).encode()

    def _toml(self, changes: dict[Keys, object]) -> str:
        document = tomlkit.parse(self._text)
        for keys, value in changes.items():
            table: Any = document
            for key in keys[:-1]:
                table = table[key]
            table[keys[-1]] = value
        return tomlkit.dumps(document)

    def _yaml(self) -> str:
        text = self._text
        for keys in sorted(self._changes, key=lambda keys: -self._nodes[keys].end_mark.index):
            node, value = self._nodes[keys], self._changes[keys]
            new = "null" if value is None else str(value)
            if isinstance(value, bool) and not node.value.istitle():
                new = new.lower()
            if isinstance(value, str) and self.path.suffix == ".json" and not node.style:
                new = f'"{new}"'
            # From the end, since the node begins at its anchor or tag. Its quotes stay.
            end = node.end_mark.index - bool(node.style)
            text = text[: end - len(node.value)] + " " * (not node.value) + new + text[end:]
        return text


def _scalars(node: yaml.Node | None, keys: Keys) -> Iterator[tuple[Keys, yaml.ScalarNode]]:
    if isinstance(node, yaml.ScalarNode) and keys:
        yield keys, node
    elif isinstance(node, yaml.MappingNode) and len(keys) < _DEEPEST:
        for key, value in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
            if key.value != "<<":
                yield from _scalars(value, (*keys, str(key.value)))
                continue
            for merged in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                yield from _scalars(merged, keys)


def _value(node: yaml.ScalarNode) -> object:
    is_plain = node.tag.endswith((":int", ":bool", ":null"))
    return (
        yaml.safe_load(node.value) if is_plain else int(node.value) if node.value.isdecimal() else node.value
    )


def _leaves(value: object, keys: Keys) -> Iterator[tuple[Keys, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, key))
    else:
        yield keys, value
