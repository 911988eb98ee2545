"""Steps, stalls, other sources and the shortcut through a run, in real scripts."""

import socket

import pytest

from loaderdoctor.fix.patch import write_fix
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Recommendation
from loaderdoctor.search.sweep import Sweep
from loaderdoctor.system import stacks
from tests.live.lab import Lab

pytestmark = pytest.mark.preload("torch")
WITH_OPTIMIZER = pytest.mark.preload("torch", "torch._dynamo")
DATA = """
class Slow(Dataset):
    def __init__(self, length, seconds): self.length, self.seconds = length, seconds
    def __len__(self): return self.length
    def __getitem__(self, index):
        time.sleep(self.seconds)
        return torch.full((2,), float(index))
model = torch.nn.Linear(2, 1)
"""
EPOCHS = """
train_loader, val_loader = DataLoader(Slow(5000, 0)), DataLoader(Slow(9000, 0.02))
for epoch in range(7):
    for x in train_loader:
        model(x).sum().backward()
        time.sleep(0.02)
    {after_training}
    with torch.no_grad():
        for x in val_loader:
            model(x)
    torch.save(model.state_dict(), "last.pt")
"""


def lab_with_cuts(project):
    lab = Lab(project)
    if lab.result.guard.level != "kernel":
        pytest.skip("passes are ended early only where the kernel guards the files")
    return lab


@WITH_OPTIMIZER
@pytest.mark.parametrize("refusal", [None, "this system refuses tracing"])
def test_a_loop_with_no_loader_is_split_into_data_stalls_and_model(project, monkeypatch, refusal):
    monkeypatch.setattr(stacks, "why_no_tracing", lambda pid: refusal)
    project.write(
        DATA
        + """
import gc
litter = [[number] for number in range(200_000)]
optimizer = torch.optim.SGD(model.parameters(), 0.0)
def get_batch():
    time.sleep(0.03)
    return torch.ones(2)
for step in range(50_000):
    model(get_batch()).sum().backward()
    optimizer.step()
    gc.collect()
"""
    )
    lab = Lab(project)
    prepares, stalls = lab.finding("inline-preparation"), lab.finding("loop-stall")
    assert (lab.loader.kind, lab.baseline.horizon.batches) == ("steps", 50_000)
    assert (prepares.evidence["function"], prepares.location.line) == ("get_batch", project.line_of("0.03"))
    assert stalls.location.line == project.line_of("gc.collect()")


def test_validation_is_reached_and_its_advice_applies_to_it_alone(project):
    project.write(DATA + EPOCHS.format(after_training=""))
    before, lab = project.snapshot(), lab_with_cuts(project)
    result, validation = lab.result, lab.result.loaders[1]
    assert result.whole_run.evaluation_data > 0.4 and lab.baseline.horizon.epochs == 7
    assert [other.loop_key for other in result.others] == [validation.loop_key]
    assert project.snapshot() == before
    changes = {validation.key: {"executor": "process", "num_workers": 2}}
    result.recommendation = Recommendation(settings={}, loaders=changes, speedup=1, interval=(1, 1))
    (project.path / "result.json").write_text(result.model_dump_json())
    counts = "exit(print(len(iter(val_loader)._workers), hasattr(iter(train_loader), '_workers')))"
    project.write(DATA + EPOCHS.format(after_training="").replace("for epoch", f"{counts}\nfor epoch"))
    assert project.cli("run", "--with", "result.json", "train.py").stdout == "2 False\n"


def test_validation_is_timed_past_a_check_of_it_before_training(project):
    loops = EPOCHS.format(after_training="").replace("for epoch", "validate(2)\nfor epoch")
    validate = """
@torch.no_grad()
def validate(most):
    for _, x in zip(range(most), val_loader):
        model(x)
"""
    project.write(DATA + validate + loops.partition("    with torch")[0] + "    validate(9000)")
    lab = lab_with_cuts(project)
    ((model, other),) = Model.of_others(lab.result)
    sweep = Sweep(lab.job.beside(lab.result.model_copy(update={"trials": other.trials})), model)
    sweep.timer.is_live = False
    row = sweep.try_candidate(model.candidate({"executor": "process", "num_workers": 2}))
    assert (other.baseline.horizon.batches, row.status) == (9000, "ok"), row.reason


