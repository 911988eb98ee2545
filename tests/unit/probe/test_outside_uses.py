"""The source search, on scripts that stop at their first batch."""

import sys
import types

import pytest

from loaderdoctor.probe.inspect import keeping, outside_uses, scopes

SCRIPT = """\
import random, types
SCALE, OPTIONS, args = 1, {{"crop": 8, "lr": 0.1}}, types.SimpleNamespace(noise=0, lr=0.1)
class Crop:
    size = 4
    def __call__(self, x): return x * self.size
class Data:
    def __init__(self): self.length, self.items, self.name, self.seen, self.steps = 8, [1], "", 0, [Crop()]
    def grow(self): self.length *= 2
    def rename(self): self.name = "other"
    def __getitem__(self, i):
        self.seen += 1
        return self.steps[0](self.length * self.items[0] * SCALE * OPTIONS["crop"]) + args.noise
class Meter:
    length = 0
def widen(dataset): dataset.length += 1
def rescale():
    global SCALE
    SCALE = 2
def prefetch(batches):
    for batch in batches:
        yield batch
def train(data, meter, kept):
    for x, y in prefetch(take(data)):
        {in_pass}
{top}
data = Data()
data.length = 16
for epoch in range(9):
    train(data, Meter(), [])
    {between}
{later}
"""


class Searched(Exception):
    pass


@pytest.fixture
def search(tmp_path, monkeypatch):
    def run(in_pass="pass", between="pass", top="", later=""):
        file, module = tmp_path / "curriculum.py", types.ModuleType("curriculum")
        file.write_text(SCRIPT.format(in_pass=in_pass, between=between, top=top, later=later))
        module.__file__ = str(file)
        monkeypatch.setitem(sys.modules, "curriculum", module)

        def take(data):
            places = [one for one in scopes.loops_in_progress() if one.scope.file == str(file)]
            raise Searched(outside_uses.find({"Data": data}, None, places), keeping.keeping_line(places))
            yield

        module.take = take
        with pytest.raises(Searched) as ending:
            exec(compile(file.read_text(), str(file), "exec"), vars(module))
        return ending.value.args

    return run


def writes(uses):
    return {(use["use"], use["site"]["source"]) for use in uses if use["use"] != "reads"}


@pytest.mark.parametrize(
    "line",
    [
        "data.length *= 2",
        "data.grow()",
        "widen(dataset=data)",
        "rescale()",
        "data.steps[0].size = 9",
        "Crop.size = 9",
        "data.items.append(2)",
        "random.shuffle(data.items)",
        "OPTIONS['crop'] = 4",
        "args.noise = 1",
        "setattr(data, 'length', 3)",
        "alias = data; alias.length = 1",
    ],
)
@pytest.mark.parametrize(("place", "use"), [("in_pass", "in a pass"), ("between", "between passes")])
def test_a_write_to_what_fetching_reads_is_found_with_its_line(search, line, place, use):
    assert writes(search(**{place: line})[0]) == {(f"writes {use}", line)}


@pytest.mark.parametrize(
    "line",
    [
        "data.rename()",
        "meter.length += 1",
        "OPTIONS['lr'] /= 2",
        "args.lr /= 2",
        "SCALE = 3",
        "kept.append(x)",
    ],
)
def test_a_look_alike_is_no_write(search, line):
    assert not writes(search(in_pass=line)[0])


def test_a_write_between_two_phases_of_training(search):
    assert writes(search(later="data.grow()\ntrain(data, None, [])")[0]) == {
        ("writes between passes", "data.grow()")
    }


def test_a_frameworks_hook_is_searched_too(search):
    line = "trainer.train_dataloader.dataset.length += 1"
    uses, _ = search(top=f"class Hook:\n    def on_train_batch_end(self, trainer):\n        {line}")
    assert writes(uses) == {("writes in a pass", line)}


def test_a_hook_that_holds_a_part_of_the_dataset_under_another_name(search):
    line = "setattr(self.target, self.field, 1)"
    top = f"class Hook:\n    def on_step_end(self):\n        {line}\nhook = Hook()"
    uses, _ = search(top=f"{top}\nhook.target, hook.field = args, 'noise'")
    assert writes(uses) == {("writes in a pass", line)}


HOOKS = """
import functools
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
ramp = Ramp(args, "NAME")
hooks, by_name, by_event = [Ramp(Meter(), "length"), ramp], dict(a=ramp), dict(step=[ramp])
runner = types.SimpleNamespace(stored=put)
closures, methods, partials = [ramp_of(args)], [ramp.after_step], [functools.partial(put, args)]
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
        "runner.stored(args)",
        "for hook in closures: hook()",
        "for hook in methods: hook()",
        "for hook in partials: hook()",
    ],
)
@pytest.mark.parametrize(("name", "is_read"), [("noise", True), ("lr", False)])
def test_the_users_own_hooks_are_followed(search, line, name, is_read):
    found = writes(search(in_pass=line, top=HOOKS.replace("NAME", name))[0])
    assert found == ({("writes in a pass", line)} if is_read else set())


def test_a_read_of_the_datasets_state(search):
    assert ("reads", "seen") in [(use["use"], use["name"]) for use in search(between="print(data.seen)")[0]]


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
def test_the_line_that_keeps_batches(search, line, keeps):
    assert (search(in_pass=line)[1] or {}).get("source") == (line if keeps else None)
