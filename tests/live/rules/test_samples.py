"""What is wrong with samples is seen in real workers, and also where the script crashes."""

import pytest

from loaderdoctor.config.options import Config
from loaderdoctor.job import Job
from loaderdoctor.job.diagnose import diagnose, first_plan
from loaderdoctor.probe.protocol.plan import DIAGNOSE, Plan
from loaderdoctor.probe.protocol.rows import SampleCostRow
from loaderdoctor.record.result import Result
from loaderdoctor.rules import find
from loaderdoctor.system.machine import describe_machine
from tests.unit.simulation import Silent

pytestmark = pytest.mark.preload("torch")

SCRIPT = """
import tempfile

class Data(Dataset):
    def __init__(self):
        self.rows = torch.rand(96, 4)
        self.file = tempfile.TemporaryFile(buffering=0)
        self.file.write(bytes(1000))
    def __len__(self):
        return 96
    def __getitem__(self, i):
        {read}

for batch in DataLoader(Data(), batch_size=8, num_workers={workers}):
    time.sleep(0.02)
"""


def watched(project, read, workers):
    project.write(SCRIPT.format(read=read, workers=workers))
    result = Result(verdict="inconclusive", machine=describe_machine())
    job = Job(result, Config(window=0.3), project.runner(), Silent(), lambda _: None, typed=["train.py"])
    diagnose(job, plan=first_plan(job)._replace(looks=False))
    assert "fault in loaderdoctor" not in " ".join(result.notes)
    return result, {finding.id: finding for finding in find(result)}


@pytest.mark.parametrize(
    ("read", "workers", "name"),
    [
        ("return torch.zeros(1 if i == 21 else 3, 8, 8)", 2, "mismatched-samples"),
        ("return 1 / (i - 21)", 0, "worker-crash"),
        ("return 1 / (i - 21)", 2, "worker-crash"),
    ],
)
def test_a_crash_names_its_sample_and_nothing_else(project, read, workers, name):
    _, findings = watched(project, read, workers)
    assert list(findings) == [name]
    assert findings[name].evidence["index"] == 21


def test_workers_change_their_copy_and_share_a_file_with_no_name(project):
    _, findings = watched(project, "self.file.seek(i); return self.rows[i].mul_(2)", 2)
    assert findings["mutated-samples"].evidence["attribute"] == "Data.rows"
    assert findings["mutated-samples"].location.line == project.line_of("mul_(2)")
    assert findings["fork-shared-handle"].evidence["attribute"] == "Data.file"


def test_batches_are_measured_in_workers_and_shared_memory_is_no_shared_file(project):
    read = "os.pread(self.file.fileno(), 1, i); n = torch.arange(4000.); return (n + 1) * (n <= i)"
    result, findings = watched(project, read, 2)
    assert findings["padding-waste"].evidence["padded_length"] == 4000
    assert [field.holds for field in result.tuned_loader.contents.wide] == ["small integers"]
    assert not findings.keys() & {"fork-shared-handle", "mutated-samples"}


def test_a_cached_dataset_is_still_timed_sample_by_sample(project):
    script = SCRIPT.format(read="time.sleep(0.002); return i", workers=0)
    cached = script.replace("DataLoader(Data()", "DataLoader(CachedPrefix(Data())")
    project.write(f"from loaderdoctor.cache import CachedPrefix\n{cached}")
    recording = project.runner().run(Plan(DIAGNOSE, {}), 60, lambda phase: None)
    costs = [row for _, row in recording.rows(SampleCostRow)]
    assert costs and all(row.took >= 2e6 for row in costs)
