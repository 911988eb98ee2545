"""However a trial ends, nothing of it is left, and nothing else is touched."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from loaderdoctor.measure.failures import abnormal_end
from loaderdoctor.probe.protocol.plan import TIME, Plan
from loaderdoctor.system import supervisor, trial_folder
from loaderdoctor.system.guard import overlay_places

LITTERS = """
    import json, multiprocessing, os, subprocess, sys, time
    from multiprocessing import shared_memory
    block = shared_memory.SharedMemory(create=True, size=100)
    lock = multiprocessing.get_context("spawn").Lock()
    detached = subprocess.check_output("setsid sleep 600 >/dev/null 2>&1 & echo $!", shell=True)
    folder = json.loads(os.environ["LOADERDOCTOR_PLAN"])["folder"]
    names = ["/dev/shm/" + block.name, "/dev/shm/sem." + lock._semlock.name[1:], folder]
    with open("../notes/part", "w") as notes:
        json.dump({"pids": [os.getpid(), int(detached)], "paths": names}, notes)
    os.rename("../notes/part", "../notes/litter")
    try:
        time.sleep(float(sys.argv[1]))
    finally:
        open("../notes/finally", "w")
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def leftovers():
    litter = json.loads(Path("../notes/litter").read_text())
    return [*filter(psutil.pid_exists, litter["pids"]), *filter(os.path.exists, litter["paths"])]


@pytest.fixture
def bystander(project):
    project.write(LITTERS, torch=False)
    os.mkdir("../notes")
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process
        process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda n: n.name)
def test_after_a_signal(project, bystander, number):
    sweep = project.start("sweep", "--allow-write", "../notes", "--out", "../out", "train.py", "600")
    eventually(Path("../notes/litter").exists)
    assert len(leftovers()) == 5
    sweep.send_signal(number)
    sweep.communicate()
    assert sweep.returncode == (-9 if number == signal.SIGKILL else 130)
    eventually(lambda: not leftovers())
    assert bystander.poll() is None
    assert not Path("../notes/finally").exists()
    assert json.loads(Path("../out/result.json").read_text())["finished"] is False


@pytest.mark.parametrize(("seconds", "kind"), [("0", "no-data"), ("600", "budget")])
def test_after_the_scripts_own_end_or_the_budgets(project, bystander, seconds, kind):
    result = project.measure(
        "sweep", "--allow-write", "../notes", "--budget", "5", "train.py", seconds, status=3
    )
    assert result["failure"]["kind"] == kind
    assert not leftovers() and bystander.poll() is None


def test_a_trial_that_eats_memory_is_stopped(project, monkeypatch):
    others = set(psutil.Process().children(recursive=True))  # such as a preloaded Python

    def pretend_machine(cgroups, folder):
        def gauge():
            trial = set(psutil.Process().children(recursive=True)) - others
            used = sum(child.memory_info().rss for child in trial)
            return 400_000_000, 400_000_000 - used

        return {"memory": gauge}

    monkeypatch.setattr(supervisor, "system_gauges", pretend_machine)
    project.write("import time\nkept = [(b'x' * 10**7, time.sleep(0.05)) for _ in range(100)]", torch=False)
    recording = project.runner().run(Plan(TIME, {}), 60, lambda phase: None)
    assert recording.ending == "memory" and "about to use up the memory" in abnormal_end(recording).message


def test_a_copy_of_the_project_goes_after_a_kill_and_its_links_are_not_followed(project):
    data, copy = project.write("", "data/kept.py", torch=False), project.path / "copy"
    code = f"""if True:
        import os, pathlib
        from loaderdoctor.system import scratch
        with scratch.folder_at(pathlib.Path("copy")) as folder:
            (folder / "data").symlink_to({str(data.parent)!r})
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    eventually(lambda: not copy.exists())
    assert data.exists()


def test_an_interruption_lets_the_try_out_of_overlays_clean_up(project, monkeypatch):
    helpers = []

    def interrupted(helper, *_, **__):
        helpers.append(helper)
        raise KeyboardInterrupt

    os.mkdir("made")
    monkeypatch.setattr(trial_folder, "helper_command", lambda *_: ["sh", "-c", "sleep 0.5; rmdir made"])
    monkeypatch.setattr(subprocess.Popen, "communicate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        overlay_places._try_out([], [])
    assert helpers[0].wait() == 0 and not os.path.exists("made")
