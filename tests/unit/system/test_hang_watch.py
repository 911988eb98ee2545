from types import SimpleNamespace

import pytest

from loaderdoctor.system import hangs

TIMEOUT = 6  # so one look a second


class StillScript(hangs.HangWatch):
    is_sure = False

    def _has_moved(self, now):
        return False


@pytest.mark.parametrize(
    ("seen_at_a_wait", "hung_after"),
    [(range(1, 99), TIMEOUT), (range(9, 99), 10), ([9], 5 * TIMEOUT), ([], 5 * TIMEOUT)],
)
def test_one_glimpse_of_a_wait_does_not_make_a_long_sleep_a_hang(monkeypatch, seen_at_a_wait, hung_after):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(hangs, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(hangs.positions, "read", lambda folder: {})
    watch = StillScript("folder", None, hangs.Cast(), TIMEOUT)
    while not watch.is_hung(0) and clock.now < 99:
        clock.now += 1
        watch.is_sure = clock.now in seen_at_a_wait
    assert clock.now == hung_after
