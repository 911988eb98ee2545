"""What users stored with 57269b4 opens whole, and the commands still take it."""

import csv
import json
import shutil
import warnings
from pathlib import Path

import pytest
from pydantic import BaseModel

from loaderdoctor.result import Result

from .conftest import EXIT, INTERFACE, V1, lost

SWEEPS = [f"{folder}/result.json" for folder in ("sweep", "sweep-threads", "sweep-pool")]
FINISHED = [*SWEEPS, "profile/result.json", "check/result.json", "baseline.json"]
FAILED = ["failed/result.json", "not-watched/result.json"]
RESULTS = [*FINISHED, "interrupted/result.json", *FAILED]


def read(path):
    return json.loads(Path(path).read_text())


def items(done):
    return {item["name"]: item for item in json.loads(done.stdout)["check"]["items"]}


def unknown_keys(value):
    """A result carries these along unread, so a renamed field would survive a load and a dump."""
    if isinstance(value, BaseModel):
        return [*(value.model_extra or ()), *unknown_keys(vars(value))]
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [key for member in members for key in unknown_keys(member)]


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_opens_whole(name):
    result = Result.model_validate(read(V1 / name))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert lost(read(V1 / name), json.loads(result.model_dump_json())) == []
    assert unknown_keys(result) == []


def test_a_sweep_still_leads_to_its_loader_and_its_advice():
    result = Result.model_validate(read(V1 / "sweep/result.json"))
    assert (result.tuned_loader.dataset, str(result.tuned_loader.created_at)) == ("Readings", "train.py:22")
    assert result.recommendation.settings == {"num_workers": 2}
    assert result.advised_trial.settings["num_workers"] == 2
    assert (result.unit, Result.model_validate(read(V1 / "sweep-pool/result.json")).unit) == ("batch", "task")


@pytest.mark.parametrize("name", RESULTS)
def test_report_takes_a_result_and_keeps_all_of_it(cli, name):
    before = read(name)
    done = cli("report", name, "--out", "again", "--json")
    assert lost(before, json.loads(done.stdout)) == []
    assert lost(before, read("again/result.json")) == []
    for page in ("report.md", "report.html"):
        text = Path("again", page).read_text()
        assert [finding["id"] for finding in before["findings"] if finding["id"] not in text] == []


@pytest.mark.parametrize("folder", ["sweep", "check"])
def test_report_knows_the_files_in_a_released_folder_for_its_own(cli, folder):
    before = {file: file.read_bytes() for file in Path(folder).iterdir()}
    written = Path(folder, "report.html").stat()
    cli("report", folder)
    assert Path(folder, "report.html").stat().st_mtime_ns != written.st_mtime_ns
    assert set(before) <= set(Path(folder).iterdir())
    for file in before:
        if file.name in ("result.json", "fix.patch"):
            assert file.read_bytes() == before[file]


def test_report_writes_the_released_files_and_columns(cli):
    cli("report", "sweep", "--out", "again")
    names = {file.name for file in Path("sweep").iterdir()} - {"fix.patch"}
    assert names <= {file.name for file in Path("again").iterdir()}
    before, now = (Path(folder, "trials.csv").read_text().splitlines() for folder in ("sweep", "again"))
    columns = INTERFACE["trials_csv"]
    assert now[0].split(",")[: len(columns)] == columns
    rows = [{name: row[name] for name in columns if name != "settings"} for row in csv.DictReader(before)]
    assert lost(rows, list(csv.DictReader(now))) == []


@pytest.mark.parametrize("name", [*FINISHED, "interrupted/result.json"])
def test_compare_takes_a_result_on_either_side(cli, name):
    done = cli("compare", name, name, "--json")
    compared = [item for item in items(done).values() if item["ratio"] is not None]
    assert compared and all(item["ratio"] == pytest.approx(1) for item in compared)


def test_compare_judges_the_stored_check_as_the_release_did(cli):
    check = read("check/result.json")["check"]
    done = cli("compare", "baseline.json", "check/result.json", "--json", "--strict")
    for item in check["items"]:
        now = items(done)[item["name"]]
        assert (now["outcome"], now["ratio"]) == (item["outcome"], pytest.approx(item["ratio"]))


@pytest.mark.parametrize("name", FAILED)
def test_compare_fails_on_a_failed_result(cli, name):
    cli("compare", name, "baseline.json", status=EXIT["usage"])
    cli("compare", "baseline.json", name, status=EXIT["regression"])


def test_compare_replaces_the_released_comment_and_junit_file(cli):
    outputs = "--markdown", "check/check.md", "--junit", "check/junit.xml"
    cli("compare", "baseline.json", "check/result.json", *outputs)
    for name in outputs[1::2]:
        assert "check/result.json" in Path(name).read_text()


@pytest.mark.parametrize("name", ["ci_budgets", "full_grid", "quick", "slow_storage"])
def test_a_sample_config_is_read(cli, name):
    """An unknown key is refused, so a file that is accepted has none."""
    config = Path("sample_configs", f"{name}.toml")
    cli("compare", "baseline.json", "baseline.json", "--config", str(config))
    config.write_text("no_such_key = 1\n" + config.read_text())
    done = cli("compare", "baseline.json", "baseline.json", "--config", str(config), status=EXIT["usage"])
    assert "no_such_key" in done.stderr


def test_the_sample_budgets_and_scripts_keep_their_meaning(cli):
    shutil.copy("sample_configs/ci_budgets.toml", "loaderdoctor.toml")
    done = cli("compare", "baseline.json", "baseline.json", "--json")
    assert items(done)["max_pickle_size"]["before"].replace(".0", "") == "50 MB"
    assert "pretrain.py" in cli("check", "pretrain", status=EXIT["usage"]).stderr
    Path("pretrain.py").touch()
    assert "baselines/pretrain.json" in cli("check", "pretrain", status=EXIT["usage"]).stderr
