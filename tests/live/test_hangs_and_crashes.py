import pytest

from loaderdoctor.probe.protocol import DIAGNOSE, Plan
from loaderdoctor.run import stacks

STUCK = """
    import threading
    lock = threading.Lock()
    class Data(Dataset):
        def __len__(self): return 100
        def __getitem__(self, index):
            {line}
            return index
    with lock:
        for batch in DataLoader(Data(), num_workers=1): pass
"""


@pytest.mark.parametrize("line", ["lock.acquire()", "while lock.locked(): pass"])
def test_a_stuck_worker_is_traced_to_its_line(project, line):
    project.write(STUCK.format(line=line))
    finding = project.measure("profile", "--hang-timeout", "2", "train.py", status=3)["findings"][0]
    assert (finding["id"], finding["location"]["line"]) == ("worker-hang", project.line_of(line))
    assert {name.split()[0] for name in finding["evidence"]["stacks"]} == {"main", "worker"}


def test_stacks_come_without_tracing_too(project, monkeypatch):
    monkeypatch.setattr(stacks, "spy", lambda pid: None)
    project.write(STUCK.format(line="lock.acquire()"))
    recording = project.runner(hang_timeout=2).run(Plan(DIAGNOSE, {}), 120, lambda phase: None)
    (worker,) = (frames for name, frames in recording.stacks.items() if name.startswith("worker"))
    assert worker[0].source == "lock.acquire()"


def test_a_slow_set_up_a_long_step_and_a_fetch_that_advances_are_no_hang(project):
    project.write("""
        class Data(IterableDataset):
            def __iter__(self):
                for _ in range(40):  # fills a shuffle buffer
                    open(__file__).read()
                    time.sleep(0.1)
                yield from range(5)
        time.sleep(3)
        for batch in DataLoader(Data(), num_workers=1):
            time.sleep(3 * (batch.item() == 0))
    """)
    assert project.measure("profile", "--hang-timeout", "2", "train.py")["failure"] is None


@pytest.mark.parametrize(
    ("line", "signal", "cause"),
    [("os.kill(os.getpid(), 9)", "SIGKILL", "memory"), ("{}['label']", None, "KeyError: 'label'")],
)
def test_a_dead_worker_gets_its_signal_and_likely_cause(project, line, signal, cause):
    project.write(STUCK.replace("{line}", line))
    finding = project.measure("profile", "train.py", status=3)["findings"][0]
    assert (finding["id"], finding["evidence"]["signal"]) == ("worker-crash", signal)
    assert cause in finding["detail"]


def test_a_lambda_under_spawn_is_named(project):
    project.write("""
        if __name__ == "__main__":
            list(DataLoader(range(9), num_workers=1, collate_fn=lambda b: b, multiprocessing_context="spawn"))
    """)
    finding = project.measure("profile", "train.py", status=3)["findings"][0]
    assert (finding["id"], finding["severity"]) == ("unpicklable", "error")
    assert "collate_fn" in finding["summary"]
