import pytest
from hypothesis import given
from hypothesis import strategies as st

from loaderdoctor.measure import timing
from loaderdoctor.measure.diagnosis import slowest
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.measure.timeline import Call, Loop, Pass
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.rows import CALL_BATCH, CALL_ITER, CALL_SEND, CALL_SHUTDOWN, CallRow, CudaRow
from loaderdoctor.record.result import Horizon
from tests.unit.simulation import INLINE, MAIN, Script, nanoseconds, of_rank, rows


def loop_of(script):
    return read_loops(Recording(script.events(script.settings)))[0]


def pass_of(waits, steps, workers=0):
    calls, clock = [Call(CALL_ITER, 0, 0, 0)], 0
    for wait, step in zip(waits, steps, strict=True):
        calls.append(Call(CALL_BATCH, clock, clock + wait, clock))
        clock += wait + step
    return Pass(None, {**INLINE, "num_workers": workers}, calls=calls)


times = st.floats(0.001, 0.1)


@given(cpu=times, blocked=times, step=times, workers=st.integers(0, 6), batches=st.integers(1, 40))
def test_the_parts_add_up_to_the_wall_time(cpu, blocked, step, workers, batches):
    trip = loop_of(Script(cpu, blocked, step, batches=batches, own={"num_workers": workers})).passes[0]
    parts = timing.observed(trip)
    assert parts.total == pytest.approx(trip.calls[-1].left - trip.calls[0].entered)
    assert parts.step == pytest.approx(step * batches)


def test_a_starved_loop_is_not_called_healthy_for_its_bursts_or_its_prefetched_head():
    waits = [0] * 9 + [0.045, 0, 0.004, 0.001] * 5 + [0.045]
    pace = timing.steady(pass_of(waits, [0.001] * len(waits), workers=4))
    assert pace.wait == pytest.approx(0.0125)


@given(blocked=times, step=times, workers=st.integers(0, 6))
def test_a_short_trial_projects_to_the_whole_epoch(blocked, step, workers):
    loop = loop_of(Script(0, blocked, step, batches=400, own={"num_workers": workers}))
    short = timing.cut_at(loop, loop.passes[0].batches[50].host_entered)
    projected = timing.mean_epoch(short, Horizon(batches=400, epochs=1))
    assert projected.total == pytest.approx(timing.observed(loop.passes[0]).total, rel=0.03)


def test_a_first_step_that_compiles_is_left_out():
    loop = Loop("loop", "L", MAIN, None, [pass_of([0.01] * 20, [60] + [0.01] * 19)])
    assert timing.mean_epoch(loop, Horizon(batches=100, epochs=1)).wait_share == pytest.approx(0.5)


@pytest.mark.parametrize(("persistent", "startup"), [(False, 2.0), (True, 0.5)])
def test_persistent_workers_start_once(persistent, startup):
    loop = loop_of(
        Script(0.001, own={"num_workers": 2, "start_method": "spawn", "persistent_workers": persistent})
    )
    assert timing.mean_epoch(loop, Horizon(batches=200, epochs=4)).startup == pytest.approx(startup)


def test_a_fetch_is_split_into_cpu_queue_and_blocked():
    read, _ = timing.fetch_splits(loop_of(Script(cpu=0.02, blocked=0.01, own={"num_workers": 4})))
    assert (read.cpu, read.queued, read.blocked) == pytest.approx((0.02, 0.01, 0.01))


@given(at=st.integers(1, 70), seconds=st.floats(0.3, 600), workers=st.integers(0, 4))
def test_one_long_step_and_the_free_batches_after_it_are_left_out(at, seconds, workers):
    waits, steps = [0.03] * 100, [0.01] * 100
    steps[at], waits[at + 1 : at + 1 + 2 * workers] = seconds, [0] * (2 * workers)
    loop = Loop("loop", "L", MAIN, None, [pass_of(waits, steps, workers)])
    assert timing.mean_epoch(loop, Horizon(batches=1000, epochs=1)).wait_share == pytest.approx(0.75)


@pytest.mark.parametrize("every", [10, 30, 45])
def test_long_steps_that_come_back_count(every):
    steps = [1.0 if number % every == 0 < number else 0.01 for number in range(100)]
    loop = Loop("loop", "L", MAIN, None, [pass_of([0.03] * 100, steps)])
    assert timing.mean_epoch(loop, Horizon(batches=1000, epochs=1)).wait_share < 0.55


def cuda_recording(stamped):
    """The host waits 9 ms a batch, while the stream still works on the last step and idles for 1 ms."""
    script = Script(blocked=0.009, step=0.001, batches=20)
    stamps = [
        CudaRow(1, call, nanoseconds(call * 0.01), nanoseconds(call * 0.01 + 0.001)) for call in stamped
    ]
    return Recording(script.events(script.settings) + ([rows(stamps, pid=MAIN)] if stamps else []))


