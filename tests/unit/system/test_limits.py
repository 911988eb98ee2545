"""Control groups, on made-up files, and the watch on free memory."""

from loaderdoctor.system.cgroups import Cgroups, Throttling
from loaderdoctor.system.headroom import Headroom

GB = 10**9


def cgroups(folder, group, mount, files):
    """The job is in a container, whose own mounts lead nowhere from the reader's side."""
    (job := folder / "job").mkdir()
    (job / "cgroup").write_text(group)
    (job / "mountinfo").write_text(mount.format(top=folder / "only-in-the-container"))
    (folder / "mountinfo").write_text(mount.format(top=folder / "top"))
    for name, text in files.items():
        (folder / "top" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "top" / name).write_text(text)
    return Cgroups(job, reader=folder)


def test_v2_takes_the_tightest_limit_above_the_process(tmp_path):
    files = {
        "pod/job/cpu.max": "max 100000",
        "pod/cpu.max": "150000 100000",
        "pod/cpu.stat": "nr_periods 10\nnr_throttled 4\nthrottled_usec 2000000",
        "pod/memory.max": "1000",
        "pod/memory.current": "900",
        "pod/memory.stat": "inactive_file 300",
    }
    found = cgroups(tmp_path, "0::/pod/job", "1 0 0:1 / {top} rw - cgroup2 cgroup2 rw", files)
    assert (found.quota.cpus, found.throttling(), found.memory()) == (
        1.5,
        Throttling(10, 4, 2.0),
        (1000, 400),
    )


def test_v1_in_a_container_that_sees_its_own_group_as_the_top(tmp_path):
    files = {
        "cpu.cfs_quota_us": "50000",
        "cpu.cfs_period_us": "100000",
        "cpu.stat": "throttled_time 3000000000",
    }
    mount = "1 0 0:1 /docker/abc {top} rw - cgroup cgroup rw,cpu,cpuacct"
    found = cgroups(tmp_path, "4:cpu,cpuacct:/docker/abc", mount, files)
    assert (found.quota.cpus, found.throttling().seconds) == (0.5, 3.0)


def test_no_quota(tmp_path):
    files = {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}
    assert cgroups(tmp_path, "4:cpu:/", "1 0 0:1 / {top} rw - cgroup cgroup rw,cpu", files).quota is None


def shortages(total, *free):
    readings = iter(free)
    watch = Headroom({"memory": lambda: (total, next(readings))})
    return [watch.shortage() is not None for _ in free[1:]]


def test_a_trial_is_stopped_while_memory_is_left():
    assert shortages(20 * GB, 10 * GB, 5 * GB, 4 * GB, 2 * GB) == [False, False, True]


def test_a_machine_that_was_nearly_full_already_is_not_the_trials_fault():
    assert shortages(20 * GB, 0.5 * GB, 0.45 * GB) == [False]
