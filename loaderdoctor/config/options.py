"""Options, from a TOML file and from the command line. Both go through one reader."""

import codecs
import difflib
import os
import re
import sys
from collections.abc import Callable, Container
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from loaderdoctor.config.budgets import Budgets, NamedScript, nearest, no_truth_value, share
from loaderdoctor.errors import UsageError
from loaderdoctor.record import input_limits
from loaderdoctor.record.settings import MAX_WORKERS, Executor, StartMethod

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_CONFIG_BYTES = 1_000_000
MAX_GRID = 500
_PLAIN_SECONDS = 2  # a larger number with no unit may well mean milliseconds
_ALIASES = {"num_workers": "workers", "start_methods": "start_method", "executors": "executor"}
_PASTED = {
    "```": "Remove the lines with ```, which belong to the page that it was copied from.",
    "\N{NO-BREAK SPACE}": "It holds a no-break space, as text from a web page may. Type a plain space there.",
}
_PATH_KEYS = ("out", "python", "allow_write", "baseline")


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    """A list, one value, or text such as "0, 2, 4"."""
    items = re.findall(r"[^,\s\[\]]+", value) if isinstance(value, str) else value
    items = items if isinstance(items, list) else [items]
    if len(items) > MAX_GRID:
        raise ValueError(f"At most {MAX_GRID} values are allowed")
    words = [_word(item) for item in items]
    return [word for place, word in enumerate(words) if word not in words[:place]]


def _text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _duration(value: Any) -> Any:
    """Such as 40ms, 0.04 or 1.5 s."""
    typed = re.fullmatch(r"\s*(\d*\.?\d+(?:e-?\d+)?)\s*(ms|s|)\s*", str(value).lower())
    if typed is None:
        raise ValueError("Give a duration such as 40ms or 0.04")
    if not typed[2] and float(typed[1]) >= _PLAIN_SECONDS:
        raise ValueError(f"Say whether that is {typed[1]}ms or {typed[1]}s")
    return float(typed[1]) / (1000 if typed[2] == "ms" else 1)


def _host(value: object) -> object:
    """A pasted address counts as its host."""
    if not isinstance(value, str):
        return value
    host = re.sub(r"^https?://([^/@]*@)?|/.*", "", value.lower())
    named = re.fullmatch(r"([\w.*-]+|\[[\da-f:]+\])(:(\d{1,5}))?|[\da-f]*:[\da-f]*:[\da-f:]*", host)
    if not named or int(named[3] or 0) >= 1 << 16:
        raise ValueError("give a host, such as models.example, *.example or 10.0.0.5:9000")
    return host


