import pytest
from hypothesis import given
from hypothesis import strategies as st

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.model.prediction import SeenStart, Workload, predict
from loaderdoctor.record.result import Horizon, Machine
from loaderdoctor.record.settings import combine
from tests.unit.simulation import INLINE, Script, sweep

HORIZON = Horizon(batches=100, epochs=4)


def workers(count, **more):
    return combine(INLINE, {"num_workers": count, **more})


@pytest.mark.parametrize(
    ("cpus", "ranks", "count", "pace"),
    [(2, 1, 0, 0.09), (2, 1, 8, 0.03), (64, 1, 4, 0.02), (64, 1, 32, 0.011), (16, 8, 8, 0.03)],
)
def test_the_pace_is_set_by_the_step_the_workers_or_the_cpus(cpus, ranks, count, pace):
    workload = Workload(0.06, 0.02, step=0.01, step_cpu=0, horizon=HORIZON, ranks=ranks, hand_over=0.001)
    assert predict(workload, Machine(cpus_installed=cpus), workers(count)).pace == pytest.approx(pace)


@pytest.mark.parametrize(("persistent", "an_epoch"), [(False, 6), (True, 1.5)])
def test_a_start_that_was_seen_is_scaled_and_paid_once_by_persistent_workers(persistent, an_epoch):
    workload = Workload(0, 0, 0.01, 0, HORIZON, seen_start=SeenStart(forks=False, workers=2, seconds=3))
    settings = workers(4, start_method="spawn", persistent_workers=persistent)
    predicted = predict(workload, Machine(cpus_installed=2), settings)
    assert predicted.seconds_per_batch == pytest.approx(0.01 + an_epoch / 100)


@given(cpu=st.floats(0.001, 0.1), blocked=st.floats(0, 0.1), count=st.integers(1, 8), cpus=st.integers(1, 16))
def test_a_workload_from_one_machine_predicts_a_run_on_another(cpu, blocked, count, cpus):
    def model(**script):
        return Model.of(sweep(Script(cpu, blocked, batches=80, hand_over=0, **script), kind="profile"))

    here, there = model(cpus=2), model(cpus=cpus, own={"num_workers": count})
    assert predict(here.workload, there.machine, there.settings).pace == pytest.approx(there.period, rel=0.25)
