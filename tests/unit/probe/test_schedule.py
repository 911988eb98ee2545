import textwrap

import pytest

from loaderdoctor.probe.script.schedule import ScheduleReader


@pytest.fixture
def read(tmp_path):
    def read(script):
        reader, found, file = ScheduleReader(), [], tmp_path / "train.py"

        def batch():
            found.append(reader.finish("loop", 9) if len(found) == 8 else None if found else reader.begin(1))
            if len(found) == 9:
                raise StopIteration

        file.write_text(textwrap.dedent(script))
        with pytest.raises(StopIteration):
            exec(compile(file.read_text(), str(file), "exec"), {"batch": batch})
        return found[-1]

    return read


@pytest.mark.parametrize(
    ("script", "epochs", "batches"),
    [
        ("for epoch in range(2, 92):\n  for x in [0] * 20:\n    batch()", 90, None),
        ("for step in range(1000):\n  batch()", None, 1000),
        ("for step in range(1000):\n  for micro in range(4):\n    batch()", None, 4000),
        ("class A: n = 7\nfor e in range(A.n + 1):\n  for i in range(50):\n    batch()", 8, 400),
        (
            "from omegaconf import OmegaConf\nc = OmegaConf.create({'train': {'n': 30}})\n"
            "for e in range(1, c.train.n + 1):\n  while True:\n    batch()",
            30,
            None,
        ),
        (
            "class C(dict): __getattr__ = dict.get\nc = C(n=4)\n"
            "for e in range(c.n):\n  while True:\n    batch()",
            4,
            None,
        ),
        ("c = {'n': 3}\nfor e in range(c['n']):\n  while True:\n    batch()", 3, None),
        ("while True:\n  batch()", None, None),
    ],
)
def test_counters_that_move_in_a_pass_count_steps_and_the_others_epochs(read, script, epochs, batches):
    schedule = read(script)
    assert (schedule.epochs, schedule.batches) == (epochs, batches)


def test_no_code_of_the_scripts_is_run_for_it(read):
    schedule = read("""
        class Options:
            asked = 0
            @property
            def epochs(self):
                Options.asked += 1
                assert Options.asked == 1
                return 5
        options = Options()
        for epoch in range(options.epochs):
            while True:
                batch()
    """)
    assert schedule.epochs is None


def test_reading_a_frame_keeps_nothing_alive_and_spoils_no_locals(read):
    schedule = read("""
        import weakref
        def inner(rate=0.1):
            options = locals()
            batch()
            return options
        def main(epochs=3):
            teacher = set()
            alive = weakref.ref(teacher)
            for epoch in range(epochs):
                assert "rate" in inner()
                del teacher
                assert alive() is None
                while True:
                    batch()
        main()
    """)
    assert schedule.epochs == 3


def test_conditions_inside_and_around_the_loop_are_told_apart(read):
    schedule = read("""
        often = 50
        for epoch in range(9):
            if epoch % 3 == 0:
                for x in [0] * 20:
                    batch()
                    if x and (x + 1) % often == 0:
                        pass
    """)
    assert ([one["every"] for one in schedule.recurring], schedule.runs_every) == ([50], 3)
