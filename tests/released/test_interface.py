"""Every name in v1/interface.json is still there. More may be added."""

import importlib
import inspect
import json
import re
import sys
from pathlib import Path

import pytest
import typer
import yaml

import loaderdoctor
import loaderdoctor.inline
import loaderdoctor.result
from loaderdoctor.cli import app

from .conftest import EXIT, INTERFACE

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).parents[2]
COMPARE = "compare", "baseline.json", "check/result.json"
# For each key, a value that the release took and one that it refused.
CONFIG_VALUES = {
    "workers": ('"0, 2, 4"', "[-1]"),
    "start_method": ('["fork", "spawn", "forkserver"]', '"clone"'),
    "omp_threads": ("[1, 4]", "[0]"),
    "executor": ('["inline", "Thread", "process"]', '"fibre"'),
    "exhaustive": ("true", '"perhaps"'),
    "confirm": ("3", "-1"),
    "loader": ("2", "[]"),
    "epochs": ("90", "0"),
    "budget": ("0.5", "0"),
    "window": ("5", "0"),
    "hang_timeout": ("300", "0"),
    "python": ('"python3"', "3"),
    "out": ('"results"', "3"),
    "guard": ("false", '"perhaps"'),
    "allow_write": ('"data"', "3"),
    "threshold": ('"25%"', '"much"'),
    "strict": ("true", '"perhaps"'),
    "baseline": ('"baseline.json"', "3"),
    "budgets": ("{ max_wait_share = 0.99 }", "3"),
    "scripts": ('{ train = { command = "train.py" } }', "3"),
}
# For each budget, a value, and what becomes of which item of the stored check.
BUDGET_VALUES = {
    "max_wait_share": ('"5%"', "max_wait_share", "regression"),
    "min_samples_per_second": ("100_000", "min_samples_per_second", "regression"),
    "max_startup_seconds": ("2", "max_startup_seconds", "pass"),
    "max_pickle_size": ('"10 B"', "max_pickle_size", "regression"),
    "max_worker_memory": ('"1 GiB"', "max_worker_memory", "left out"),
    "fail_on": ('["io-wait"]', "io-wait", "regression"),
    "accept": ('{ io-wait = "It is meant to sleep." }', "io-wait", "accepted"),
}


def configure(text):
    Path("loaderdoctor.toml").write_text(text)


def check_of(done):
    return json.loads(done.stdout)["check"]


def assert_takes(function, released):
    """Every call that fitted the released parameters fits these, and means the same."""
    signature = inspect.signature(function)
    now = list(signature.parameters.values())
    for place, one in enumerate(released):
        if one["kind"].startswith("VAR_"):
            assert one["kind"] in [found.kind.name for found in now], one
            continue
        found = signature.parameters[one["name"]] if one["kind"] == "KEYWORD_ONLY" else now[place]
        assert found.kind.name in (one["kind"], "POSITIONAL_OR_KEYWORD"), one
        assert found.name == one["name"] or one["kind"] == "POSITIONAL_ONLY", one
        if "default" in one:
            assert found.default is not found.empty, one
            assert json.loads(json.dumps(found.default)) == one["default"], one
    needed = [one for one in now if one.default is one.empty and not one.kind.name.startswith("VAR_")]
    assert len(needed) <= sum("default" not in one and not one["kind"].startswith("VAR_") for one in released)


@pytest.fixture(scope="module")
def commands():
    top = typer.main.get_command(app)
    return {"": top, **top.commands}


@pytest.mark.parametrize("name", INTERFACE["commands"], ids=lambda name: name or "loaderdoctor")
def test_a_command_has_its_flags_and_arguments(commands, name):
    released, parameters = INTERFACE["commands"][name], commands[name].params
    options = {flag: one for one in parameters if one.param_type_name == "option" for flag in one.opts}
    assert released["flags"].keys() - options.keys() == set()
    for flag, was in released["flags"].items():
        assert options[flag].is_flag != was["takes_value"], flag
        assert options[flag].multiple or not was["repeats"], flag
    required = {flag for flag, was in released["flags"].items() if was["required"]}
    assert [flag for flag, one in options.items() if one.required and not required & set(one.opts)] == []

    arguments = [one for one in parameters if one.param_type_name == "argument"]
    counts = [was["count"] for was in released["arguments"]]
    assert [one.nargs for one in arguments[: len(counts)]] == counts
    assert sum(one.required for one in arguments) <= sum(was["required"] for was in released["arguments"])


@pytest.mark.parametrize("flag", INTERFACE["help_flags"])
def test_help_lists_the_commands(cli, flag):
    listed = re.findall(r"^\W+(\w+)  ", cli(flag).stdout, re.MULTILINE)
    assert INTERFACE["commands"].keys() - {"", *listed} == set()


