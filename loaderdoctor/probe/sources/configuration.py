"""Notes where the script gets its settings: the options of its parsers, and the files that it reads."""

from __future__ import annotations

import builtins
import functools
import io
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from ..core.hooks import around
from ..core.imports import ImportWatch
from ..core.recorder import observer, recorder
from ..core.sites import stack
from ..core.stand_ins import stand_in
from ..protocol import events
from ..protocol.marks import is_user_file
from ..protocol.parts import CONFIG_FILES, Option

_MOST_FILES = 40  # a dataset may be made of such files
_MOST_WORKERS = 1024
_DEEPEST = 6
_OF_A_LOADER = re.compile("work|persist|prefetch|pin_?mem|context|start_method", re.IGNORECASE)
_WORDS = (None, "fork", "spawn", "forkserver")


def install(imports: ImportWatch) -> None:
    _watch_files()
    for module, owner, method, hook in (
        ("argparse", "ArgumentParser", "parse_known_args", _argparse),
        ("transformers.hf_argparser", "HfArgumentParser", "parse_args_into_dataclasses", _with_a_file),
        ("click.core", "Command", "parse_args", _click),
        ("typer._click.core", "Command", "parse_args", _click),
        ("jsonargparse", "ArgumentParser", "parse_args", _jsonargparse),
        ("fire.core", None, "_ParseArgs", _fire),
        ("tyro._cli", None, "_cli_impl", _tyro),
        ("hydra._internal.config_loader_impl", "ConfigLoaderImpl", "load_configuration", _hydra),
    ):
        imports.after(module, functools.partial(_patch, owner, method, hook))


def _patch(owner: str | None, method: str, hook: Any, module: Any) -> None:
    holder = getattr(module, owner, None) if owner else module
    if hasattr(holder, method):
        around(holder, method, hook)


def _watch_files() -> None:
    seen: set[str] = set()

    @observer
    def note(file: Any, mode: str = "r", *_: Any, **__: Any) -> None:
        path = os.path.realpath(file)
        if mode.startswith("r") and path not in seen and is_user_file(path):
            seen.add(path)
            recorder.emit(events.ConfigRead(file=path))

    def read(original: Any, *args: Any, **kwargs: Any) -> Any:
        opened = original(*args, **kwargs)
        if args and len(seen) < _MOST_FILES and str(args[0]).endswith(CONFIG_FILES):
            note(*args, **kwargs)
        return opened

    builtins.open = io.open = stand_in("builtins", "open", builtins.open, read)


def _option(name: str, value: Any, flags: list[str], before: int = 0) -> Option:
    return {"name": name, "value": value, "flags": flags, "on": [], "off": [], "before": before}


def _record(options: list[Option]) -> None:
    """Only what may be a loader's setting, so no text of the user's."""
    kept = []
    for option in options:
        value = option["value"]
        if type(value) is str and value.isdecimal() and len(value) < 4:
            value = option["value"] = int(value)
        is_plain = type(value) in (bool, int) or (type(value) in (str, type(None)) and value in _WORDS)
        is_count = type(value) is int and 0 <= value <= _MOST_WORKERS
        if is_count or (is_plain and _OF_A_LOADER.search(option["name"])):
            kept.append(option)
    if kept:
        recorder.emit(events.OptionsRead(options=kept, program=os.path.basename(sys.argv[0])))


def _is_the_command_line(words: Any) -> bool:
    """Or what another parser has left of it."""
    if words is None or all(word in sys.argv for word in words):
        return True
    return any(one.f_code is _with_a_file.__code__ and one.f_locals["args"] is None for one in stack())


def _with_a_file(original: Any, parser: Any, args: Any = None, *rest: Any, **kwargs: Any) -> Any:
    """It puts a file's flags before those of the command line. Its frame tells `_argparse` so."""
    return original(parser, args, *rest, **kwargs)


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if hasattr(type(value), "__dataclass_fields__") or hasattr(type(value), "model_fields"):
        value = getattr(value, "__dict__", {})
    if not isinstance(value, dict):
        yield ".".join(path), value
    elif len(path) < _DEEPEST:
        for key, inner in value.items():
            yield from _leaves(inner, (*path, str(key)))