def test_on_cuda_the_wait_is_the_time_that_the_stream_stood_idle():
    loop = read_loops(cuda_recording(range(2, 22)))[0]
    assert loop.clock == "cuda"
    assert timing.steady(loop.passes[0]).wait_share == pytest.approx(0.1)


def test_cuda_events_with_gaps_fall_back_to_the_host_clock():
    loop = read_loops(cuda_recording([2, 3, 4, 20, 21]))[0]
    assert loop.clock == "host"
    assert timing.steady(loop.passes[0]).wait_share == pytest.approx(0.9)


@pytest.mark.parametrize(("stamped", "clock"), [(range(2, 12), "cuda"), ((), "host")])
def test_ranks_share_one_clock_and_a_series_ends_at_its_last_stamp(stamped, clock):
    stuck = [of_rank(1, event) for event in cuda_recording(stamped).events]
    ranks = read_loops(Recording(cuda_recording(range(2, 22)).events + stuck))
    assert [loop.clock for loop in ranks] == [clock, clock]
    shares = [timing.steady(loop.passes[0]).wait_share for loop in ranks]
    assert shares == pytest.approx([0.1 if clock == "cuda" else 0.9] * 2)


def test_a_pass_that_the_look_leaves_only_the_start_of_is_not_projected():
    first, second = pass_of([0.01] * 30, [0.01] * 30), pass_of([1] + [0.01] * 29, [0.01] * 30)
    second.calls = [call._replace(host_entered=call.host_entered + 10) for call in second.calls]
    first.is_over = second.is_over = True
    scored = timing.without(Loop("loop", "L", MAIN, None, [first, second]), 10.5, 20)
    assert timing.mean_epoch(scored, Horizon(batches=30, epochs=5)).wait_share == pytest.approx(0.5, abs=0.01)


def test_the_time_of_the_look_is_left_out_of_the_score():
    trip = pass_of([0.01] * 30 + [0.5] * 10 + [0.01] * 60, [0.01] * 100)
    trip.is_over = True
    loop = Loop("loop", "L", MAIN, None, [trip])
    scored = timing.without(loop, trip.batches[29].host_entered, trip.batches[39].host_entered)
    assert timing.mean_epoch(scored, Horizon(batches=100, epochs=1)).wait == pytest.approx(1.0)


@given(task=times, step=times, size=st.integers(1, 8), stop=st.integers(0, 7))
def test_a_pools_pace_is_taken_over_whole_waves_wherever_the_trial_stops(task, step, size, stop):
    calls, clock = [Call(CALL_ITER, -3, 0, -3)], 0
    for wave in range(6):
        calls.append(Call(CALL_SEND, clock, clock, clock, size))
        for number in range(size if wave < 5 else min(stop, size - 1)):
            calls.append(Call(CALL_BATCH, clock, clock := clock + task * (number == 0), clock))
        clock += step
    pace, once = timing.pool_pace(Pass(None, calls=calls))
    assert (pace.wait, pace.step, once) == pytest.approx((task / size, step / size, 3))


def test_a_pass_whose_workers_never_started_is_left_out():
    begun = events.PassBegan(pid=MAIN, id=1, loop="loop", loader="L", kind="loader", site=None, length=9)
    ended = rows([CallRow(1, CALL_SHUTDOWN, 0, 1, 0)], pid=MAIN)
    assert read_loops(Recording([begun, ended]))[0].passes == []


@pytest.mark.parametrize(("other_step", "sets_the_pace"), [(0.08, True), (0.11, True), (0.4, False)])
def test_the_rank_that_waits_sets_the_pace_unless_it_is_far_quicker(other_step, sets_the_pace):
    waiting, other = loop_of(Script(0, 0.04, 0.04)), loop_of(Script(0, 0.0001, other_step))
    assert (slowest([other, waiting], Horizon(batches=100, epochs=1)) is waiting) == sets_the_pace


@pytest.mark.parametrize(("workers", "left"), [(0, 0.1 + 0.9 * 0.25), (1, 1)])
def test_a_datasets_own_cache_shortens_later_epochs_only_without_workers(workers, left):
    whole = loop_of(Script(0, 0.04, 0.001, batches=400, own={"num_workers": workers}))
    loop = timing.cut_at(whole, whole.passes[0].batches[50].host_entered)
    plain, cached = (
        timing.mean_epoch(loop, Horizon(batches=400, epochs=10, cached_read_seconds=seconds))
        for seconds in (None, 0.01)
    )
    assert (cached.wait / plain.wait, cached.step) == pytest.approx((left, plain.step), rel=0.01)