def test_version(cli):
    assert cli("--version").stdout == f"loaderdoctor {loaderdoctor.__version__}\n"


def test_machine_prints_the_released_facts(cli):
    facts = json.loads(cli("machine", "--json").stdout)
    assert set(INTERFACE["result_classes"]["Machine"]["fields"]) <= facts.keys()


def test_the_schema_allows_the_released_named_values(cli):
    schema = json.loads(cli("schema").stdout)
    models = {"Result": schema, **schema["$defs"]}
    for place, released in INTERFACE["choices"].items():
        model, name = place.split(".")
        field = models[model]["properties"][name]
        forms = [
            models[one["$ref"].split("/")[-1]] if "$ref" in one else one
            for one in field.get("anyOf", [field])
        ]
        assert set(released) <= {value for form in forms for value in form.get("enum", ())}, place


@pytest.mark.parametrize(
    "words",
    [
        "no-such-command",
        "sweep --no-such-flag train.py",
        "sweep --workers many train.py",
        "profile missing.py",
        "check --baseline missing.json train.py",
        "run --with missing.json train.py",
        "report train.py",
        "explain no-such-finding",
    ],
)
def test_wrong_usage_has_its_exit_code(cli, words):
    cli(*words.split(), status=EXIT["usage"])


def test_an_inconclusive_answer_fails_only_if_strict(cli):
    words = "compare", "--threshold", "0.1%", *COMPARE[1:], "--json"
    assert check_of(cli(*words))["outcome"] == "inconclusive"
    cli(*words, "--strict", status=EXIT["regression"])
    configure("strict = true")
    cli(*words, status=EXIT["regression"])


@pytest.mark.parametrize("key", [*INTERFACE["config_keys"], *INTERFACE["config_aliases"]])
def test_a_config_key_is_known(cli, key):
    name = INTERFACE["config_aliases"].get(key, key)
    taken, refused = CONFIG_VALUES[name]
    # The config is read first, so a complaint about the script means that it was accepted.
    configure(f"{key.replace('_', '-').upper()} = {taken}")
    assert "missing.py" in cli("profile", "missing.py", status=EXIT["usage"]).stderr
    configure(f"{key} = {refused}")
    assert name in cli("profile", "missing.py", status=EXIT["usage"]).stderr


def test_a_config_is_found_where_it_was_and_flags_win(cli):
    def threshold(*words):
        return check_of(cli(*COMPARE, "--json", *words))["threshold"]

    assert threshold() == INTERFACE["config_keys"]["threshold"]
    Path("pyproject.toml").write_text("[tool.loaderdoctor]\nthreshold = 0.2")
    assert threshold() == 0.2
    configure('threshold = "30%"')
    assert threshold() == 0.3
    Path("other.toml").write_bytes(b"\xef\xbb\xbfthreshold = 40\r\n")
    assert threshold("--config", "other.toml") == 0.4
    assert threshold("--threshold", "50%") == 0.5


@pytest.mark.parametrize("key", ["budget", "window", "hang_timeout"])
def test_help_states_the_released_default(commands, key):
    (option,) = [one for one in commands["sweep"].params if f"--{key.replace('_', '-')}" in one.opts]
    assert str(INTERFACE["config_keys"][key]) in re.findall(r"\d+(?:\.\d+)?", option.help)


@pytest.mark.parametrize("key", INTERFACE["budget_keys"])
def test_a_budget_is_held_against_a_result(cli, key):
    value, name, outcome = BUDGET_VALUES[key]
    configure(f"[budgets]\n{key} = {value}")
    check = check_of(
        cli(*COMPARE, "--json", status=EXIT["regression" if outcome == "regression" else "done"])
    )
    assert {item["name"]: item["outcome"] for item in check["items"]}[name] == outcome


def test_a_named_script_takes_its_keys(cli):
    values = {key: value for key, (value, *_) in BUDGET_VALUES.items()}
    values |= {"command": '"train.py 40"', "baseline": '"missing.json"', "loader": '"Readings"'}
    configure("[scripts.small]\n" + "".join(f"{key} = {values[key]}\n" for key in INTERFACE["script_keys"]))
    assert re.search(r"no baseline \S*missing.json", cli("check", "small", status=EXIT["usage"]).stderr)


def test_every_finding_is_explained_and_can_be_named_in_a_config(cli):
    ids = INTERFACE["finding_ids"]
    assert (
        set(ids) - set(re.findall(r"^## (\S+)", cli("explain", "--markdown").stdout, re.MULTILINE)) == set()
    )
    assert "io-wait" in cli("explain", "IO_WAIT").stdout
    configure(f"[budgets]\nfail_on = {json.dumps(ids)}")
    cli(*COMPARE, status=EXIT["regression"])


