"""The analysis of late changes, on scripts that stop at their first batch."""

import textwrap

import pytest

from loaderdoctor.probe import effects
from loaderdoctor.probe.effects import expressions
from loaderdoctor.probe.script import keeping, scopes
from tests.live.effects.running import at_the_first_batch

IN_A_PASS, BETWEEN = "writes in a pass", "writes between passes"
SCRIPT = """\
import argparse, collections, contextlib, copy, dataclasses, functools, json, logging, os, random, types
import numpy as np, pandas as pd, torch
from omegaconf import OmegaConf
from pathlib import Path
from torch.utils.data import DataLoader, Dataset, Subset
SCALE, OPTIONS, args = 1, dict(crop=8, lr=0.1), argparse.Namespace(noise=0, lr=0.1)
cfg = OmegaConf.create(dict(aug=dict(p=1.0, q="${plan.q}"), plan=dict(q=1, r=1), optim=dict(lr=0.1)))
table = pd.DataFrame(dict(x=np.arange(50.0), label=0, note=0.0))
everything = np.zeros((100, 2))
pixels, spare, first_rows = everything[:50], everything[50:], everything[:5]
records = [dict(label=n) for n in range(50)]
hard, log, flags = [records[40]], logging.getLogger(), vars(args)
class CFG: size, epochs = 4, 9
@dataclasses.dataclass
class Plan:
    level: int = 0
    name: str = ""
class Crop:
    size = 4
    def __call__(self, x): return x * self.size * CFG.size
class Data(Dataset):
    def __init__(self):
        self.length, self.items, self.name, self.seen, self.steps = 8, [1], "", 0, [Crop()]
        self.aug, self.df, self.pixels, self.records, self.plan = cfg.aug, table, pixels, records, Plan()
    def __len__(self): return 8
    def grow(self): self.length *= 2
    def rename(self): self.name = "other"
    @property
    def level(self): return self.plan.level
    @level.setter
    def level(self, value): self.plan.level = value
    def __getitem__(self, i):
        self.seen += 1
        if i == 10**6: log.warning("rare %s", self.level)
        row = self.df.iloc[i]
        x = self.steps[0](self.length * self.items[0] * SCALE * OPTIONS["crop"]) + args.noise
        x += self.aug.p + self.aug.q + float(os.environ.get("NOISE", 0))
        return x + row["x"] + self.pixels[i], row.label, self.records[i]["label"]
class Meter:
    length = 0
def widen(dataset): dataset.length += 1
def rescale():
    global SCALE
    SCALE = 2
def prefetch(batches):
    for batch in batches:
        yield batch
def train(loader, meter, kept):
    for x, y, z in prefetch(loader):
        IN_PASS
TOP
data = Data()
data.length = 16
loader = DataLoader(Subset(data, range(8)))
for epoch in range(9):
    train(loader, Meter(), [])
    BETWEEN
LATER
"""


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def script(in_pass="pass", between="pass", top="", later=""):
    text = SCRIPT.replace("IN_PASS", in_pass).replace("BETWEEN", between)
    return text.replace("TOP", textwrap.dedent(top)).replace("LATER", later)


def uses(text):
    found = at_the_first_batch(text, effects.analyse)
    assert not found.doubt
    return found.uses


def writes(text):
    return {
        (use["use"], use["site"]["source"]) for use in uses(text) if use["use"] not in ("reads", "shares")
    }


