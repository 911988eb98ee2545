"""`loaderdoctor attach`, on jobs that the tests start themselves."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from loaderdoctor.errors import UsageError
from loaderdoctor.real_job import processes, watching
from loaderdoctor.real_job.diagnosis import Job
from loaderdoctor.report import wording
from tests.live.hosts import needs_overlay

# The kernel is asked, so that a fault in loaderdoctor's own sampling cannot excuse a test.
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
MAY_TRACE = not YAMA.exists() or int(YAMA.read_text()) <= (2 if os.geteuid() == 0 else 0)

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


@contextlib.contextmanager
def running(*command, ranks=1):
    job = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
    try:
        assert [job.stdout.readline() for _ in range(ranks)] == [b"running\n"] * ranks
        yield job
    finally:
        os.killpg(job.pid, signal.SIGKILL)
        job.communicate()


def without_tracing(monkeypatch):
    monkeypatch.setattr(watching, "_why_no_stacks", lambda _: "this system refuses tracing.")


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
    with running(sys.executable, "train.py") as job:
        worker = psutil.Process(job.pid).children()[0].pid
        assert job.pid in [one.pid for one in processes.likely_jobs()]
        done = project.cli("attach", str(worker), "--duration", "3s", "--json", "--out", "../out")
        result = json.loads(done.stdout)
        assert (
            result["from_outside"]["pid"] == job.pid and result["loaders"][0]["settings"]["num_workers"] == 2
        )
        assert result["verdict"] == "input-bound"
        with monkeypatch.context() as patch:
            without_tracing(patch)
            blind = Job(job.pid).diagnose(1)
        assert blind.from_outside.wait_from != "stacks" and "No line can be named" in blind.notes[0]
        if MAY_TRACE:
            assert result["from_outside"]["wait_from"] == "stacks"
            line, first = project.line_of("stuck"), result["findings"][0]
            assert (first["id"], first["location"]["line"], first["is_measured"]) == ("io-wait", line, False)
            (project.path / "stuck").touch()
            hung = json.loads(project.cli("attach", str(job.pid), "--duration", "5", "--json").stdout)
            assert [(one["id"], one["location"]["line"]) for one in hung["findings"]] == [
                ("worker-hang", line)
            ]
        assert job.poll() is None


def test_ranks_that_no_variable_marks_are_watched_and_their_launcher_is_not(project):
    script = """
        def train(rank):
            weight = torch.ones(1, requires_grad=True)
            for number, batch in enumerate(DataLoader(range(10**6))):
                if number == 2: os.write(1, b"running\\n")
                (weight * batch).sum().backward()
                time.sleep(0.002)
        manager = multiprocessing.Manager()
        torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
    """
    with running(sys.executable, project.write(script, "train_deepspeed.py"), ranks=2) as job:
        _, *ranks = sorted(one.pid for one in psutil.Process(job.pid).children())
        result = Job(ranks[1]).diagnose(5)
    assert (result.failure, result.baseline.ranks) == (None, 2) and result.from_outside.pid in ranks


def test_a_rank_that_started_the_other_is_rank_0(project):
    project.write("""
        import subprocess
        rank = int(os.environ.setdefault("LOCAL_RANK", "0"))
        if rank == 0: subprocess.Popen([sys.executable, "train.py"], env={**os.environ, "LOCAL_RANK": "1"})
        torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/meet", rank=rank, world_size=2)
        os.write(1, b"running\\n")
        for batch in DataLoader(range(10**6), collate_fn=lambda rows: time.sleep(0.02 * rank)):
            time.sleep(0.002)
    """)
    with running(sys.executable, "train.py", ranks=2) as job:
        result = Job(job.pid).diagnose(2)
    assert result.baseline.ranks == 2
    if MAY_TRACE:
        first, second = result.baseline.per_rank
        assert (first.rank, second.rank) == (0, 1) and first.wait_share < second.wait_share


def test_without_tracing_a_backward_pass_on_a_gpu_is_no_wait_and_slow_workers_are(project, monkeypatch):
    pytest.importorskip("torchdata")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "gpu" / "site-packages"), prepend=":")
    without_tracing(monkeypatch)
    project.write("""
        import simulated_gpu
        from torchdata.stateful_dataloader import StatefulDataLoader  # its workers have no name
        class Rows(Dataset):
            def __len__(self): return 10**6
            def __getitem__(self, index):
                time.sleep(0.3 if os.path.exists("slow") else 0.025)
                return torch.ones(1)
        weight = torch.ones(1, device="cuda", requires_grad=True)
        weight.register_hook(lambda _: time.sleep(0.06))
        for number, batch in enumerate(StatefulDataLoader(Rows(), num_workers=1, pin_memory=True)):
            if number == 3: print("running", flush=True)
            (weight * batch.cuda(non_blocking=True)).sum().backward()
    """)
    with running(sys.executable, "train.py") as job:
        fed = Job(job.pid).diagnose(2)
        Path("slow").touch()
        starved = Job(job.pid).diagnose(2)
    assert (fed.from_outside.wait_from, len(fed.baseline.workers)) == ("kernel", 1)
    assert (fed.verdict, starved.verdict) == ("compute-bound", "input-bound")


@needs_overlay
def test_a_containers_own_files_are_read_and_its_busy_helper_is_no_hang(project):
    project.write(
        """
        import subprocess
        print("running", flush=True)
        subprocess.run(["sh", "-c", "while :; do head -c 5000000 /dev/urandom >/dev/null; sleep 0.1; done"])
    """,
        "inside.py",
    )
    project.write("'The host has another file under this name.'\n" * 20)
    start = 'mount --bind inside.py train.py && mount -t tmpfs -o size=64m shm /dev/shm && exec "$0" train.py'
    with running("unshare", "--map-root-user", "--mount", "sh", "-c", start, sys.executable) as job:
        result = Job(job.pid).diagnose(5)
    assert (result.failure, result.machine.shm_total) == (None, 64 << 20)
    if MAY_TRACE:
        assert result.from_outside.outside_the_model[0].location.source.startswith("subprocess.run")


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
    if MAY_TRACE:
        assert f"train.py:{project.line_of('time.sleep')}" in wording.how_sure(result)


def test_what_was_seen_before_a_job_ended_is_kept(monkeypatch):
    monkeypatch.setattr(processes, "has_torch", lambda process: process.pid != os.getpid())
    without_tracing(monkeypatch)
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