def _argparse(original: Any, parser: Any, args: Any = None, namespace: Any = None) -> Any:
    parsed = original(parser, args, namespace)
    if not _is_the_command_line(args):
        return parsed
    # A flag after a subcommand or `--` is no longer this parser's.
    hands_on = "--" in sys.argv or any(action.nargs in ("A...", "...") for action in parser._actions)
    before = len(sys.argv[1:] if args is None else args) if hands_on else 0
    options: dict[str, Option] = {}
    for action in parser._actions:
        if not action.option_strings or not hasattr(parsed[0], action.dest):
            continue
        option = options.setdefault(
            action.dest, _option(action.dest, getattr(parsed[0], action.dest), [], before)
        )
        if action.nargs != 0:
            if action.type is not bool:  # which makes True of "False"
                option["flags"] += action.option_strings
            continue
        for flag in action.option_strings:
            is_on = not flag.startswith("--no-") if action.const is None else action.const
            option["on" if is_on else "off"].append(flag)
    _record(list(options.values()))
    return parsed


def _click(original: Any, command: Any, ctx: Any, args: Any) -> Any:
    before = len(args) if hasattr(command, "commands") else 0
    rest, options = original(command, ctx, args), []
    for parameter in command.params:
        if parameter.param_type_name == "option" and parameter.name in ctx.params:
            option = _option(parameter.name, ctx.params[parameter.name], list(parameter.opts), before)
            if parameter.is_flag:
                option.update({"flags": [], "on": option["flags"], "off": list(parameter.secondary_opts)})
            options.append(option)
    _record(options)
    return rest


def _jsonargparse(original: Any, parser: Any, *args: Any, **kwargs: Any) -> Any:
    parsed = original(parser, *args, **kwargs)
    # It calls itself for each subcommand and class.
    if sum(frame.f_code is _jsonargparse.__code__ for frame in stack()) == 1:
        values = parsed.as_dict()
        values = values.get(values.get("subcommand"), values)
        _record([_option(name, value, [f"--{name}"]) for name, value in _leaves(values)])
    return parsed


def _fire(original: Any, names: Any, *args: Any, **kwargs: Any) -> Any:
    parsed = original(names, *args, **kwargs)
    named = {**dict(zip(names, parsed[0])), **parsed[1]}
    _record([_option(name, value, _both_ways(name)) for name, value in named.items()])
    return parsed


def _both_ways(name: str) -> list[str]:
    return [f"--{name.replace('_', '-')}", f"--{name}"]


def _tyro(original: Any, *args: Any, **kwargs: Any) -> Any:
    @observer
    def record(values: Any) -> None:
        options = [_option(name, value, _both_ways(name)) for name, value in _leaves(values)]
        for option in options:
            if isinstance(option["value"], bool):
                negated = re.sub(r"([\w-]+)$", r"no-\1", option["flags"][0][2:])
                option.update({"flags": [], "on": option["flags"], "off": [f"--{negated}"]})
        _record(options)

    def build() -> Any:
        built = run()
        record(built)
        return built

    run = original(*args, **kwargs)
    if isinstance(run, functools.partial) and not isinstance(run.func, type):  # the script's `main`
        record(run.keywords)
        return run
    return build if callable(run) else run


def _hydra(original: Any, *args: Any, **kwargs: Any) -> Any:
    config = original(*args, **kwargs)
    # Unresolved, since a resolver may run the user's code.
    values = dict(_leaves(sys.modules["omegaconf"].OmegaConf.to_container(config, resolve=False)))
    options = []
    for name, value in values.items():
        target = value[2:-1] if isinstance(value, str) and value[:2] == "${" else name
        if target in values and not name.startswith("hydra."):
            options.append(_option(name, values[target], [target]))
    if any(frame.f_code.co_name == "_run_hydra" for frame in stack()):  # `compose` reads no command line
        _record(options)
    return config