WRITES = """
data.length *= 2
data.grow()
widen(dataset=data)
rescale()
loader.dataset.dataset.length = 3
data.steps[0].size = 9
Crop.size = 9
CFG.size = 64
data.level = 2
data.items.append(2)
data.items += [2]
data.steps.insert(0, abs)
random.shuffle(data.items)
OPTIONS['crop'] = 4
OPTIONS.update(crop=4)
OPTIONS.update({'lr': 1, 'crop': 4})
args.noise = 1
flags['noise'] = 1
vars(data).update(length=1)
data.__dict__['length'] = 1
setattr(data, 'length', 3)
[setattr(args, name, 1) for name in ('lr', 'noise')]
alias = data; alias.length = 1
both = [Meter(), data]; both[-1].length = 1
change = data.items.append; change(1)
(lambda one: one.grow())(data)
list(map(widen, [data]))
globals()['SCALE'] = 3
os.environ['NOISE'] = '1'
cfg.aug.p = 0.0
cfg['aug']['p'] = 0.0
cfg.plan.q = 2
OmegaConf.update(cfg, 'aug.p', 0.0)
cfg.merge_with({'aug': {'p': 0}})
table.loc[table.x > 1, 'label'] = 1
table['label'] = 1
table.at[3, 'x'] = 1
table.iloc[:3] = 0
table.fillna(0, inplace=True)
table.update(table * 2)
everything[3] = 1
everything *= 2
first_rows.fill(1)
pixels.reshape(-1)[0] = 1
torch.from_numpy(pixels).mul_(2)
np.clip(pixels, 0, 1, out=pixels)
np.random.shuffle(pixels)
np.copyto(first_rows, 1)
row = pixels[0]; row += 1
hard[0]['label'] = 1
[one.update(label=0) for one in records if one['label'] > 9]
copy.copy(data).items.append(1)
import unheard_of; unheard_of.refine(table)
loader.collate_fn = list
"""
LOOK_ALIKES = """
data.rename()
Meter().length += 1
OPTIONS['lr'] /= 2
OPTIONS.update(lr=1)
args.lr /= 2
flags['lr'] = 1
CFG.epochs = 3
CFG.size = 4
data.plan.name = 'late'
[setattr(args, name, 1) for name in ('lr', 'momentum')]
os.environ['OTHER'] = '1'
cfg.optim.lr = 0.0
cfg.plan.r = 2
OmegaConf.update(cfg, 'optim.lr', 0.0)
OmegaConf.save(cfg, 'config.yaml'); print(OmegaConf.to_yaml(cfg))
later = copy.deepcopy(cfg); later.aug.p = 0
table.loc[table.x > 1, 'note'] = 1
table['loss'] = 1
other = table.copy(); other['label'] = 1
wrong = table[table.x > 1]; wrong['label'] = 1
table.groupby('label').x.mean().to_csv('means.csv'); table.sort_values('x')
spare[3] = 1
mine = pixels.copy(); mine *= 2
weights = np.bincount(table.label); weights += 1
torch.tensor(pixels).mul_(2)
order = list(data.items); order.append(1); random.shuffle(order)
dict(records[0]).update(label=1)
clean = copy.copy(data); clean.length = 1; clean[0]
dataclasses.replace(data.plan, level=3)
log.info('%s %s', vars(args), len(data)); json.dumps(OPTIONS)
data[0]; next(iter(loader))
torch.save(dict(args=args, data=data), f'epoch_{epoch}.pt')
"""


@pytest.mark.parametrize("line", WRITES.strip().splitlines())
def test_a_write_to_what_fetching_reads_is_found_with_its_line(line):
    assert writes(script(between=line)) == {(BETWEEN, line)}


@pytest.mark.parametrize("line", ["data.grow()", "rescale()", "cfg.aug.p = 0.0"])
def test_a_write_in_a_pass_is_told_apart(line):
    assert writes(script(in_pass=line)) == {(IN_A_PASS, line)}


@pytest.mark.parametrize("line", WRITES.strip().splitlines())
def test_our_own_cache_hides_no_write_and_adds_none(line):
    top = "from loaderdoctor.cache import *\nData.__getitem__ = shared_cache(Data.__getitem__)"
    text = script(between=line, top=top)
    text = text.replace("Subset(data, range(8))", "CachedPrefix(Subset(data, range(8)))")
    assert writes(text) == {(BETWEEN, line)}


@pytest.mark.parametrize("line", LOOK_ALIKES.strip().splitlines())
def test_a_look_alike_is_no_write(line):
    assert not writes(script(between=line))


@pytest.mark.parametrize("line", ["meter.length += 1", "SCALE = 3", "kept.append(x)", "x.mul_(2); y += 1"])
def test_a_functions_own_variables_are_not_the_datasets(line):
    assert not writes(script(in_pass=line))


@pytest.mark.parametrize(
    ("then", "counts"),
    [("train(loader, None, [])", True), ("train(DataLoader(data), None, [])", False), ("", False)],
)
def test_a_write_counts_only_if_the_same_loader_fetches_again(then, counts):
    assert writes(script(later=f"data.grow()\n{then}")) == ({(BETWEEN, "data.grow()")} if counts else set())


HOOKS = """
class Ramp:
    def __init__(self, target, name): self.target, self.name = target, name
    def after_step(self): setattr(self.target, self.name, 1)
    __call__ = after_step
def ramp_of(target):
    def ramp(): target.NAME = 1
    return ramp
def put(target): target.NAME = 1
def call(hooks, event):
    for hook in hooks: getattr(hook, event)()
def schedule():
    while True:
        yield
        args.NAME += 1
@contextlib.contextmanager
def raised():
    args.NAME += 1
    yield
ramp, steps = Ramp(args, "NAME"), schedule()
hooks, by_name, by_event = [Ramp(Meter(), "length"), ramp], dict(a=ramp), dict(step=[ramp])
runner, quiet = types.SimpleNamespace(stored=put), torch.no_grad()(put)
closures, methods, partials = [ramp_of(args)], [ramp.after_step], [functools.partial(put, args)]
model = torch.nn.Sequential(torch.nn.Identity())
model[0].register_forward_hook(lambda *_: put(args))
"""


