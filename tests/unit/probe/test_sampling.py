import sys
import threading

import pytest

from loaderdoctor.probe.core.sampling import sampled


@pytest.mark.parametrize("has_the_lock", [True, False])
def test_no_frame_of_another_thread_is_read_in_a_free_threaded_python(monkeypatch, has_the_lock):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: has_the_lock, raising=False)
    looked = threading.Event()
    with sampled(0.001, lambda _: looked.set()):
        assert looked.wait(30 if has_the_lock else 0.1) == has_the_lock