def test_after_a_cut_the_script_never_gets_to_the_network(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"target=socket.create_connection, args=[{server.getsockname()}]"
        upload = f"import socket, threading; t = threading.Thread({connect}); t.start(); t.join()"
        project.write(DATA + EPOCHS.format(after_training=upload))
        run = lab_with_cuts(project).result.whole_run
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert run.evaluation_data is None and run.stalls is not None


def test_a_queue_takes_the_place_of_a_loader_in_the_background(project):
    project.write(
        DATA
        + """
import queue, threading
ready = queue.Queue(2)
def fill():
    for batch in DataLoader(Slow(5000, 0.03)):
        ready.put(batch)
threading.Thread(target=fill, daemon=True).start()
while True:
    model(ready.get()).sum().backward()
    time.sleep(0.06)
"""
    )
    lab = Lab(project)
    assert (lab.loader.dataset, lab.loader.in_background) == ("Slow", True)
    # Each fetch lies within a step. Were it counted, the wait would be as long as the fetch.
    assert lab.baseline.epoch.wait / lab.baseline.horizon.batches < lab.baseline.read.wall / 2


def test_many_short_loaders_are_one_loop(project):
    project.write(
        DATA
        + """
for client in range(5000):
    for x in DataLoader(Slow(3 + client % 40, 0.004), batch_size=40):
        model(x).sum().backward()
"""
    )
    lab = Lab(project, window=1)
    assert lab.loader.key.endswith(":many") and lab.result.verdict == "input-bound"


def test_an_endless_iterator_is_tuned_at_the_flag_that_sets_its_workers(project):
    project.write(
        DATA
        + """
import argparse, itertools
class Forever:
    def __iter__(self): return itertools.cycle(range(40))
class Kept(DataLoader):
    def __init__(self, *args, **options):
        super().__init__(*args, sampler=Forever(), **options)
        self.kept = super().__iter__()
    def __len__(self): return 40
    def __iter__(self): return itertools.islice(self.kept, 40)
def make_loader(data, workers=0):
    return Kept(data, **dict(num_workers=workers))
parser = argparse.ArgumentParser()
parser.add_argument("-j", "--jobs", type=int, default=4)
loader = make_loader(Slow(40, 0.02), workers=parser.parse_args().jobs)
for epoch in range(50):
    for x in loader:
        model(x).sum().backward()
"""
    )
    lab = Lab(project, "train.py", "-j", "1")
    horizon, result = lab.baseline.horizon, lab.result
    assert (horizon.batches, horizon.one_iterator) == (40, True)
    assert lab.finding("too-few-workers").location.line == project.line_of("loader = make_loader")
    fix = write_fix(result, ["train.py", "-j", "1"], "python", lab.model.candidate({"num_workers": 3}))
    assert (fix.patch, fix.command) == (None, "python train.py -j 3")


@pytest.mark.parametrize(
    ("loop", "seems_one_pass"),
    [
        ("for x in loader:\n    time.sleep(0.01)", True),
        ("for rate in (0.1, 0.01):\n    for x in loader:\n        time.sleep(0.01)", False),
        ("batches = iter(loader)\nwhile True:\n    x = next(batches)\n    time.sleep(0.01)", False),
    ],
)
def test_a_loop_with_none_around_it_seems_to_be_the_only_pass(project, loop, seems_one_pass):
    project.write(f"{DATA}loader = DataLoader(Slow(50_000, 0.01))\n{loop}\n")
    horizon = Lab(project, looks=False).baseline.horizon
    assert horizon.seems_one_pass == seems_one_pass == (horizon.epochs == 1)
    assert horizon.may_repeat
