"""`monitor --jsonl` appends to a log of training, and to no other file."""

import json
import os

import pytest

from loaderdoctor.errors import UsageError
from loaderdoctor.real_job.logs import Logs
from tests.unit.measure.test_history import record


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.json", b'{\n  "lr": 0.1\n}\n'),
        ("config.json", b'{"step": 1,\n"more":\n{"step": 2}\n}\n'),
        ("state.json", b'{"step": 100}'),
        ("state.json", b'{"step": 100}\n'),
        ("steps.jsonl", b'[\n{"step": 1}\n]\n'),
        ("train.jsonl", b'{"text": "a", "timestamp": 1}\n{"text": "b", "timestamp": 2}\n'),
        ("train.log", b'{"step": 1}\n{"step": 2}\nDone.\n'),
        ("model.pt", b"{\x00\xff\n"),
    ],
)
def test_a_file_of_another_kind_is_refused_and_left_alone(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match="another file"):
        Logs(tmp_path / name, None).prepare()
    assert (tmp_path / name).read_bytes() == content


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UsageError, match="another file"):
        Logs(tmp_path / "pipe", None).prepare()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("wait.json", ""),
        ("wait.json", '{"time": 1, "rank": 0, "step": 5, "batches": 5}\n'),
        ("metrics.jsonl", '{"train/loss": 2}\n'),
        ("log.txt", '{"epoch": 0}\n{"epoch": 1}\n{"epo'),
    ],
)
def test_a_log_is_continued_on_a_line_of_its_own_at_each_restart(tmp_path, name, content):
    (log := tmp_path / name).write_text(content)
    for _ in range(2):
        logs = Logs(log, None)
        logs.prepare()
        logs.add(record())
    *earlier, first, second = log.read_text().splitlines()
    assert earlier == content.splitlines() and json.loads(first)["step"] == json.loads(second)["step"] > 0


def test_a_file_that_the_script_has_written_since_the_start_is_left_alone(tmp_path):
    logs = Logs(log := tmp_path / "results.json", None)
    logs.prepare()
    log.write_text('{"accuracy": 0.9}\n')
    logs.add(record())
    assert json.loads(log.read_text()) == {"accuracy": 0.9} and "left out" in logs.notes[0]
