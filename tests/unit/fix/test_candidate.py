from pathlib import Path

import pytest

from loaderdoctor.errors import OwnFault
from loaderdoctor.fix.edits import edits_for
from loaderdoctor.fix.patch import write_fix
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.base import Location
from loaderdoctor.record.candidate import Candidate
from tests.unit.simulation import Script, sweep

SCRIPT = """\
rows = list(read())  # all of them
train = DataLoader(rows)
test = DataLoader(held_out)
"""


@pytest.fixture
def result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(SCRIPT)
    result = sweep(Script(blocked=0.02))
    result.tuned_loader.created_at = Location(file="train.py", line=2)
    other = {"key": "test", "tuned": False, "created_at": Location(file="train.py", line=3)}
    result.loaders.append(result.tuned_loader.model_copy(update=other))
    return result


def test_a_candidate_knows_its_full_settings_those_in_force_and_those_changed(result):
    threads = Model.of(result).candidate({"executor": "thread", "num_workers": 2, "start_method": "spawn"})
    assert threads.settings["start_method"] == "spawn" and "start_method" not in threads.in_force
    assert threads.changes == threads.overrides == {"executor": "thread", "num_workers": 2}
    assert threads.without("executor", "num_workers", "start_method") == Model.of(result).candidate()


def test_each_loaders_settings_reach_both_the_patch_and_the_words(result):
    model, other = Model.of(result), result.loaders[1]
    candidate = Candidate(model.loader, {}).changed({"num_workers": 2}).changed({"num_workers": 1}, other)
    patch = write_fix(result, ["train.py"], "python", candidate).patch_text
    assert [line for line in patch.splitlines()[3:] if line.startswith("+")] == [
        "+train = DataLoader(rows, num_workers=2)",
        "+test = DataLoader(held_out, num_workers=1)",
    ]
    assert [(one.location.line, one.code) for one in edits_for(model, candidate, [other])] == [
        (2, "DataLoader(..., num_workers=2)"),
        (3, "DataLoader(..., num_workers=1)"),
    ]
    with pytest.raises(OwnFault, match="overrides"):  # a trial would time only a part of it
        assert candidate.overrides
