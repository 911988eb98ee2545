"""The brief form of --json."""

import json
from pathlib import Path

import pytest

from loaderdoctor.record.store import load_result
from loaderdoctor.report.brief import MOST_BYTES, brief_json

REPORTS = Path(__file__).parents[3] / "reports"


@pytest.mark.parametrize("name", ["sample", "pool", "mask", "spawn", "threads", "ray_tasks"])
def test_it_gives_the_results_own_cause_fix_and_gain(name):
    result = load_result(REPORTS / name)
    text = brief_json(result, Path("out"))
    brief, fix, cause = json.loads(text), result.recommendation, result.findings[0]
    assert len(text.encode()) <= MOST_BYTES
    assert (brief["causes"][0]["id"], brief["causes"][0].get("line")) == (
        cause.id,
        cause.location and str(cause.location),
    )
    assert (brief["fix"].get("patch"), brief["fix"].get("command")) == (fix.patch_file, fix.command)
    assert (brief["fix"]["speedup"], brief["fix"]["data"]) == (round(fix.speedup, 2), fix.data)


def test_a_long_answer_is_cut_to_size_and_says_how_much_is_left_out():
    result = load_result(REPORTS / "sample")
    cause = result.findings[0].model_copy(update={"summary": "é" * 900, "is_measured": False})
    result.findings, result.notes, result.recommendation.verify = [cause] * 9, [], []
    text = brief_json(result, Path("out"))
    assert len(text.encode()) <= MOST_BYTES
    assert len(json.loads(text)["causes"]) + json.loads(text)["left_out"] == 9