_Host = Annotated[str, BeforeValidator(_host)]
_Number = BeforeValidator(no_truth_value)
_Axis = BeforeValidator(_listed)
_Seconds = Annotated[float, _Number, Field(gt=0, allow_inf_nan=False)]
_Path = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    workers: Annotated[list[Annotated[int, _Number, Field(ge=0, le=MAX_WORKERS)]], _Axis] = []
    start_method: Annotated[list[StartMethod], _Axis] = []
    omp_threads: Annotated[list[Annotated[int, _Number, Field(ge=1, le=MAX_WORKERS)]], _Axis] = []
    executor: Annotated[list[Executor], _Axis] = []
    exhaustive: Annotated[bool, BeforeValidator(_word)] = False
    cures: Annotated[bool, BeforeValidator(_word)] = True
    helpers: Annotated[bool, BeforeValidator(_word)] = True
    confirm: Annotated[int, _Number, Field(ge=0, le=MAX_GRID)] = 0
    loader: Annotated[str | None, BeforeValidator(_text), Field(min_length=1)] = None
    epochs: Annotated[int, _Number, Field(ge=1, le=1_000_000)] | None = None
    skip_steps: Annotated[int, _Number, Field(ge=0, le=10**9)] = 0
    step: Annotated[float, BeforeValidator(_duration), Field(gt=0, le=3600)] | None = None
    budget: _Seconds = 1800
    window: _Seconds = 1.5
    hang_timeout: _Seconds = 60
    python: _Path | None = None
    out: _Path | None = None
    guard: Annotated[bool, BeforeValidator(_word)] = True
    overlay: Annotated[bool, BeforeValidator(_word)] = True
    allow_write: Annotated[list[_Path], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = []
    allow_network: Annotated[list[_Host], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = []
    partial_guard: Annotated[bool, BeforeValidator(_word)] = False
    threshold: Annotated[float, BeforeValidator(share), Field(gt=0, allow_inf_nan=False)] = 0.1
    strict: Annotated[bool, BeforeValidator(_word)] = False
    baseline: _Path | None = None
    budgets: Budgets = Budgets()
    scripts: dict[Annotated[str, Field(pattern=r"^\w[\w-]{0,79}$")], NamedScript] = {}

    @property
    def given_budget(self) -> float | None:
        return self.budget if "budget" in self.model_fields_set else None

    @property
    def has_axes(self) -> bool:
        return bool(self.workers or self.start_method or self.omp_threads or self.executor or self.exhaustive)


def load_config(
    file: Path | None, flags: dict[str, Any], folder: Path, only: Container[str] | None = None
) -> Config:
    """Flags win over the file: `file`, else loaderdoctor.toml, else pyproject.toml in `folder`."""
    source = file or _find_file(folder)
    stored = _read_table(source) if source else {}
    _validate(stored, lambda key: f"{source}: {key}")
    stored = {key: value for key, value in stored.items() if only is None or key in only}
    given = {key: value for key, value in flags.items() if value is not None}
    config = _validate({**stored, **given}, lambda key: "--" + key.replace("_", "-"))
    grid = 1
    for axis in (config.workers, config.start_method, config.omp_threads, config.executor):
        grid *= max(1, len(axis))
    if grid > MAX_GRID:
        raise UsageError(
            f"The axes make {grid:,} candidates, and the limit is {MAX_GRID}. List fewer values."
        )
    return config


def config_of(keywords: dict[str, Any]) -> Config:
    """For callers in Python, who read no file."""
    plain = {
        _known_key("The options", key): os.fspath(value)
        if isinstance(value, os.PathLike)
        else list(value)
        if isinstance(value, (tuple, range))
        else value
        for key, value in keywords.items()
    }
    return _validate(plain, str)


def _find_file(folder: Path) -> Path | None:
    if (folder / "loaderdoctor.toml").exists():
        return folder / "loaderdoctor.toml"
    project = folder / "pyproject.toml"
    # A pyproject.toml that says nothing about loaderdoctor is none of its business, even if broken.
    try:
        with project.open("rb") as stream:
            return project if b"loaderdoctor" in stream.read(MAX_CONFIG_BYTES).replace(b"\0", b"") else None
    except OSError:
        return None


def _parse(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the config {file}: {error.strerror}. Check its path.") from None
    if len(content) > MAX_CONFIG_BYTES:
        raise _over_a_limit(file, "is over 1 MB")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = re.sub(r"\r\n?", "\n", content.decode("utf-16" if wide else "utf-8-sig"))
        if excess := input_limits.excess_in_toml_text(text):
            raise _over_a_limit(file, excess)
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        hints = (hint for sign, hint in _PASTED.items() if sign in text)
        hint = next(hints, 'Text needs quotes: executor = "thread".')
        raise UsageError(f"{file} is not valid TOML: {error}. {hint}") from None


def _over_a_limit(file: Path, excess: str) -> UsageError:
    return UsageError(
        f"{file} {excess}, the limit for a config. Check that it is the right file, "
        "or name another with --config."
    )


def _read_table(file: Path) -> dict[str, Any]:
    table: Any = _parse(file)
    if file.name == "pyproject.toml" or isinstance(table.get("tool"), dict):
        tool = table.get("tool")
        table = tool.get("loaderdoctor", {}) if isinstance(tool, dict) else {}
    elif list(table) == ["loaderdoctor"]:
        table = table["loaderdoctor"]
    if not isinstance(table, dict):
        raise UsageError(f"{file}: loaderdoctor's options must be a table. Write [tool.loaderdoctor].")
    if excess := input_limits.excess_in_options(table):
        raise _over_a_limit(file, excess)
    values: dict[str, Any] = {}
    for typed, value in table.items():
        key = _known_key(file, typed)
        if key in values:
            raise UsageError(f"{file}: {key} is set twice, once as {typed}. Remove one.")
        values[key] = _anchor(value, file.parent, key) if key in _PATH_KEYS else value
    scripts = values.get("scripts")
    tables = scripts.values() if isinstance(scripts, dict) else []
    for script in (table for table in tables if isinstance(table, dict)):
        for key in script:
            if key.strip().lower() == "baseline":
                script[key] = _anchor(script[key], file.parent, "baseline")
    return values


def _known_key(file: Path | str, typed: str) -> str:
    key = typed.strip().lower().replace("-", "_")
    known = [*Config.model_fields, *_ALIASES]
    if key not in known:
        hint = f"The nearest valid key is {nearest(key, known)!r}."
        hint = "It belongs under [budgets]." if key in Budgets.model_fields else hint
        raise UsageError(f"{file}: unknown key {typed[:100]!r}. {hint}")
    return _ALIASES.get(key, key)


def _anchor(value: Any, folder: Path, key: str) -> Any:
    """Paths in a file are relative to that file. A bare program name is looked up on PATH."""
    if isinstance(value, list):
        return [_anchor(item, folder, key) for item in value]
    if not isinstance(value, str) or not value or value.startswith("~"):
        return value
    return value if key == "python" and "/" not in value else str(folder / value)


def _validate(values: dict[str, Any], name: Callable[[str], str]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").replace("Input", "It")
        choices = re.findall(r"'(\w+)'", first["msg"])
        close = difflib.get_close_matches(str(first["input"])[:100], choices, n=1)
        hint = f" Did you mean {close[0]!r}?" if close and first["type"] == "literal_error" else ""
        is_table = first["loc"][0] in ("budgets", "scripts")
        where = name(".".join(str(part)[:100] for part in first["loc"][: 4 if is_table else 1]))
        if first["type"] == "missing":
            raise UsageError(f'{where} is missing. Add it, such as: command = "train.py --small"') from None
        raise UsageError(f"{where} cannot be {first['input']!r:.60}. {problem}.{hint}") from None
