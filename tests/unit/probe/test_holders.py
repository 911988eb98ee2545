"""Which of a script's objects is counted, which line fills it, and whether the source limits it."""

import gc
import runpy
import textwrap
import weakref

import numpy as np
import pytest

from loaderdoctor.probe.inspect import holders
from loaderdoctor.probe.inspect.filling import filling_line

SCRIPT = """
import collections
import numpy as np

class Buffer:
    def __init__(self):
        self.items = []

    def push(self, item):
{push}

def epoch():
    own = []
    for step in range(10):
        x = np.ones(1000)
        {line}
        if step == 9:
            look()

kept, table, buffer = [], collections.defaultdict(list), Buffer()
for _ in range(1):
    epoch()
"""


def looked_at(tmp_path, path, line, push="pass"):
    script = tmp_path / "train.py"
    script.write_text(SCRIPT.format(line=line, push=textwrap.indent(push, " " * 8)))
    found = []

    def look():
        held = next(one for one in holders.census() if one.path == path and one.names[0].file == str(script))
        found.append((held, *filling_line(held)))

    runpy.run_path(str(script), {"look": look})
    return found[0]


@pytest.mark.parametrize(
    ("path", "line", "bound"),
    [
        ("kept", "kept.append(x)", "none"),
        ("own", "own += [x]", "pass"),
        ("table['a']", "table['a'].append(x)", "none"),
        ("kept", "kept.append(x); del kept[:-500]", "limited"),
    ],
)
def test_a_container_is_weighed_and_its_line_found(tmp_path, path, line, bound):
    held, site, found = looked_at(tmp_path, path, line)
    assert (held.entries, held.size, site["source"], found) == (10, 80_000, line, bound)


@pytest.mark.parametrize(
    ("push", "bound"),
    [
        ("self.items.append(item)", "none"),
        ("if len(self.items) < 500:\n    self.items.append(item)", "limited"),
        ("self.items.append(item)\nif len(self.items) > 500:\n    self.items.pop(0)", "limited"),
        ("self.items.append(item)\nif len(self.items) > 500:\n    self.items = []", "limited"),
    ],
)
def test_a_buffers_own_limit_is_read(tmp_path, push, bound):
    _, site, found = looked_at(tmp_path, "buffer.items", "buffer.push(x)", push)
    assert (site["source"], found) == ("self.items.append(item)", bound)


def test_a_view_weighs_what_it_keeps_alive(tmp_path):
    held, _, _ = looked_at(tmp_path, "kept", "kept.append(x[:10])")
    assert (held.size, held.viewed) == (80_000, 79_200)


def test_counting_runs_no_code_of_the_scripts_and_keeps_nothing():
    class Touchy(list):
        def __getattribute__(self, name):
            raise AssertionError(name)

        def __len__(self):
            raise AssertionError("len")

        __iter__ = __reversed__ = __len__

    touchy = Touchy(np.ones(10) for _ in range(8))
    alive = weakref.ref(touchy)
    gc.disable()
    try:
        entries = [one.entries for one in holders.census() if one.path == "touchy"]
        del touchy
        assert (entries, alive() is None) == ([8], True)
    finally:
        gc.enable()


def test_two_objects_with_one_name_are_counted_apart(tmp_path):
    script, found = tmp_path / "train.py", []
    script.write_text("names = [0] * 80\ndef train():\n    names = [1, 2]\n    look()\ntrain()\nlook()")

    def look():
        census = holders.by_identity(holders.census())
        found.append({one.entries: key for key, one in census.items() if one.path == "names"})

    runpy.run_path(str(script), {"look": look})
    inside, outside = found
    assert inside[2] != inside[80] == outside[80]
