"""Many candidates in one real process."""

from pathlib import Path

import pytest

from loaderdoctor.probe.protocol import events
from loaderdoctor.search.confirmation import Confirmation
from loaderdoctor.search.free_pace import time_the_free_pace
from loaderdoctor.search.loaders import Loaders
from tests.live.lab import Lab

pytestmark = pytest.mark.preload("torch")

SCRIPT = """
class Data(Dataset):
    file = None
    def __init__(self): self.cache, self.level = {{}}, 0
    def __len__(self): return 4000
    def __getitem__(self, i):
        time.sleep(0.004)
        {fetch}
model = torch.nn.Linear(1, 1)
if __name__ == "__main__":
    data = Data()
    loader = DataLoader(data, batch_size=2)
    for epoch in range({epochs}):
        for step, batch in enumerate(loader):
            {step}
"""
FOUR, THREADS = {"num_workers": 4}, {"executor": "thread", "num_workers": 2}


def lab_for(project, fetch="return i", step="pass", epochs=1):
    project.write(SCRIPT.format(fetch=fetch, step=step, epochs=epochs))
    return Lab(project, live=True)


def test_candidates_share_one_start_and_leave_no_trace(project):
    undisturbed = "now = torch.get_rng_state(); assert now.equal(vars(torch).setdefault('first', now))"
    lab = lab_for(project, step=undisturbed)
    threads = lab.baseline.main.pools["torch"]
    spawned = {"num_workers": 1, "start_method": "spawn"}
    rows = [lab.trial(**one) for one in ({**FOUR, "main_threads": threads + 1}, THREADS, {}, spawned, FOUR)]
    assert [(row.status, row.live) for row in rows] == [("ok", True)] * 5
    assert [row.settings["executor"] for row in rows] == ["process", "thread", "inline", "process", "process"]
    assert lab.result.script_starts == 1


def test_a_file_that_an_inline_fetch_opened_is_not_inherited(project):
    Path("rows").write_bytes(bytes(range(250)) * 16)
    lab = lab_for(
        project,
        """if self.file is None: self.file, self.owner = open("rows", "rb", 0), os.getpid()
        assert self.owner == os.getpid()
        return os.pread(self.file.fileno(), 1, i)[0]""",
    )
    assert [lab.trial(**one).status for one in ({}, FOUR, {}, FOUR)] == ["ok"] * 4
    assert lab.result.script_starts == 1


def test_state_that_cannot_be_undone_costs_a_new_process(project):
    lab = lab_for(
        project,
        "global opened; opened = globals().get('opened') or (open(__file__), os.getpid()); assert "
        "opened[1] == os.getpid(); return i",
    )
    assert [lab.trial(**one).status for one in ({}, FOUR)] == ["ok"] * 2
    assert lab.result.script_starts == 3


def test_a_loop_that_changes_its_dataset_is_noted_and_costs_no_start(project):
    lab = lab_for(project, "return i + self.level", step="data.level += 1")
    assert [lab.trial(**FOUR).live for _ in range(2)] == [True, True]
    assert (lab.loader.changes_in_an_epoch, lab.result.script_starts) == (["Data.level"], 1)


def test_workers_do_not_inherit_a_native_object_that_a_fetch_left_with_its_thread(project):
    """As with PyAV's scaler, whose threads no fork has."""
    fetch = """local = vars(sys).setdefault("local", __import__("threading").local())
        if not hasattr(local, "made"): local.made = __import__("numpy").random.RandomState(os.getpid())
        assert local.made.get_state()[1][0] == os.getpid(); return i"""
    lab = lab_for(project, fetch)
    assert [lab.trial(**one).status for one in (FOUR, {}, FOUR)] == ["ok"] * 3
    assert lab.result.script_starts == 1


def test_a_model_that_the_dataset_refers_to_may_train_on(project):
    lab = lab_for(
        project,
        "return i + 0 * model.in_features",
        step="model.bias.data += 1; model.train(step % 2 == 0)",
    )
    assert [lab.trial(**one).live for one in (FOUR, {}, FOUR)] == [True] * 3
    assert lab.result.script_starts == 1


