import gc
import weakref

import pytest

from loaderdoctor.probe.watch import cuda_clock
from loaderdoctor.probe.watch.cuda_clock import CudaClock


@pytest.fixture(autouse=True)
def fake_time(monkeypatch):
    monkeypatch.setattr(cuda_clock, "time", FakeCuda)


class FakeCuda:
    """A stream that runs behind the host. Times are milliseconds."""

    latest = None

    @classmethod
    def monotonic(cls):
        return cls.latest.host / 1e3

    @classmethod
    def sleep(cls, seconds):
        cls.latest.host += seconds * 1e3

    def __init__(self, initialised=True, used_device=0):
        FakeCuda.latest = self
        self.initialised, self.used_device = initialised, used_device
        self.host = self.busy_until = 0.0
        self.capturing = False
        self.events_made = 0
        self.recorded_on = set()

    def launch(self, duration):
        self.busy_until = max(self.busy_until, self.host) + duration

    def Event(self, enable_timing):
        self.events_made += 1
        return FakeEvent(self)

    def is_initialized(self):
        return self.initialised

    def is_current_stream_capturing(self):
        return self.capturing

    def current_device(self):
        return 0

    def device_count(self):
        return 2

    def memory_allocated(self, device):
        return int(device == self.used_device)

    def current_stream(self, device):
        return device


class FakeEvent:
    def __init__(self, cuda):
        self.cuda = cuda

    def record(self, stream):
        self.cuda.recorded_on.add(stream)
        self.at = max(self.cuda.host, self.cuda.busy_until)

    def query(self):
        return self.at <= self.cuda.host

    def elapsed_time(self, other):
        assert self.query() and other.query()
        return other.at - self.at


def train(cuda, load, step, batches=50):
    rows = []
    clock = CudaClock(cuda, rows.append)
    for number in range(batches):
        entered = clock.mark()
        cuda.host += load
        clock.finish_call(1, number, entered)
        cuda.launch(step)
    assert cuda.host == batches * load  # it never waited
    clock.drain()
    return [(left - entered) / 1e6 for _, _, entered, left in rows]


def test_loading_hidden_behind_the_step_is_no_idle_time():
    assert train(FakeCuda(), load=8, step=10) == [8] + [0] * 49


def test_idle_time_is_what_loading_takes_beyond_the_step():
    cuda = FakeCuda()
    assert train(cuda, load=25, step=10) == [25] + [15] * 49
    assert cuda.events_made < 10


def test_it_never_starts_cuda():
    cuda = FakeCuda(initialised=False)
    assert train(cuda, load=1, step=1) == []
    assert cuda.events_made == 0


def test_it_records_on_the_device_that_the_script_uses():
    cuda = FakeCuda(used_device=1)
    train(cuda, load=1, step=1)
    assert cuda.recorded_on == {1}


def test_it_records_nothing_during_graph_capture():
    cuda = FakeCuda()
    cuda.capturing = True
    assert train(cuda, load=1, step=1) == []


def test_no_process_can_free_its_events():
    clock = CudaClock(FakeCuda(), lambda row: None)
    event = weakref.ref(clock.mark())
    del clock
    gc.collect()
    assert event() is not None


def test_it_does_not_wait_for_a_stream_that_is_stuck():
    cuda = FakeCuda()
    assert train(cuda, load=1, step=1e9) == [1]
    assert cuda.host < 1000
