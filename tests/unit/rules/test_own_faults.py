"""A fault in one rule or analysis costs that finding, and not the answer."""

import dataclasses

import pytest

from loaderdoctor import rules
from loaderdoctor.errors import OwnFault
from loaderdoctor.measure import inside
from tests.unit.simulation import Script, sweep


def broken(*_):
    raise ZeroDivisionError("password=hunter2")


def break_rule(monkeypatch, name):
    changed = [dataclasses.replace(one, check=broken) if one.id == name else one for one in rules.RULES]
    monkeypatch.setattr(rules, "RULES", changed)


def owned(result):
    (note,) = (note for note in result.notes if "fault in loaderdoctor" in note)
    assert "ZeroDivisionError" in note and "hunter2" not in note
    return note


def test_a_broken_rule_costs_only_its_finding(monkeypatch):
    break_rule(monkeypatch, "io-wait")
    result = sweep(Script(blocked=0.08))
    assert [one.id for one in result.findings] == ["too-few-workers"]
    assert result.recommendation.settings == {"num_workers": 8} and "io-wait" in owned(result)
    with pytest.raises(ZeroDivisionError):
        rules.find(result)  # as a gate does, which must not pass


def test_a_broken_analysis_costs_only_its_findings(monkeypatch):
    monkeypatch.setattr(inside, "over_time", broken)
    result = sweep(Script(blocked=0.08))
    assert {one.id for one in result.findings} == {"io-wait", "too-few-workers"}
    assert result.recommendation.settings == {"num_workers": 8} and "over time" in owned(result)
    with pytest.raises(OwnFault):
        rules.find(result)


@pytest.mark.parametrize("part", ["rule", "analysis"])
def test_no_fix_is_advised_past_a_broken_check_of_its_data(monkeypatch, part):
    if part == "rule":
        break_rule(monkeypatch, "repeated-randomness")
    else:
        monkeypatch.setattr(inside.repeats, "generators", broken)
    result = sweep(Script(blocked=0.08))
    assert result.verdict == "input-bound" and result.recommendation is None
    assert "fault in loaderdoctor" in result.no_recommendation_because