@pytest.mark.parametrize(
    "line",
    [
        "for hook in hooks: hook.after_step()",
        "for number, hook in enumerate(hooks): hook()",
        "for name, hook in by_name.items(): hook.after_step()",
        "for hook in by_event['step']: hook()",
        "[hook.after_step() for hook in hooks]",
        "call(hooks, 'after_step')",
        "call(hooks, f'after_{x}')",
        "runner.stored(args)",
        "quiet(args)",
        "for hook in closures + methods: hook()",
        "for hook in partials: hook()",
        "ramp_of(args)()",
        "next(steps)",
        "with raised(): pass",
        "model(x)",
    ],
)
@pytest.mark.parametrize(("name", "is_read"), [("noise", True), ("lr", False)])
def test_the_users_own_hooks_are_followed(line, name, is_read):
    found = writes(script(in_pass=line, top=HOOKS.replace("NAME", name)))
    assert found == ({(IN_A_PASS, line)} if is_read else set())


SMALL = """
import functools, itertools, numpy as np, torch
from torch.utils.data import DataLoader, Dataset
class Data(Dataset):
    def __init__(self): self.noise, self.name, self.count, self.table = 0, "", 0, None
    def __len__(self): return 8
    def __getitem__(self, i): FETCH
"""


def small(rest, fetch="return torch.zeros(1) + self.noise"):
    return SMALL.replace("FETCH", fetch) + textwrap.dedent(rest)


@pytest.mark.parametrize(
    ("hook", "options", "use"),
    [
        ("on_train_batch_end(self, trainer, *_)", "", IN_A_PASS),
        ("on_train_epoch_end(self, trainer, pl_module)", "", BETWEEN),
        ("on_validation_end(self, trainer, pl_module)", "", BETWEEN),
        ("on_validation_end(self, trainer, pl_module)", "val_check_interval=2", IN_A_PASS),
        ("on_train_end(self, trainer, pl_module)", "", None),
    ],
)
@pytest.mark.parametrize("name", ["noise", "name"])
def test_lightnings_hooks_run_when_their_names_say(hook, options, use, name):
    line = f"trainer.train_dataloader.dataset.{name} += 1"
    text = small(f"""
        import lightning
        class Hook(lightning.Callback):
            def {hook}:
                {line}
        class Model(lightning.LightningModule):
            def __init__(self): super().__init__(); self.net, self.noise = torch.nn.Linear(1, 1), 0
            def configure_optimizers(self): return torch.optim.SGD(self.parameters(), 0.1)
            def training_step(self, batch):
                self.noise += 1
                self.log("noise", self.trainer.train_dataloader.dataset.noise)
                return self.net(batch.mul_(2)).sum()
        quiet = dict(logger=False, enable_checkpointing=False, accelerator="cpu")
        trainer = lightning.Trainer(max_epochs=9, callbacks=[Hook()], **quiet, {options})
        trainer.fit(Model(), DataLoader(Data()))
    """)
    assert writes(text) == ({(use, line)} if use and name == "noise" else set())


@pytest.mark.parametrize(
    ("callback", "found"),
    [("", set()), ("callback.on_step_end = functools.partial(setattr, data, 'noise', 1)", {(IN_A_PASS, "")})],
)
def test_a_trainers_own_loop_is_no_callback_that_changes_its_collator(callback, found):
    text = small(
        f"""
        import transformers
        class Model(torch.nn.Linear):
            def forward(self, x): return dict(loss=super().forward(x).sum())
        data, callback = Data(), transformers.TrainerCallback()
        {callback}
        options = transformers.TrainingArguments("out", use_cpu=True, report_to="none")
        class Collator:
            inner = transformers.DefaultDataCollator()
            def __call__(self, rows): return self.inner.torch_call(rows) if rows else self.inner(rows)
        collator = Collator()
        transformers.Trainer(Model(1, 1), options, collator, data, callbacks=[callback]).train()
        """,
        "return dict(x=torch.zeros(1) + self.noise)",
    )
    assert writes(text) == found


@pytest.mark.parametrize(("inside", "is_a_write"), [("pass", False), ("data.noise += 1", True)])
def test_a_loader_that_its_line_builds_later_is_judged_too(inside, is_a_write):
    text = small(f"""
        def make(data): return DataLoader(data)
        def run(noise):
            data = Data()
            loader = make(data)
            data.noise = noise
            for epoch in range(9):
                for batch in loader: pass
        scores = [run(noise) for noise in (1, 2)]
        data = Data()
        tuning = make(data)
        for epoch in range(9):
            list(tuning)
            {inside}
    """)
    assert writes(text) == ({(BETWEEN, inside)} if is_a_write else set())


