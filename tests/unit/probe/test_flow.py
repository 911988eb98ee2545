"""The tracer, on scripts whose tensors and modules are small stand-ins."""

import sys
import textwrap
import types

import pytest

from loaderdoctor.probe.core.recorder import recorder
from loaderdoctor.probe.watch.flow.tracer import Tracer

LIBRARY = """
class Tensor:
    def __init__(self, requires_grad=False):
        self.requires_grad, self.device = requires_grad, types.SimpleNamespace(type="cpu")
    def __add__(self, other):
        return Tensor(self.requires_grad or getattr(other, "requires_grad", False))
    def item(self):
        return 1.0
    def numel(self):
        return 1
    element_size = numel
class Module:
    def __init__(self, weights=1):
        self._parameters = {number: Tensor(True) for number in range(weights)}
    def parameters(self):
        return iter(self._parameters.values())
    def _call_impl(self, *inputs):
        return Tensor(bool(self._parameters))
    __call__ = _call_impl
"""
HEAD = """\
model, transform, weight = Module(), Module(0), Tensor(True)
def make(*_):
    return Tensor()
def other(*_):
    return Tensor()
"""


@pytest.fixture
def traced(tmp_path, monkeypatch):
    library = {"types": types}
    exec(compile(LIBRARY, "/site-packages/library.py", "exec"), library)
    torch = types.SimpleNamespace(
        Tensor=library["Tensor"], nn=types.SimpleNamespace(Module=library["Module"])
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.delitem(sys.modules, "torch._dynamo", raising=False)
    recorded = []
    monkeypatch.setattr(recorder, "emit", recorded.append)

    def trace(script):
        file, tracer = tmp_path / "train.py", Tracer(lambda: False)
        file.write_text(HEAD + textwrap.dedent(script))
        try:
            exec(compile(file.read_text(), str(file), "exec"), {**library, "step": tracer.begin_step})
        finally:
            tracer.finish()
        lines = file.read_text().splitlines()
        statements = [one for one in recorded[0].statements if one["file"] == str(file)]
        whole = {one["first"]: one["reads_what_changes"] for one in statements if one["callee"] is None}
        found = {lines[line - 1].strip(): is_stale for line, is_stale in whole.items()}
        return found | {one["callee"]: False for one in statements if one["first"] not in whole}

    return trace


def in_a_loop(body, before=""):
    lines = ("step()", *body.split("; "))
    return f"{textwrap.dedent(before)}\nfor _ in range(4):\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("body", "data"),
    [
        ("x = make(); y = other(); model(x)", {"x = make()"}),
        ("x = make(); x = transform(x); x = model(x); x = other(x)", {"x = make()", "x = transform(x)"}),
        ("model(make())", {"make"}),
        ("x = make(); loss = weight + x", {"x = make()"}),
        ("parts = []; parts.append(make()); model(parts)", {"parts = []", "parts.append(make())"}),
        ("batch = {}; batch['x'] = make(); model(batch)", {"batch = {}", "batch['x'] = make()"}),
        ("out = model(weight); score = other(out.item()); print(end=str(make())[:0])", set()),
    ],
)
def test_data_is_what_reaches_the_model(traced, body, data):
    assert set(traced(in_a_loop(body))) == data


@pytest.mark.skipif(sys.version_info < (3, 11), reason="older Pythons know only the line of a call")
def test_a_call_beside_the_model_is_no_input_of_it(traced):
    assert set(traced(in_a_loop("pair = other(), model(make())"))) == {"make"}


@pytest.mark.skipif(sys.version_info < (3, 11), reason="older Pythons know only the line of a call")
def test_statements_that_share_the_models_line_are_no_input_of_it(traced):
    script = "for _ in range(4):\n    step()\n    loss = model(make()); model(loss); other()\n"
    assert set(traced(script)) == {"make"}


def test_what_is_fetched_after_the_forward_pass_feeds_the_next(traced):
    assert set(traced(in_a_loop("loss = model(x); x = make()", "x = Tensor()"))) == {"x = make()"}


def test_an_environment_that_takes_the_models_action_is_the_models(traced):
    script = in_a_loop("action = model(state).item(); state = make(action)", "state = Tensor()")
    assert traced(script) == {}


def test_data_is_followed_through_functions_and_attributes(traced):
    before = """
    class Trainer:
        def set_input(self):
            self.real = make()
        def update(self, extra):
            both = other(self.real, extra)
            return model(both)
    trainer = Trainer()
    """
    found = traced(in_a_loop("trainer.set_input(); noise = make(); trainer.update(noise)", before))
    assert set(found) == {"self.real = make()", "both = other(self.real, extra)", "noise = make()"}


def test_data_is_followed_into_a_closure(traced):
    script = """
    def train():
        for _ in range(4):
            step()
            x = make()
            def forward():
                return model(x)
            forward()
    train()
    """
    assert set(traced(script)) == {"x = make()"}


def test_tracing_keeps_no_steps_objects_alive(traced):
    script = """
    import weakref
    alive = weakref.WeakSet()
    def update():
        x = make()
        alive.add(x)
        return sum(1 for _ in [model(x)])
    for _ in range(4):
        step()
        update()
        assert not alive
    """
    assert "x = make()" in traced(script)


def test_an_inner_loop_is_not_followed_turn_by_turn(traced, monkeypatch):
    entered, enter = [], Tracer._enter
    monkeypatch.setattr(Tracer, "_enter", lambda *arguments: entered.append(enter(*arguments)))
    body = "x = make(sum(number for number in range(20_000))); model(x)"
    assert len(traced(in_a_loop(body))) == 1 and len(entered) < 2000


def test_a_step_that_ends_inside_the_call_that_is_handed_the_data(traced):
    script = """
    def learn(x):
        model(x)
        step()
    for _ in range(4):
        learn(make())
    """
    assert set(traced(script)) == {"make"}


def test_a_comprehensions_variable_carries_nothing_into_the_next_step(traced):
    assert "make" in traced(in_a_loop("model(make([number for number in range(3)]))"))


def test_a_buffer_that_the_loop_adds_to_would_go_stale(traced):
    before = """
    class Agent:
        def remember(self, row):
            self.memory.append(row)
        def sample(self):
            return make(self.memory)
    agent, table = Agent(), [1]
    agent.memory = []
    """
    body = "x = agent.sample(); y = make(table); out = model(x, y); agent.remember(out.item())"
    assert traced(in_a_loop(body, before)) == {"x = agent.sample()": True, "y = make(table)": False}
