"""The steps that docs/architecture.md gives for a new kind of loop, carried out on a copy of the package."""

import re
import shutil
from pathlib import Path

import loaderdoctor

PACKAGE = Path(loaderdoctor.__file__).parent
SCRIPT = """
import multiprocessing, threading, time
batches, sender = multiprocessing.Pipe()
def produce():
    while True:
        time.sleep(0.02)
        sender.send(1)
threading.Thread(target=produce, daemon=True).start()
while True:
    batches.recv()
    time.sleep(0.001)
"""


def test_a_kind_of_loop_is_one_file_and_one_line(project, tmp_path, monkeypatch):
    guide = (PACKAGE.parent / "docs" / "architecture.md").read_text().partition("### A kind of loop")[2]
    source, line = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)[:2]
    probe = shutil.copytree(PACKAGE, tmp_path / "copy" / "loaderdoctor") / "probe"
    (probe / "sources" / "pipes.py").write_text(source)
    kinds = probe / "protocol" / "kinds.py"
    kinds.write_text(kinds.read_text().replace("for kind in (", f"for kind in ({line},"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "copy"))
    project.write(SCRIPT, torch=False)
    result = project.measure("sweep", "--budget", "10", "train.py")
    assert (result["verdict"], result["loaders"][0]["kind"]) == ("input-bound", "pipe")
    assert result["no_recommendation_because"].startswith("A pipe has no settings")
    assert [finding["location"]["line"] for finding in result["findings"]] == [project.line_of(".recv()")]
