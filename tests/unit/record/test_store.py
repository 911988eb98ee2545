import json
import os
from pathlib import Path

import jsonschema
import pytest

from loaderdoctor.errors import UsageError
from loaderdoctor.record.store import MAX_RESULT_BYTES, ResultFolder, load_result, result_json, result_schema
from loaderdoctor.report.pages import html_report, markdown_report
from tests.unit.simulation import Script, sweep

ROOT = Path(__file__).parents[3]
VERSION_1 = ROOT / "tests" / "fixtures" / "result_v1.json"  # as released: never to be changed


@pytest.fixture(scope="module")
def result():
    return sweep(Script(blocked=0.08))


def test_a_result_comes_back_whole_with_fields_from_a_later_release(tmp_path, result):
    stored = {**json.loads(result_json(result)), "added_later": [1]}
    (tmp_path / "result.json").write_text(json.dumps(stored))
    assert json.loads(result_json(load_result(tmp_path))) == stored


def holds(whole, part):
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], value) for name, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_a_version_1_file_opens_whole_and_can_be_reported():
    loaded = load_result(VERSION_1)
    assert holds(json.loads(result_json(loaded)), json.loads(VERSION_1.read_text()))
    assert "num_workers=4" in html_report(loaded) and "num_workers=4" in markdown_report(loaded)


def test_the_published_schema_is_current_and_describes_real_files(result):
    published = json.loads((ROOT / "docs" / "result.schema.json").read_text())
    assert published == json.loads(result_schema())
    for text in (
        VERSION_1.read_text(),
        result_json(result),
        (ROOT / "reports/sample/result.json").read_text(),
    ):
        jsonschema.validate(json.loads(text), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"verdict": "input-bound"}, published)


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "result.json").write_text('{"accuracy": 0.9}')
    with pytest.raises(UsageError, match="left alone"):
        ResultFolder.claim(tmp_path)


def test_two_runs_never_share_a_folder(tmp_path):
    first, second = ResultFolder.new(tmp_path, "train"), ResultFolder.new(tmp_path, "train")
    assert first.path != second.path
    with pytest.raises(UsageError, match="Another loaderdoctor"):
        ResultFolder.claim(first.path)


def test_a_save_that_is_cut_short_keeps_the_last_result(tmp_path, result, monkeypatch):
    folder = ResultFolder.claim(tmp_path)
    folder.save(result)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UsageError, match="No space left"):
        folder.write("result.json", "{")
    assert load_result(tmp_path) == result


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "not a loaderdoctor result"),
        ('{"schema_version": 99}', "Upgrade loaderdoctor"),
        ('{"schema_version": 1, "verdict": "fine"}', "damaged at verdict"),
    ],
)
def test_a_file_that_is_no_result_is_named(tmp_path, content, message):
    (tmp_path / "result.json").write_text(content)
    with pytest.raises(UsageError, match=message):
        load_result(tmp_path)


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "result.json").open("wb") as stream:
        stream.truncate(MAX_RESULT_BYTES + 1)
    with pytest.raises(UsageError, match="over 50 MB"):
        load_result(tmp_path)


@pytest.mark.parametrize(
    ("field", "opening", "row", "rows", "closing", "message"),
    [
        ("trials", "[", "{},", 3_000_000, "{}]", "over 1,000,000 values"),
        ("trials", "[", "{},", 5_000, "{}]", "over 5,000 trials"),
        ("loaders", "[", "{},", 50_000, "{}]", "over 50,000 records"),
        ("later", "[", "[],", 200_000, "[]]", "over 200,000 lists"),
        ("notes", "[", "0,", 1_000_000, "0]", "over 1,000,000 values"),
        ("baseline", '{"per_rank": [{"samples": [', "0,", 1_000_000, "0]}]}", "over 1,000,000 values"),
        ("later", '{"', "k", 101, '": []}', "name of over 100 characters"),
        ("later", "", "[", 100_000, "", "over 32 levels"),
        ("later", "", '{"a":', 40, "1" + "}" * 40, "over 32 levels"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_absurd_result_is_refused(tmp_path, field, opening, row, rows, closing, message):
    text = f'{{"schema_version": 1, "verdict": "failed", "{field}": {opening}{row * rows}{closing}}}'
    (tmp_path / "result.json").write_text(text)
    with pytest.raises(UsageError, match=f"{message}.*the limit for a result. Check"):
        load_result(tmp_path)


def test_a_full_grid_and_a_thousand_merged_ranks_open_whole(tmp_path):
    stored = json.loads((ROOT / "reports/sample/result.json").read_text())
    stored["trials"] *= 100
    rank = {"wait_share": 0.5, "seconds_per_batch": 1, "fetch_seconds": 1, "samples": [7] * 500}
    stored["baseline"]["per_rank"] = [{**rank, "rank": n, "indices": [n] * 500} for n in range(1024)]
    (tmp_path / "result.json").write_text(json.dumps(stored))
    loaded = load_result(tmp_path)
    assert (len(loaded.trials), loaded.baseline.per_rank[-1].indices) == (len(stored["trials"]), [1023] * 500)


def test_a_result_cannot_set_any_variable_it_likes(tmp_path, result):
    stored = json.loads(result_json(result))
    stored["recommendation"]["settings"] = {"env": {"LD_PRELOAD": "x.so"}}
    (tmp_path / "result.json").write_text(json.dumps(stored))
    with pytest.raises(UsageError, match="LD_PRELOAD"):
        load_result(tmp_path)
