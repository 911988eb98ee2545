"""Wrappers and launchers that lose the probe, or start the script outside the trial's own tree."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from loaderdoctor.errors import UsageError
from loaderdoctor.system.command import parse_command

TRAINS = """
    open("checkpoint", "w")
    for batch in DataLoader(range(10**6), num_workers=1): time.sleep(0.01)
"""
# As in Slurm, a daemon starts the task with the client's environment, and the client only waits.
DAEMON = """
import json, socket, subprocess
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
client = server.accept()[0]
argv, environment = json.loads(client.makefile().readline())
task = subprocess.Popen(argv, env=environment, stdout=client, stderr=client)
print(task.wait(), client.makefile().readline().strip(), flush=True)
"""
SRUN = """
import json, os, signal, socket, sys
daemon = socket.create_connection(("127.0.0.1", int(os.environ["DAEMON_PORT"])))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(daemon.sendall(b"step cancelled\\n")))
daemon.sendall(json.dumps([sys.argv[1:], dict(os.environ)]).encode() + b"\\n")
while daemon.recv(99): pass
"""


@pytest.fixture
def program(project, monkeypatch):
    folder = project.path.parent / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{Path(sys.executable).parent}", prepend=os.pathsep)

    def install(name, text):
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("line", "cure"),
    [("export PYTHONPATH=$PWD; python train.py", '"$PYTHONPATH:'), ("python -I train.py", "with -I")],
)
def test_a_python_that_the_probe_cannot_enter_is_stopped_and_the_cure_is_named(project, program, line, cure):
    project.write(TRAINS)
    failure = project.measure("profile", "--no-guard", "--", "bash", "-c", line, status=3)["failure"]
    assert failure["kind"] == "not-watched" and cure in failure["message"]


@pytest.mark.parametrize(
    ("command", "right_way"),
    [
        ("sbatch job.sh", "inside the job script"),
        ("sudo docker run --gpus all -v /d:/d image python a.py", "image loaderdoctor sweep -- python a.py"),
        ("ssh node7 torchrun a.py", "ssh node7 loaderdoctor sweep -- torchrun a.py"),
        ("ray job submit -- python a.py", "submit -- loaderdoctor sweep -- python a.py"),
    ],
)
def test_a_launcher_that_cannot_be_followed_is_refused_before_it_starts(command, right_way):
    with pytest.raises(UsageError, match=right_way):
        parse_command(["--", *command.split()], None)


@pytest.mark.parametrize(
    ("text", "is_refused"),
    [
        ("module load slurm\njob=$(/opt/slurm/sbatch job.sh)\n", True),
        ("docker run --rm \\\n  image python train.py\n", True),
        ("docker run -d redis\npython train.py\n", False),
        ('if [ -z "$SLURM_JOB_ID" ]; then\nsbatch "$0"; exit\nfi\npython train.py\n', False),
    ],
)
def test_so_is_a_wrapper_that_is_sure_to_call_one(project, text, is_refused):
    Path("run.sh").write_text(text)
    with pytest.raises(UsageError, match="Nothing was started") if is_refused else contextlib.nullcontext():
        assert parse_command(["--", "bash", "run.sh"], None).name == "bash"


def test_a_real_run_may_still_be_queued_and_a_scripts_arguments_are_its_own(program):
    program("sbatch", "")
    assert parse_command(["--", "sbatch", "job.sh"], None, for_trials=False).argv == ["sbatch", "job.sh"]
    assert parse_command(["--", "env", "python", "a.py", "docker"], None).name == "a"


@pytest.mark.parametrize("line", ["sbatch job.sh", "docker info && docker run image python train.py"])
def test_nor_can_a_wrapper_hand_the_job_over(project, program, line):
    for name in ("sbatch", "docker"):
        program(name, '#!/bin/sh\necho "$1" >> calls')
    failure = project.measure("profile", "--no-guard", "--", "bash", "-c", line, status=3)["failure"]
    assert failure["kind"] == "not-watched" and "loaderdoctor sweep --" in failure["message"]
    assert [path.read_text() for path in project.path.glob("calls")] == ["info\n"] * ("info" in line)


def test_a_task_that_srun_starts_is_measured_guarded_and_ended(project, program, monkeypatch):
    project.write(f"    os.system('echo > checkpoint')\n{TRAINS}")
    program("srun", f"#!{sys.executable} -S\n{SRUN}")
    with subprocess.Popen([sys.executable, "-c", DAEMON], stdout=subprocess.PIPE, text=True) as daemon:
        try:
            monkeypatch.setenv("DAEMON_PORT", daemon.stdout.readline().strip())
            result = project.measure("profile", "--", "srun", sys.executable, "train.py")
            assert daemon.stdout.readline() == "-9 step cancelled\n"
        finally:
            daemon.kill()
    assert (
        result["baseline"]["batches_seen"]
        and result["guard"]["level"] == result["guard"]["network"] == "kernel"
    )
    assert not Path("checkpoint").exists()
    running = [process.info for process in psutil.process_iter(["cwd", "cmdline"])]
    assert not [one for one in running if one["cwd"] == str(project.path) and "train.py" in one["cmdline"]]


def test_a_shell_that_srun_would_start_is_refused(project, program):
    program("srun", "")
    with pytest.raises(UsageError, match="srun starts a shell"):
        project.runner("--", "srun", "--ntasks", "2", "bash", "-c", "python train.py")


def test_a_task_on_another_machine_ends_at_once(project):
    script = """
        import json, os, subprocess
        plan = {**json.loads(os.environ["LOADERDOCTOR_PLAN"]), "host": "node7", "overlays": None}
        os.environ["LOADERDOCTOR_PLAN"] = json.dumps(plan)
        subprocess.run([sys.executable, "-c", "open('trained', 'w')"], check=True)
    """
    project.write(script, torch=False)
    failure = project.measure("profile", "--no-guard", "train.py", status=3)["failure"]
    assert failure["kind"] == "not-watched" and "srun --ntasks=1 loaderdoctor" in failure["message"]
    assert not Path("trained").exists()


def test_a_trainer_is_no_helper_merely_because_its_launcher_has_torch(project):
    project.write(TRAINS)
    launch = "subprocess.run([sys.executable, 'train.py'], env={**os.environ, 'PYTHONPATH': ''})"
    project.write(f"import subprocess\n{launch}", "launch.py")
    assert project.measure("profile", "--no-guard", "launch.py", status=3)["failure"]["kind"] == "not-watched"


@pytest.mark.preload(None)
def test_a_helper_that_is_given_as_text_is_not_the_trainer(project):
    helper = "subprocess.run([sys.executable, '-I', '-c', 'import torch, time; time.sleep(3.5)'])"
    project.write(f"import subprocess\n{helper}\nfor batch in DataLoader(range(10**5)): time.sleep(0.002)")
    assert project.measure("profile", "--no-guard", "train.py")["failure"] is None
