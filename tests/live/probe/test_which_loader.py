"""Scripts with several loaders or iterators: which one is tuned, and where its fix goes."""

import pytest

from loaderdoctor.fix.patch import write_fix
from loaderdoctor.job.assumed_step import assume_the_step
from loaderdoctor.report.wording import headline
from tests.live.lab import Lab

pytestmark = pytest.mark.preload("torch")
DATA = """
class Slow(Dataset):
    def __init__(self, length, seconds): self.length, self.seconds = length, seconds
    def __len__(self): return self.length
    def __getitem__(self, index):
        time.sleep(self.seconds)
        return torch.full((2,), float(index))
model = torch.nn.Linear(2, 1)
def learn(*batches):
    model(sum(batches)).sum().backward()
    time.sleep(0.02)
"""


@pytest.mark.parametrize(
    "make",
    [
        "class Make(DataLoader):\n    def __init__(self, data, n):\n"
        "        super().__init__(data, num_workers=n)",
        "def Make(data, n): return DataLoader(data, num_workers=n)",
    ],
)
def test_the_fix_goes_to_the_loader_that_trains_and_not_to_its_twin_that_was_peeked_at(project, make):
    project.write(f"""{DATA}{make}
next(iter(Make(Slow(5000, 0.02), n=0)))
loader = Make(Slow(5000, 0.02), n=0)
for x in loader: learn(x)
""")
    lab = Lab(project, looks=False)
    assert lab.finding("too-few-workers").location.line == project.line_of("loader = Make")
    fix = write_fix(lab.result, ["train.py"], "python", lab.model.candidate({"num_workers": 2}))
    assert "+ loader = Make(Slow(5000, 0.02), n=2)" in fix.diff and "next(iter(" not in fix.diff


@pytest.mark.parametrize(("seconds", "samples"), [(0.0005, 5000), (0.03, 3)])
def test_a_loader_that_is_cycled_on_the_side_is_tuned_only_if_it_costs_much(project, seconds, samples):
    project.write(f"""{DATA}
def cycled(loader):
    while True: yield from loader
noise = cycled(DataLoader(Slow(3, {seconds})))
for x in DataLoader(Slow(5000, 0)): learn(x, next(noise)); time.sleep(0.04)
""")
    assert Lab(project, looks=False).loader.samples == samples


STEPS = {
    "new iterators for each step": "for z in main:\n    a, b = iter(slow), iter(other)\n"
    "    learn(z, next(a), next(b), next(a), next(b))",
    "a short loader read whole in each step": "for z in main:\n"
    "    with torch.no_grad(): y = sum(short)\n    learn(z, y)",
    "one loader read twice over": "for a, b, c, d in zip(slow, slow, slow, slow): learn(a, b, c, d)",
    "many tasks from one line": "tasks = [iter(DataLoader(Slow(900 + n, 0.004))) for n in range(15)]\n"
    "while True: learn(*map(next, tasks))",
}


@pytest.mark.parametrize("loop", STEPS.values(), ids=STEPS)
def test_all_that_a_step_takes_with_next_counts_as_its_wait(project, loop):
    project.write(f"""{DATA}
main, short = DataLoader(Slow(5000, 0)), DataLoader(Slow(4, 0.015))
slow = DataLoader(Slow(4000, 0.015))
other = DataLoader(Slow(3000, 0.015))
{loop}
""")
    lab = Lab(project, looks=False)
    assert all(loader.trains for loader in lab.result.loaders if loader.batches_seen)
    assert lab.baseline.wait_share == pytest.approx(0.75, abs=0.15)  # 60 ms of sleep, beside 20 ms


KEPT = """
class Kept(DataLoader):
    def __iter__(self): yield from {iterator}
for x in Kept(Slow(5000, 0.01)): learn(x)
"""


def test_the_step_and_the_workers_reach_a_subclass_that_asks_for_its_iterator_itself(project):
    project.write(DATA + KEPT.format(iterator="self._get_iterator()"))
    lab = Lab(project, looks=False)
    assume_the_step(lab.job, lab.model, 0.001)
    assert lab.result.baseline.assumed_step == 0.001 and lab.result.baseline.step_seconds < 0.02
    assert lab.trial(executor="process", num_workers=2).status == "ok"


def test_no_figure_rests_on_a_step_that_was_not_put_in_place(project):
    project.write(
        DATA + KEPT.format(iterator="torch.utils.data.dataloader._SingleProcessDataLoaderIter(self)")
    )
    lab = Lab(project, looks=False)
    assume_the_step(lab.job, lab.model, 0.001)
    assert lab.result.baseline.assumed_step is None and "With a step" not in headline(lab.result)
    assert any("--step had no effect" in note for note in lab.result.notes)


@pytest.mark.parametrize(
    ("batch", "unit", "delivered"),
    [
        ("torch.stack([sample() for _ in range(8)])", "sample", 4000),
        ("sample().repeat(8, 1)", "batch", 32000),
    ],
)
def test_a_batch_that_a_stream_joins_itself_is_not_called_a_sample(project, batch, unit, delivered):
    project.write(f"""
        def sample():
            time.sleep(0.002)
            return torch.ones(1000)
        class Batches(IterableDataset):
            def __iter__(self):
                while True:
                    yield {batch}
        for x in DataLoader(Batches(), batch_size=None): pass
    """)
    traced = Lab(project).baseline.inside.dissection
    assert (traced.unit, traced.delivered) == (unit, delivered)


def test_a_validation_loader_that_keeps_its_iterator_feeds_no_step(project):
    project.write(f"""{DATA}
import itertools
class Forever:
    def __iter__(self): return itertools.cycle(range(4))
class Kept(DataLoader):
    def __len__(self): return 4
    def __iter__(self):
        self.kept = getattr(self, "kept", None) or itertools.chain(self._get_iterator())
        return itertools.islice(self.kept, 4)
train, validation = Kept(Slow(4, 0), sampler=Forever()), Kept(Slow(5, 0.02), sampler=Forever())
for epoch in range(500):
    for x in train: learn(x)
    with torch.no_grad():
        for x in validation: model(x)
""")
    lab = Lab(project, looks=False, window=0.6)
    assert [loader.trains for loader in lab.result.loaders] == [True, False]
    run = lab.result.whole_run
    assert lab.baseline.epoch.elsewhere == 0 and run.evaluation_data > 3 * run.evaluation_step


@pytest.mark.parametrize(("changed", "is_safe"), [("seconds", False), ("unused", True)])
def test_a_loader_that_keeps_its_iterator_gets_no_workers_that_would_miss_a_change(project, changed, is_safe):
    project.write(f"""{DATA}
import itertools
class Forever:
    def __iter__(self): return itertools.cycle(range(40))
class Kept(DataLoader):
    kept = None
    def __len__(self): return 40
    def __iter__(self):
        if self.kept is None: self.kept = self._get_iterator()
        yield from itertools.islice(self.kept, 40)
loader = Kept(Slow(40, 0.001), sampler=Forever())
for epoch in range(50):
    if epoch == 40: loader.dataset.{changed} = 0
    for x in loader: learn(x)
""")
    hazard = Lab(project, looks=False).hazard(num_workers=2)
    assert hazard is None if is_safe else "Workers would never see that" in hazard
