"""Which fields a loop reads, and the cure that stops making the others."""

import pytest

from loaderdoctor.record.base import Location
from loaderdoctor.source.batch_reads import keys_read, other_loops
from loaderdoctor.source.project import Project
from tests.live.cures.bench import Bench, data_of
from tests.live.cures.fixtures import dataset

STEP = "def step(model, rows):\n    return model(rows['x'])\n"
LOOPS = [
    ("for batch in DataLoader(rows):\n    f(batch['x'])", {"x"}),
    ("for batch in loader:\n    f(batch['x'], batch.get('y'))", {"x", "y"}),
    ("for n, batch in enumerate(tqdm(loader)):\n    f(batch['x'])", {"x"}),
    ("for batch in loader:\n    batch = {k: v.to(gpu) for k, v in batch.items()}\n    f(batch['x'])", {"x"}),
    ("for batch in loader:\n    step(model, batch)", {"x"}),
    ("for batch in loader:\n    last = batch\nprint(last['y'])", {"y"}),
    ("for x, y, depth in loader:\n    f(x, y)", {0, 1}),
    ("for batch in loader:\n    x, depth = batch\n    f(x)", {0}),
    ("for batch in loader:\n    def log():\n        f(batch['y'])\n    f(batch['x'])", {"x", "y"}),
    ("for batch in loader:\n    model(**batch)", None),
    ("for batch in loader:\n    model(batch)", None),
    ("for batch in loader:\n    model.step(model, batch)", None),
    ("for batch in loader:\n    f(batch[name])", None),
    ("for batch in loader:\n    f(batch['x'], 'y' in batch)", None),
    ("for batch in loader:\n    self.batch = batch", None),
    ("for batch in loader:\n    f({k: v.sum() for k, v in batch.items()}['x'])", None),
    ("for batch in loader:\n    f(batch['x'], locals())", None),
    ("for batch, other in zip(loader, others):\n    f(batch['x'])", None),
    ("for x, *rest in loader:\n    f(x)", None),
    ("batch = next(iter(loader))", None),
]


@pytest.mark.parametrize(("loop", "expected"), LOOPS)
def test_the_keys_that_a_loop_reads(loop, expected, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(f"{loop}\n{STEP}")
    assert keys_read(Project([str(script)], []), Location(file=str(script), line=1)) == expected


@pytest.mark.parametrize(
    ("rest", "lines"),
    [
        ("print(len(loader), loader.dataset)", []),
        ("for batch in tqdm(loader): pass", [1]),
        ("def export(rows):\n    for batch in rows: pass\nexport(loader)", [2]),
        ("bar = tqdm(loader)\nfor batch in bar: pass", [2]),
        ("trainer.test(model, loader)", None),
        ("batch = next(iter(loader))", None),
    ],
)
def test_the_loops_that_a_short_run_may_not_reach(rest, lines, tmp_path):
    (script := tmp_path / "train.py").write_text(rest)
    loops = other_loops(Project([str(script)], []), {"loader"})
    assert (loops and [one.line for one in loops]) == lines


DEPTH = "np.sort(np.cos(np.arange(99) * index))"
FORMS = {
    "an entry": f'return {{"x": index + torch.rand(2), "depth": {DEPTH}}}',
    "a chain": f'raw = {DEPTH}\ndepth = raw * 2\nreturn {{\n    "depth": depth,\n    "x": torch.rand(2),\n}}',
    "a store": f'sample = {{"x": torch.rand(2)}}\nsample["depth"] = {DEPTH}\nreturn sample',
    "a loop": f'sample = {{}}\nfor name in ("x", "depth"):\n    sample[name] = {DEPTH}\nreturn sample',
}


@pytest.mark.parametrize("form", FORMS)
def test_the_unread_field_goes_and_the_other_keeps_its_bytes(form):
    bench = Bench(dataset(FORMS[form]), unread=("depth",))
    cured = bench.cured_with("drop-fields")
    assert data_of(cured) == [[one for one in row if "depth" not in one[0]] for row in data_of(bench.text)]
    assert form == "a loop" or "np.cos" not in cured


@pytest.mark.parametrize(
    ("fetch", "after", "reason"),
    [
        (f'return {{"depth": {DEPTH} + random.random(), "x": torch.rand(2)}}', "", "random"),
        (FORMS["an entry"], 'def show():\n    print(rows[0]["depth"])', "may read `depth`"),
        (f'sample = {{"depth": {DEPTH}}}\nsample["x"] = sample["depth"].sum()\nreturn sample', "", ""),
    ],
)
def test_a_field_that_matters_in_another_way_stays(fetch, after, reason):
    bench = Bench(dataset(fetch, after=after), unread=("depth",))
    assert not bench.safe("drop-fields")
    assert reason in bench.reasons("drop-fields")