def test_github_gets_its_summary_and_annotations(cli, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    done = cli("compare", "baseline.json", "failed", "--markdown", "comment.md", status=EXIT["regression"])
    assert "sample 9 is cut off" in Path("comment.md").read_text()
    assert Path("comment.md").read_text() in Path("summary.md").read_text()
    assert re.search(r"^::error .*file=crash.py,line=12", done.stdout, re.MULTILINE)


def test_no_color_turns_off_styling(cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "\x1b[" in cli(*COMPARE).stdout
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in cli(*COMPARE).stdout


def test_the_action_has_its_inputs_and_outputs():
    action, released = yaml.safe_load((ROOT / "action.yml").read_text()), INTERFACE["action"]
    assert {name: action["inputs"][name]["default"] for name in released["inputs"]} == released["inputs"]
    assert [name for name, one in action["inputs"].items() if one.get("required")] == []
    assert set(released["outputs"]) <= action["outputs"].keys()


def test_installing_gives_the_command_and_the_pytest_plugin():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    now = {"console_scripts": project["scripts"], **project["entry-points"]}
    for group, released in INTERFACE["entry_points"].items():
        assert released.items() <= now[group].items()


# loaderdoctor.threads imports torch, so it is in test_live.py.
@pytest.mark.parametrize("name", ["loaderdoctor", "loaderdoctor.inline"])
def test_a_module_has_its_names(name):
    module = importlib.import_module(name)
    for released in INTERFACE["names"][name]:
        assert released in module.__all__ and callable(getattr(module, released))


@pytest.mark.parametrize("name", INTERFACE["parameters"])
def test_a_function_takes_its_parameters(name):
    module, path = name.split(":")
    found = importlib.import_module(module)
    for part in path.split("."):
        found = getattr(found, part)
    assert_takes(found, INTERFACE["parameters"][name])


@pytest.mark.parametrize("name", INTERFACE["result_classes"])
def test_a_class_of_the_result_has_its_fields(name):
    released, cls = INTERFACE["result_classes"][name], getattr(loaderdoctor.result, name)
    assert set(released["fields"]) - cls.model_fields.keys() == set()
    assert {field for field, one in cls.model_fields.items() if one.is_required()} <= set(
        released["required"]
    )
    assert [one for one in released["properties"] if not hasattr(cls, one)] == []


def test_result_and_location_are_exported_where_they_were():
    assert loaderdoctor.Result is loaderdoctor.result.Result
    assert str(loaderdoctor.result.Location(file="train.py", line=3)) == "train.py:3"


def test_watch_returns_its_argument_outside_a_run():
    batches = iter([1, 2])
    assert loaderdoctor.watch(batches) is batches


@pytest.mark.parametrize("name", ["profile", "sweep"])
def test_keywords_are_the_config_keys_and_wrong_input_is_a_usage_error(name):
    measure = getattr(loaderdoctor, name)
    with pytest.raises(loaderdoctor.UsageError, match="no_such_key"):
        measure([], no_such_key=1)
    keywords = {key: default for key, default in INTERFACE["config_keys"].items() if key != "loader"}
    with pytest.raises(loaderdoctor.UsageError, match="DataLoader") as refusal:
        measure([], **keywords)
    assert refusal.value.exit_code == EXIT["usage"]


def test_the_pytest_fixture_takes_its_keywords(request):
    released = INTERFACE["pytest_fixture"]
    loader_budget = request.getfixturevalue(released["name"])
    assert_takes(loader_budget, released["parameters"])
    defaults = INTERFACE["config_keys"]
    with pytest.raises(loaderdoctor.UsageError, match="no_such_key"):
        loader_budget([], no_such_key=1)
    with pytest.raises(loaderdoctor.UsageError, match="DataLoader"):
        loader_budget([], **defaults["budgets"], **{key: defaults[key] for key in released["options"]})


def test_the_inline_pools_run_tasks_in_the_caller():
    seen = []
    with loaderdoctor.inline.InlineExecutor(
        max_workers=2, initializer=seen.append, initargs=(0,)
    ) as executor:
        executor.submit(seen.append, 1)
        assert seen == [0, 1]
        assert list(executor.map(pow, [2, 3], [2, 2])) == [4, 9]
    with loaderdoctor.inline.InlinePool(processes=2) as pool:
        pool.apply_async(seen.append, (2,))
        assert seen == [0, 1, 2]
        assert pool.map(abs, [-1, -2]) == list(pool.imap(abs, [-1, -2])) == [1, 2]