def test_a_candidate_that_raises_is_a_row_and_the_next_is_live_again(project):
    lab = lab_for(project, "assert not get_worker_info(), 'no workers here'; return i")
    failed, next_one = lab.trial(**FOUR), lab.trial(**THREADS)
    assert failed.status == "failed" and "no workers here" in failed.reason
    assert (next_one.status, next_one.live) == ("ok", True)


def test_a_script_that_counts_its_own_steps_and_epochs(project):
    lab = lab_for(project, step="if step == 24: break", epochs=8)
    rows = [lab.trial(**one) for one in (FOUR, {}, FOUR, {})]
    assert [row.status for row in rows] == ["ok"] * 4
    assert all(row.seconds_per_batch >= 0.008 for row in rows[1::2])  # no part of a pass passes for all of it


def test_ranks_change_candidates_together(project):
    project.write("""
        import tempfile, torch.distributed as dist
        class Data(Dataset):
            def __len__(self): return 4000
            def __getitem__(self, i):
                time.sleep(0.005 * (1 + dist.get_rank()))
                return i
        os.environ["GLOO_SOCKET_IFNAME"], store = "lo", tempfile.mkdtemp()
        rank = int(os.fork() == 0)
        dist.init_process_group("gloo", init_method=f"file://{store}/meet", rank=rank, world_size=2)
        for batch in DataLoader(Data(), sampler=range(rank, 4000, 2)):
            dist.all_reduce(batch)
    """)
    lab = Lab(project, live=True)
    rows = [lab.trial(**one) for one in (FOUR, {}, THREADS)]
    assert [(row.status, row.live) for row in rows] == [("ok", True)] * 3
    assert (lab.baseline.ranks, lab.result.script_starts) == (2, 2)


@pytest.mark.parametrize(
    "loop",
    [
        "for epoch in range(99):\n    for batch in loader: step(batch)",
        "for epoch in range(99):\n    for batch in DataLoader(data, 2): step(batch)",
        "batches = iter(loader)\nfor _ in range(10**6): step(next(batches))",
    ],
    ids=["persistent-workers", "a-loader-for-each-epoch", "its-own-iterator"],
)
def test_the_first_run_goes_on_with_candidates_and_leaves_no_worker_behind(project, loop):
    project.write(
        f"""
class Data(Dataset):
    def __len__(self): return 40_000
    def __getitem__(self, i): time.sleep(0.004); return i
def step(batch): assert len(multiprocessing.active_children()) <= 4
data = Data()
loader = DataLoader(data, 2, num_workers=1, persistent_workers=True)
{loop}
"""
    )
    lab = Lab(project, live=True, looks=False)
    assert [lab.trial(**one).status for one in (FOUR, {}, FOUR)] == ["ok"] * 3
    assert lab.result.script_starts == 1


def test_the_rehearsed_fix_is_timed_in_the_same_start(project):
    lab = lab_for(project, "return torch.rand((), dtype=torch.float64)", step="pass", epochs=99)
    candidate = lab.model.candidate(FOUR)
    timer = lab.timer.of_the_fix(candidate, lab.check(**FOUR))
    row, hazard = timer.watch("Timing")
    assert (row.status, hazard, len(timer.last_model().baseline.workers)) == ("ok", None, 4)
    assert lab.result.script_starts == 3


def test_the_only_pass_of_a_fix_is_timed_without_a_new_start(project):
    script = SCRIPT.format(fetch="return i", step="pass", epochs=1).replace("return 4000", "return 240")
    project.write(script.replace("for epoch in range(1):", "if True:"))
    lab = Lab(project, live=True, window=2, looks=False)
    timer = lab.timer.of_the_fix(lab.model.candidate(FOUR), lab.check(**FOUR))
    row, hazard = timer.watch("Timing")
    assert (row.status, hazard, lab.result.script_starts) == ("ok", None, 3)


