"""`loaderdoctor verify`, as a user runs it."""

import json
import subprocess
from pathlib import Path

import pytest

from loaderdoctor.record.proof import Verification
from loaderdoctor.record.version import Version
from loaderdoctor.verify.edit_check import judge
from loaderdoctor.verify.rehearsal import Rehearsal
from tests.live.lab import Lab

pytestmark = pytest.mark.preload("torch")

DATA = """
    class Data(Dataset):
        def __len__(self): return 40_000
        def __getitem__(self, i):
            time.sleep(0.02)
            return {"x": torch.full((2,), i / 7), "file": __file__}
"""
TRAIN = """
    from project.data import Data
    for epoch in range(9):
        for batch in DataLoader(Data(), shuffle=True): time.sleep(0.002)
"""


def git(*words):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    return subprocess.run(["git", *who, *words], check=True, capture_output=True).stdout


@pytest.fixture
def edit(project):
    file = project.write(DATA, "project/data.py")
    project.write(TRAIN)
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        git(*words)

    def make(old, new, as_patch=False):
        file.write_text(file.read_text().replace(old, new))
        if as_patch:
            Path("../edit.patch").write_bytes(git("diff"))
            git("checkout", ".")

    return make


def verify(project, *words, status):
    before = project.snapshot()
    result = project.measure("verify", *words, "train.py", status=status)
    assert project.snapshot() == before
    return result["verification"]


def test_an_uncommitted_edit_that_is_faster_with_the_same_data(project, edit):
    edit("0.02", "0")
    found = verify(project, "--against", "HEAD", status=0)
    assert found["data"] == "identical" and found["compared"][0]["count"] >= 10
    # A sample sleeps for 20 ms less, which no noise makes up for.
    assert 1 < found["interval"][0] <= found["speedup"] <= found["interval"][1]
    assert json.loads(Path("../out/result.json").read_text())["script_starts"] == 3
    assert "The edit gives identical data" in Path("../out/report.md").read_text()


def test_a_patch_that_changes_a_type(project, edit):
    edit("i / 7)", "i / 7).half()", as_patch=True)
    first = verify(project, "--patch", "../edit.patch", status=1)["difference"]
    assert (first["batch"], first["field"], first["how"]) == (1, "batch['x']", "dtype")


def test_a_patch_that_breaks_the_script(project, edit):
    edit("i / 7", "i / 0", as_patch=True)
    found = verify(project, "--patch", "../edit.patch", status=1)
    assert found["breaks_the_script"] and "ZeroDivisionError" in found["reason"]
    assert "/ld-" not in json.dumps(found)


def test_a_patch_that_does_not_apply(project, edit):
    edit("0.02", "0.001", as_patch=True)
    edit("0.02", "0.03")
    done = project.cli("verify", "--patch", "../edit.patch", "train.py")
    assert done.returncode == 2 and "does not apply" in done.stderr and not Path("reports").exists()


LONG_EPOCH = """
    import albumentations as A, numpy
    flips = A.Compose([A.HorizontalFlip(), A.RandomBrightnessContrast()])
    class Data(Dataset):
        def __len__(self): return 100_003
        def __getitem__(self, i):
            image = numpy.random.default_rng(i).integers(0, 255, (2, 2, 3), dtype="uint8")
            return flips(image=image)["image"] / 255, os.urandom(4).hex()
    weight = torch.ones(12, dtype=torch.float64, requires_grad=True)
    def collate(rows): return torch.utils.data.default_collate(rows)
    for images, _ in DataLoader(Data(), batch_size=4, shuffle=True, collate_fn=collate):
        (images.flatten(1) @ weight).sum().backward()
        time.sleep(0.002)
"""


def test_the_last_batch_and_unseeded_augmentation_are_seen(project):
    file = project.write(LONG_EPOCH)
    lab, text = Lab(project, looks=False), file.read_text()
    lab.result.kind = "verify"
    rehearsal = Rehearsal(lab.job, lab.model)

    def judged(old, new):
        edited, found = Version({str(file): text.replace(old, new).encode()}), Verification()
        judge(rehearsal.of_versions(edited.undone(), edited, lab.model, calls_tasks=False), found)
        return found

    assert judged("/ 255", "/ 255.0").data == "same-samples"  # the model does not read the name
    assert judged("/ 255", "/ 254").difference.field == "batch[0]"
    in_the_step = judged("flatten(1)", "view(4, 12)")
    assert in_the_step.breaks_the_script and "last batch" in in_the_step.reason
    in_the_loader = judged("default_collate(rows)", "default_collate([rows[n] for n in range(4)])")
    assert in_the_loader.breaks_the_script and "IndexError" in in_the_loader.reason
