"""`loaderdoctor attach`, on jobs that the tests start themselves."""

import json
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from loaderdoctor.errors import UsageError
from loaderdoctor.real_job import processes, watching
from loaderdoctor.real_job.diagnosis import Job
from loaderdoctor.report import wording

JOB = """
    class Rows(Dataset):
        def __len__(self): return 10**6
        def __getitem__(self, index):
            time.sleep(1000 if os.path.exists("stuck") else 0.02)
            return index
    for number, batch in enumerate(DataLoader(Rows(), 4, num_workers=2)):
        if number == 2: print("running", flush=True)
        time.sleep(0.002)
"""


@pytest.mark.parametrize(
    ("worker", "trainer", "method"),
    [
        ("python train.py", "python train.py", "fork"),
        ("loader-3", "python train.py", "fork"),
        ("python -c from multiprocessing.spawn import spawn_main", "python train.py", "spawn"),
        ("python -c from multiprocessing.forkserver import main", "python train.py", "forkserver"),
        (*["python -c from multiprocessing.spawn import spawn_main"] * 2, "fork"),
    ],
)
def test_the_start_method_is_read_from_a_workers_command_line(worker, trainer, method):
    both = (SimpleNamespace(cmdline=command.split) for command in (worker, trainer))
    assert processes.start_method_of(*both) == method


def test_a_job_is_found_from_any_process_and_diagnosed_until_it_hangs(project, monkeypatch):
    project.write(JOB)
    job = subprocess.Popen([sys.executable, "train.py"], stdout=subprocess.PIPE, start_new_session=True)
    try:
        assert job.stdout.readline() == b"running\n"
        worker = psutil.Process(job.pid).children()[0].pid
        assert job.pid in [one.pid for one in processes.likely_jobs()]
        done = project.cli("attach", str(worker), "--duration", "3s", "--json", "--out", "../out")
        result = json.loads(done.stdout)
        assert (
            result["from_outside"]["pid"] == job.pid and result["loaders"][0]["settings"]["num_workers"] == 2
        )
        assert result["verdict"] == "input-bound"
        with monkeypatch.context() as patch:
            patch.setattr(watching, "_why_no_stacks", lambda _: "this system refuses tracing.")
            blind = Job(job.pid).diagnose(1)
        assert blind.from_outside.wait_from != "stacks" and "No line can be named" in blind.notes[0]
        if result["from_outside"]["wait_from"] == "stacks":  # where this host allows it
            line, first = project.line_of("stuck"), result["findings"][0]
            assert (first["id"], first["location"]["line"], first["is_measured"]) == ("io-wait", line, False)
            (project.path / "stuck").touch()
            hung = json.loads(project.cli("attach", str(job.pid), "--duration", "5", "--json").stdout)
            assert [(one["id"], one["location"]["line"]) for one in hung["findings"]] == [
                ("worker-hang", line)
            ]
        assert job.poll() is None
    finally:
        os.killpg(job.pid, signal.SIGKILL)
        job.communicate()


def test_a_job_that_loads_by_hand_is_never_called_healthy(project):
    project.write("""
        def get_batch():
            time.sleep(0.02)
        print("running", flush=True)
        while True:
            get_batch()
    """)
    with subprocess.Popen([sys.executable, "train.py"], stdout=subprocess.PIPE) as job:
        try:
            assert job.stdout.readline() == b"running\n"
            result = Job(job.pid).diagnose(2)
        finally:
            job.kill()
    assert result.verdict == "inconclusive" and wording.headline(result).startswith("Not sure")
    if result.from_outside.wait_from:  # where this host allows tracing
        assert f"train.py:{project.line_of('time.sleep')}" in wording.how_sure(result)


def test_what_was_seen_before_a_job_ended_is_kept(monkeypatch):
    monkeypatch.setattr(processes, "has_torch", lambda process: process.pid != os.getpid())
    monkeypatch.setattr(watching, "_why_no_stacks", lambda _: "this system refuses tracing.")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
        found, count = Job(job.pid), watching._count

        def end_it(rank, now, **options):
            if now > 0.4:
                job.communicate()
            count(rank, now, **options)

        monkeypatch.setattr(watching, "_count", end_it)
        result = found.diagnose(600)
    assert result.notes[0].startswith("The job ended after") and result.verdict == "inconclusive"


def test_a_wrong_process_gets_a_clear_message(monkeypatch):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        with pytest.raises(UsageError, match="has loaded torch"):
            Job(other.pid)
        with monkeypatch.context() as patch, pytest.raises(UsageError, match="belongs to"):
            patch.setattr(os, "geteuid", lambda: 54_321)
            Job(other.pid)
    for pid in (other.pid, -1, 10**30):
        with pytest.raises(UsageError, match="No process"):
            Job(pid)
