"""Whether anything that matters follows a pass."""

import runpy

import pytest

from loaderdoctor.probe.script.ending import nothing_follows

LOOP = "for batch in loader:\n    pass\n"
EPOCHS = "for epoch in range(2):\n    for batch in loader:\n        pass\n"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (f"{LOOP}print(round(1.5))", [True]),
        (f"{EPOCHS}    print(epoch)", [False, True]),
        ("def main():\n    for batch in loader:\n        pass\nmain()\nprint(1)", [True]),
        (f"{LOOP}{LOOP}", [False, True]),
        (f"{LOOP}print(loader)", [False]),
        (f"{LOOP}sorted([])", [False]),
        (f"def report(n):\n    print(n)\n{LOOP}report(1)", [True]),
        (f"def report():\n    print(loader)\n{LOOP}report()", [False]),
        (f"def report(n):\n    n and report(n - 1)\n{LOOP}report(1)", [False]),
        (f"{LOOP}assert True", [False]),
        (f"import torch, hashlib\n{LOOP}hashlib.md5(torch.ones(2).cpu().numpy().tobytes())", [True]),
        (f"import torch\n{LOOP}torch.utils.data.DataLoader([1])", [False]),
        (f"import os\n{LOOP}os.system('true')", [False]),
        (f"import unittest.mock\ntrainer = unittest.mock.Mock()\n{LOOP}trainer.test()", [False]),
        ("def main():\n    for batch in loader:\n        pass\nmain()\nmain()", [False, True]),
        (EPOCHS.replace("range(2)", "'ab'"), [False, False]),
    ],
)
def test_only_the_last_pass_of_all_is_the_end(script, expected, tmp_path, monkeypatch):
    answers, file = [], tmp_path / "train.py"

    class Loader:
        def __iter__(self):
            return self

        def __next__(self):
            answers.append(nothing_follows())
            raise StopIteration

    file.write_text(script)
    for module in ("scopes", "ending", "script_text"):
        monkeypatch.setattr(f"loaderdoctor.probe.script.{module}.is_user_file", str(file).__eq__)
    runpy.run_path(str(file), {"loader": Loader()})
    assert answers == expected
