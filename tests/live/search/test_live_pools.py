"""Many candidates for a pool in one real process."""

import pytest

from tests.live.lab import Lab

LOOP = """
import concurrent.futures, multiprocessing.pool, time
def task(number):
    time.sleep(0.004)
    return 2 * number
if __name__ == "__main__":
    with {pool} as pool:
        ahead = pool.{send}(task, {first})
        for step in range(1, 10**6):
            taken, ahead = ahead, pool.{send}(task, {later})
            assert taken.{take}() == 2 * (step - 1)
            assert len(multiprocessing.active_children()) <= 3
            time.sleep(0.001)
"""
FUTURES = {"send": "submit", "take": "result", "first": "0", "later": "step"}
CLASSIC = {"send": "apply_async", "take": "get", "first": "[0]", "later": "[step]"}


def lab_for(project, pool):
    project.write(LOOP.format(pool=pool, **FUTURES if "futures" in pool else CLASSIC), torch=False)
    return Lab(project, live=True, looks=False)


@pytest.mark.parametrize("pool", ["concurrent.futures.ProcessPoolExecutor(2)", "multiprocessing.Pool(2)"])
def test_candidates_share_one_start_and_no_result_is_lost(project, pool):
    lab = lab_for(project, pool)
    changes = [{"num_workers": 3}, {"executor": "inline"}, {"executor": "thread"}, {}, {"num_workers": 1}]
    rows = [lab.trial(**one) for one in changes]
    assert [row.status for row in rows] == ["ok"] * 5
    assert rows[1].seconds_per_batch >= 0.005  # Inline, the task and the step take turns.
    assert lab.result.script_starts == 1


def test_an_initializer_that_ran_in_the_script_costs_a_new_start(project):
    lab = lab_for(project, "multiprocessing.Pool(2, time.sleep, [0])")
    assert [lab.trial(**one).status for one in ({"executor": "inline"}, {"num_workers": 3})] == ["ok"] * 2
    assert lab.result.script_starts == 2


def test_the_trials_share_out_the_tasks_of_a_short_run(project):
    script = LOOP.format(pool="concurrent.futures.ProcessPoolExecutor(2)", **FUTURES)
    first_ahead = "assert pool.submit(task, 0).result() == 0\n        ahead = pool.submit(task, 0)"
    project.write(
        script.replace("10**6", "1401").replace("ahead = pool.submit(task, 0)", first_ahead), torch=False
    )
    lab = Lab(project, live=True, looks=False)
    assert lab.baseline.horizon.batches_known and lab.baseline.horizon.batches == 1400
    lab.job.config = lab.job.config.model_copy(update={"window": 60})
    assert [lab.trial(num_workers=count).status for count in (1, 3, 2, 1, 3)] == ["ok"] * 5
    assert lab.result.script_starts == 1
