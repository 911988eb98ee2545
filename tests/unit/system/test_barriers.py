"""The stand-ins on a trial's PATH, in front of mock programs that only say that they ran."""

import os
import subprocess

import pytest

from loaderdoctor.probe.protocol.folder import OUT_OF_REACH
from loaderdoctor.system.launchers import write_barriers


@pytest.mark.parametrize(
    ("words", "trains"),
    [
        (["ssh", "node", "cd work && env/bin/python train.py"], True),
        (["ssh", "node", "torchrun", "train.py"], True),
        (["kubectl", "exec", "pod", "--", "python3", "train.py"], True),
        (["ray", "job", "submit", "--", "python", "train.py"], True),
        (["ssh", "node", "rsync", "--server", "lib/python3.11/data.py"], False),
        (["kubectl", "get", "pods"], False),
        (["ray", "status"], False),
    ],
)
def test_a_wrapper_may_use_another_machine_but_not_train_there(tmp_path, monkeypatch, words, trains):
    mocks, barriers = tmp_path / "mocks", tmp_path / "barriers"
    mocks.mkdir()
    barriers.mkdir()
    (mocks / words[0]).write_text("#!/bin/sh\necho ran\n")
    (mocks / words[0]).chmod(0o700)
    monkeypatch.setenv("PATH", str(mocks))
    write_barriers(str(barriers))
    done = subprocess.run(words, env={**os.environ, "PATH": str(barriers)}, capture_output=True, text=True)
    assert (done.stdout, OUT_OF_REACH in done.stderr) == (("", True) if trains else ("ran\n", False))