def test_a_changed_variable_costs_one_more_start(project, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "PASSIVE")
    fetch = "time.sleep(0.1 if 'OMP_WAIT_POLICY' in __import__('os').environ else 0.04); return i"
    lab, unset = lab_for(project, fetch, epochs=99), {"env": {"OMP_WAIT_POLICY": None}}
    pick = Confirmation(lab.timer, lab.trial(**unset), lab.result.trials[0], lab.sweep.as_it_is)
    assert pick.is_worth_a_proof()
    pick.finish(lab.check(**unset))
    pick.conclude()
    assert pick.advice.settings == unset and lab.result.script_starts == 4


def test_a_held_batch_is_the_loops_own_to_change(project):
    lab = lab_for(project, "return {'x': i}", step="batch.pop('x'); time.sleep(0.002)")
    time_the_free_pace(lab.job, lab.model)
    assert lab.baseline.free_seconds_per_batch >= 0.002
    assert (lab.trial(**FOUR).status, lab.result.script_starts) == ("ok", 1)


def test_workers_that_hang_for_what_the_first_run_left_behind_get_a_new_start(project):
    """As with a library whose threads have started, which no fork has."""
    fetch = "vars(sys).setdefault('owner', os.getpid()) == os.getpid() or time.sleep(1000); return i"
    lab = lab_for(project, fetch)
    assert (lab.trial(**FOUR).status, lab.result.script_starts) == ("ok", 2)


def test_forked_workers_limit_opencv_after_its_threads_have_run(project):
    project.write("""
        import cv2, numpy
        cv2.setNumThreads(2)
        class Data(Dataset):
            def __len__(self): return 40_000
            def __getitem__(self, i): return cv2.medianBlur(numpy.zeros((600, 600), "float32"), 5)[0, 0]
        cv2.resize(numpy.zeros((2000, 2000), "uint8"), (3000, 3000))
        for batch in DataLoader(Data(), 2): pass
    """)
    lab, limited = Lab(project, live=True, looks=False), {"num_workers": 2, "worker_threads": 1}
    assert (lab.trial(**limited).status, lab.result.script_starts) == ("ok", 1)
    assert "setNumThreads(0)" in lab.check(**limited).fix.diff


def test_persistent_workers_are_timed_in_a_later_pass_too(project):
    project.write(SCRIPT.replace("4000", "12").format(fetch="return i", step="pass", epochs=10**4))
    lab = Lab(project, live=True, looks=False, window=2)
    plan = lab.timer.plan(lab.model.candidate({**FOUR, "persistent_workers": True}), live=True)
    recording = lab.job.run("Trying", plan._replace(window_seconds=0.4, rival=1e-9))
    assert len(recording.of(events.PassBegan)) >= 2


TWO_LOOPS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--workers", type=int, default=4)
args = parser.parse_args()
class Data(Dataset):
    def __init__(self, count, seconds): self.count, self.seconds = count, seconds
    def __len__(self): return self.count
    def __getitem__(self, i): time.sleep(self.seconds); return float(i)
def slow_start(_): time.sleep(0.3)
train = DataLoader(Data(160, 0.01), 2, num_workers=args.workers)
val = DataLoader(Data(16, 0.001), 2, num_workers=args.workers, worker_init_fn=slow_start)
weight = torch.ones((), requires_grad=True)
for epoch in range(1000):
    for batch in train:
        (batch * weight).sum().backward()
        time.sleep(0.008)
    with torch.no_grad():
        for _, batch in zip(range(8), val): pass