@pytest.mark.parametrize(
    ("takes", "use"),
    [("next(batches)", IN_A_PASS), ("[batch for batch in loader]", BETWEEN), ("next(iter(loader))", BETWEEN)],
)
def test_a_pass_is_under_way_for_as_long_as_its_iterator_is_used(takes, use):
    text = small(f"""
        data = Data()
        loader = DataLoader(data)
        batches = itertools.cycle(loader)
        for step in range(99):
            {takes}
            data.noise += 1
    """)
    assert writes(text) == {(use, "data.noise += 1")}


@pytest.mark.parametrize(
    ("made", "takes", "use"),
    [
        ("iter(loader)", "for step in range(2): next(batches)", IN_A_PASS),
        ("forever(loader)", "for batch in itertools.islice(batches, 2): pass", IN_A_PASS),
        ("tqdm.tqdm(loader, disable=True)", "for batch in batches: pass", BETWEEN),
        ("None", "for batch in itertools.islice(loader, 2): pass", BETWEEN),
    ],
)
def test_an_iterator_that_serves_all_epochs_is_one_pass(made, takes, use):
    text = small(f"""
        import tqdm
        def forever(loader):
            while True: yield from loader
        data = Data()
        loader = DataLoader(data)
        batches = {made}
        for epoch in range(9):
            {takes}
            data.noise += 1
    """)
    assert writes(text) == {(use, "data.noise += 1")}


LAZY = "\n        if self.table is None: self.table = np.load('labels.npy')\n        return self.table[i]"


@pytest.mark.parametrize(
    ("fetch", "path", "is_a_write"),
    [
        (LAZY, "'labels'", True),
        (LAZY, "f'scores_{epoch}.npy'", False),
        ("return np.load('labels.npy')[i]", "'labels'", False),
    ],
)
def test_a_file_counts_between_passes_if_the_fetch_keeps_what_it_has_read(fetch, path, is_a_write):
    rest = f"""
        np.save("labels.npy", np.zeros(8))
        loader = DataLoader(Data())
        for epoch in range(9):
            for batch in loader: pass
            np.save({path}, np.ones(8))
    """
    assert writes(small(rest, fetch)) == (
        {(BETWEEN, f"np.save({path}, np.ones(8))")} if is_a_write else set()
    )


@pytest.mark.parametrize(
    ("then", "counts"),
    [("if self.count > 5000: i = 0", True), ("if self.count % 100 == 0: print(self.count)", False)],
)
def test_a_fetch_that_counts_and_acts_on_the_count(then, counts):
    text = small(
        "for batch in DataLoader(Data()): pass",
        f"\n        self.count += 1\n        {then}\n        return i",
    )
    assert writes(text) == ({("counts", "self.count += 1")} if counts else set())


def test_memory_that_the_workers_share_may_change():
    rest = """
        data = Data()
        data.noise = torch.zeros(1).share_memory_()
        for batch in DataLoader(data): data.noise += 1; data.noise[0] = 2
    """
    assert not writes(small(rest))


def test_a_model_that_the_fetch_asks_changes_with_each_step():
    rest = """
        model = torch.nn.Linear(1, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for batch in DataLoader(Data()):
            optimizer.step()
    """
    assert writes(small(rest, "return model(torch.zeros(1))")) == {(IN_A_PASS, "optimizer.step()")}


def test_a_read_of_the_datasets_state():
    assert ("reads", "seen") in [
        (use["use"], use["name"]) for use in uses(script(between="print(data.seen)"))
    ]


def test_a_source_that_cannot_be_followed_to_its_end_is_in_doubt(monkeypatch):
    monkeypatch.setattr(expressions, "MOST_STEPS", 10)
    assert "too large" in at_the_first_batch(script(), effects.analyse).doubt


@pytest.mark.parametrize(
    ("line", "keeps"),
    [
        ("kept.append(y)", True),
        ("kept += [y[0]]", True),
        ("kept.append(y.clone())", False),
        ("n += y * 2", False),
        ("kept.append(y); kept = kept[-64:]", False),
    ],
)
def test_the_line_that_keeps_batches(line, keeps):
    def look(*_):
        return keeping.keeping_line(
            [one for one in scopes.loops_in_progress() if "script_" in one.scope.file]
        )

    assert (at_the_first_batch(script(in_pass=line), look) or {}).get("source") == (line if keeps else None)
