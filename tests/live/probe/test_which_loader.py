"""Scripts with several loaders or iterators: which one is tuned, and where its fix goes."""

import pytest

from loaderdoctor.fix.patch import write_fix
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