"""


def test_training_is_not_cut_short_where_that_skips_the_validation(project):
    only_after_whole_epochs = "    if batch_count == len(train):\n      with torch.no_grad():"
    script = TWO_LOOPS.replace("    with torch.no_grad():", only_after_whole_epochs)
    script = script.replace("for batch in train:", "for batch_count, batch in enumerate(train, 1):")
    project.write(script.replace("range(1000)", "range(40)"))
    # The first run must see a whole epoch, however slow the machine is.
    lab = Lab(project, live=True, looks=False, may_cut=False, linger_seconds=60)
    ((validation, _),) = Loaders(lab.job, lab.model, lab.prover).others
    row = validation.timer.time("Trying", validation.model.candidate())
    assert (row.status, row.live) == ("ok", True)


FROZEN_BY_PERSISTENCE = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--workers", type=int, default=0)
args = parser.parse_args()
class Data(Dataset):
    level = 0
    def __len__(self): return 48
    def __getitem__(self, i): time.sleep(0.01); return float(i + self.level)
data = Data()
train = DataLoader(data, 2, num_workers=args.workers)
val = DataLoader(data, 2, num_workers=args.workers)
weight = torch.ones((), requires_grad=True)
for epoch in range(1000):
    data.level = epoch
    for batch in train:
        (batch * weight).sum().backward()
    with torch.no_grad():
        for batch in val: pass
"""


def test_a_failed_fix_costs_one_start_though_two_loaders_are_at_fault(project):
    project.write(FROZEN_BY_PERSISTENCE)
    lab = Lab(project, live=True, looks=False)
    loaders = Loaders(lab.job, lab.model, lab.prover)
    for sweep in loaders.sweeps:
        row = sweep.try_candidate(sweep.model.candidate({**FOUR, "persistent_workers": True}))
        sweep.rows.append(row)
        sweep._pick = Confirmation(sweep.timer, row, sweep.rows[0], [])
    picks = [sweep.pick() for sweep in loaders.sweeps]
    assert loaders._reject_the_blamed(picks, loaders._prove(picks))
    assert [pick.row.status for pick in picks] == ["unsafe", "unsafe"]
    # The next fix is only a flag, and is held against the same run of the script as it is.
    assert (lab.hazard(**FOUR), lab.result.script_starts) == (None, 4)


def test_a_validation_does_not_take_the_training_its_workers(project):
    project.write(TWO_LOOPS)
    lab = Lab(project, live=True, looks=False)
    loaders = Loaders(lab.job, lab.model, lab.prover)
    ((validation, _),) = loaders.others
    assert validation.model in loaders.sharers
    validation.follow(loaders.tuned, None)
    for workers in (0, 4):
        validation._add_row(validation.model.candidate({"num_workers": workers, "prefetch_factor": 3}), False)
    assert [row.settings["num_workers"] for row in validation.rows] == [4, 4]
    plan = validation.timer.plan(validation.model.candidate(), live=True)
    assert lab.job.run("Trying", plan._replace(window_seconds=1)).of(events.PassCut)


def test_a_loader_with_one_iterator_for_all_epochs_is_swapped_live(project):
    project.write("""
        class Data(Dataset):
            def __len__(self): return 4000
            def __getitem__(self, i): time.sleep(0.004); return i
        class Endless(DataLoader):
            def __init__(self, *args, **kwargs):
                super().__init__(*args, **kwargs)
                object.__setattr__(self, "batch_sampler", Repeats(self.batch_sampler))
                self.iterator = super().__iter__()
            def __len__(self): return len(self.batch_sampler.sampler)
            def __iter__(self):
                for _ in range(len(self)): yield next(self.iterator)
        class Repeats:
            def __init__(self, sampler): self.sampler = sampler
            def __iter__(self):
                while True: yield from self.sampler
        loader = Endless(Data(), batch_size=2, num_workers=1)
        for epoch in range(99):
            for batch in loader: pass
    """)
    lab = Lab(project, live=True, looks=False)
    rows = [lab.trial(**one) for one in (FOUR, {"num_workers": 0}, FOUR)]
    assert [(row.status, row.live) for row in rows] == [("ok", True)] * 3
    assert (lab.baseline.horizon.one_iterator, lab.result.script_starts) == (True, 1)
