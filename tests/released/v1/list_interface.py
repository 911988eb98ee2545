"""Printed interface.json. It looks inside 57269b4, and is not meant to run against any other commit."""

import inspect
import json
import re
import sys
from pathlib import Path

import tomllib
import typer
import yaml

import loaderdoctor
from loaderdoctor import budgets, config, errors, inline, pytest_plugin, result, rules, threads
from loaderdoctor.api.interactive import InteractiveResult
from loaderdoctor.cli import app
from loaderdoctor.report.exports import trial_rows

ROOT = Path(loaderdoctor.__file__).parent.parent


def command(found):
    options = [one for one in found.params if one.param_type_name == "option"]
    return {
        "flags": {
            flag: {"takes_value": not one.is_flag, "repeats": one.multiple, "required": one.required}
            for one in options
            for flag in one.opts
        },
        "arguments": [
            {"count": one.nargs, "required": one.required} for one in found.params if one not in options
        ],
    }


def parameters(function):
    return [
        {"name": one.name, "kind": one.kind.name}
        | ({} if one.default is one.empty else {"default": one.default})
        for one in inspect.signature(function).parameters.values()
    ]


def choices(schema):
    """The named values of result.json's fields."""
    models = {"Result": schema, **schema["$defs"]}
    return {
        f"{model}.{name}": form["enum"]
        for model, described in models.items()
        for name, field in described["properties"].items()
        for form in field.get("anyOf", [field])
        if "enum" in form
    }


def public(cls):
    return [name for name in vars(cls) if not name.startswith(("_", "model_"))]


top = typer.main.get_command(app)
action = yaml.safe_load((ROOT / "action.yml").read_text())
project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
classes = {name: one for name, one in vars(result).items() if inspect.isclass(one)}
defined = {name: one for name, one in classes.items() if one.__module__ == result.__name__}
sweep = result.Result.model_validate_json(
    Path(__file__).with_name("sweep").joinpath("result.json").read_text()
)
docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
functions = {f"loaderdoctor:{name}": getattr(loaderdoctor, name) for name in ("profile", "sweep", "watch")}
for cls in (inline.InlineExecutor, inline.InlinePool):
    functions[f"loaderdoctor.inline:{cls.__name__}"] = cls
    functions |= {f"loaderdoctor.inline:{cls.__name__}.{name}": getattr(cls, name) for name in public(cls)}

interface = {
    "commands": {"": command(top)} | {name: command(one) for name, one in top.commands.items()},
    "help_flags": top.context_settings["help_option_names"],
    "exit_codes": {"done": 0}
    | {name[5:].lower(): code for name, code in vars(errors).items() if name.startswith("EXIT_")},
    "config_keys": config.Config().model_dump(),
    "config_aliases": config._ALIASES,
    "budget_keys": list(budgets.Budgets.model_fields),
    "script_keys": list(budgets.NamedScript.model_fields),
    "finding_ids": sorted(rules.EXPLANATIONS),
    "environment": sorted(set(re.findall(r"`(NO_COLOR|GITHUB_\w+)`", docs))),
    "action": {
        "inputs": {name: one["default"] for name, one in action["inputs"].items()},
        "outputs": list(action["outputs"]),
    },
    "entry_points": {"console_scripts": project["scripts"], **project["entry-points"]},
    "names": {module.__name__: module.__all__ for module in (loaderdoctor, inline, threads)},
    "parameters": {name: parameters(function) for name, function in functions.items()},
    "result_classes": {
        name: {
            "fields": list(cls.model_fields),
            "required": [field for field, one in cls.model_fields.items() if one.is_required()],
            "properties": public(cls),
        }
        for name, cls in defined.items()
    },
    "result_imported_classes": sorted(classes.keys() - defined.keys()),
    "returned_result": [*public(InteractiveResult), "_repr_html_"],
    "pytest_fixture": {
        "name": "loader_budget",
        "parameters": parameters(pytest_plugin._assert_within),
        "options": pytest_plugin._OPTIONS,
    },
    "trials_csv": list(trial_rows(sweep)[0]),
    "choices": choices(result.Result.model_json_schema()),
}
json.dump(interface, sys.stdout, indent=1)
print()
