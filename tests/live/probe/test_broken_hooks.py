"""Real scripts that break the probe from inside, as a library of another version would."""

import subprocess
import sys

import pytest

from loaderdoctor.measure.failures import nothing_to_measure
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.plan import APPLY, DIAGNOSE, Plan
from loaderdoctor.system.environment import probed_environment
from tests.live.lab import Lab

BREAKS = """
import importlib, sys
def probe(name):
    return importlib.import_module("_loaderdoctor_probe." + name)
def broken(*args, **kwargs):
    raise AttributeError("broken on purpose")
def before(hook):
    return broken
def after(hook):
    def hook_then_break(*args, **kwargs):
        try:
            return hook(*args, **kwargs)
        finally:
            broken()
    return hook_then_break
def every_hook(spoil):
    routed = probe("core.hooks").routed
    probe("core.hooks").routed = lambda original, hook, fuse: routed(original, spoil(hook), fuse)
if "_loaderdoctor_probe" in sys.modules:
    {breakage}
"""
USES_EVERYTHING = """
import concurrent.futures as futures, multiprocessing.pool, torch, loaderdoctor
from torch.utils.data import DataLoader
ran = []
def work(number):
    ran.append(number)
    return 6 // number
def attempt(call):
    try:
        print(call())
    except ZeroDivisionError as error:
        print(repr(error), error.__context__)
class Data:
    def __len__(self): return 3
    def __getitem__(self, index): return work(index + 1)
for workers in (0, 1):
    print(list(DataLoader(Data(), num_workers=workers)))
attempt(lambda: list(DataLoader(Data(), sampler=[1, -1])))
print(list(loaderdoctor.watch(map(work, [1, 2]))))
with multiprocessing.pool.ThreadPool(1) as pool:
    attempt(lambda: pool.map(work, [1, 2]))
    attempt(lambda: pool.apply(work, [0]))
    attempt(lambda: list(pool.imap(work, [3, 0])))
with futures.ProcessPoolExecutor(1) as pool:
    attempt(lambda: futures.wait(pool.submit(work, 6 // n) for n in (1, 0)))
    attempt(lambda: [one.result() for one in futures.as_completed([pool.submit(work, 2)])])
    attempt(lambda: list(pool.map(work, [1, 0])))
print(ran)
"""
PLAIN_OUTPUT = """\
[tensor([6]), tensor([3]), tensor([2])]
[tensor([6]), tensor([3]), tensor([2])]
{error}
[6, 3]
[6, 3]
{error}
{error}
{error}
[3]
{error}
[1, 2, 3, 2, 0, 1, 2, 1, 2, 0, 3, 0]
"""


@pytest.mark.parametrize(
    "breakage",
    [
        "every_hook(before)",
        "every_hook(after)",
        # Code of ours that runs beneath an original, in a worker, or outside any hook.
        "probe('core.clocks').stamp = probe('watch.watcher').Watcher.record = broken",
    ],
)
def test_the_script_sees_nothing_of_a_fault(project, breakage):
    project.write(BREAKS.format(breakage=breakage) + USES_EVERYTHING, torch=False)
    recording = project.runner().run(Plan(DIAGNOSE, {}, window_seconds=60), 200, lambda phase: None)
    with pytest.raises(ZeroDivisionError) as caught:
        6 // 0  # noqa: B018
    assert recording.stdout == PLAIN_OUTPUT.format(error=f"{caught.value!r} None"), recording.stderr
    assert recording.exit_status == 0 and "on purpose" not in recording.stderr
    assert {fault.message.rpartition(": ")[2] for fault in recording.of(events.Fault)} >= {
        "broken on purpose"
    }
    assert "fault in loaderdoctor" in nothing_to_measure(recording, [], None).message


POOL = """
from concurrent.futures import ThreadPoolExecutor
import time
with ThreadPoolExecutor(1) as pool:
    for step in range(20):
        pool.submit(time.sleep, 0.005).result()
    print(type(pool).__name__)
"""


@pytest.mark.parametrize(
    "breakage",
    [
        "probe('sources.pools.swaps').Recipe.under = broken",
        "probe('tuning.inline').InlineExecutor.__init__ = len",
    ],
)
def test_settings_that_could_not_be_applied_are_not_measured_and_a_real_run_says_so(project, breakage):
    project.write(BREAKS.format(breakage=breakage) + POOL, torch=False)
    lab = Lab(project)
    inline = lab.model.candidate({"executor": "inline"})
    trial = lab.timer.time("Trying", inline)
    assert trial.status == "failed" and "fault in loaderdoctor" in trial.reason
    environment = probed_environment(Plan(APPLY, {"num_workers": 0}, lab.loader.key))
    real = subprocess.run([sys.executable, "train.py"], env=environment, capture_output=True, text=True)
    assert (real.returncode, real.stdout) == (0, "ThreadPoolExecutor\n")
    assert "may have left the tuned settings out" in real.stderr


def test_a_fault_in_the_live_process_gives_way_to_a_fresh_run(project):
    loop = """
import time, torch
for batch in torch.utils.data.DataLoader(range(40), collate_fn=lambda _: time.sleep(0.005)):
    pass
"""
    breakage = "probe('tuning.snapshot').Snapshot = broken"
    project.write(BREAKS.format(breakage=breakage) + loop, torch=False)
    lab = Lab(project)
    lab.timer.is_live = True
    trial = lab.timer.time("Trying", lab.model.candidate({"executor": "thread", "num_workers": 2}))
    assert (trial.status, trial.live, lab.timer.is_live) == ("ok", False, False)
    assert "Candidates needed fresh runs, because of a fault in loaderdoctor." in lab.result.notes
