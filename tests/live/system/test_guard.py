"""The write guard, in real processes. Most scripts here need no torch, so they start quickly."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from loaderdoctor.errors import OwnFault, UsageError
from loaderdoctor.measure.failures import abnormal_end
from loaderdoctor.probe.protocol.plan import TIME, Plan
from loaderdoctor.system.guard import landlock
from tests.live.hosts import needs_landlock, needs_overlay

PRELUDE = "import glob, os, pickle, shutil, sqlite3, subprocess, sys, tempfile\nfrom pathlib import Path\n"

# Each passes in a plain run too: the script cannot tell that it is guarded.
SCRIPTS = {
    "overwrite": "open('best.pt', 'w').write('new'); assert open('best.pt').read() == 'new'",
    "append": "open('best.pt', 'a').write('+'); assert Path('best.pt').read_text() == 'best+'",
    "update": "f = open('best.pt', 'r+'); f.write('B'); f.close(); assert open(f.name).read() == 'Best'",
    "create": "Path('a/b').mkdir(parents=True); Path('a/b/c').touch(); assert glob.glob('a/*/*') == "
    "['a/b/c']",
    "remove": "os.remove('best.pt'); assert not os.path.exists('best.pt') and 'best.pt' not in os.listdir()",
    "remove tree": "shutil.rmtree('runs'); assert not Path('runs/1/log').exists(); os.mkdir('runs'); "
    "assert not os.listdir('runs')",
    "write then rename": "Path('t').write_text('new'); os.replace('t', 'best.pt'); "
    "assert open('best.pt').read() == 'new'",
    "rotate": "os.rename('best.pt', 'old.pt'); open('old.pt', 'a').write('+'); assert "
    "open('old.pt').read() == 'best+'",
    "rename folder": "shutil.move('runs', 'bak'); "
    "assert open('bak/1/log').read() == 'log' and not os.path.exists('runs/1')",
    "copy tree": "shutil.copytree('runs', 'copy'); "
    "assert [f for _, _, f in os.walk('copy')] == [[], ['log']]",
    "through a link": "open('last.pt', 'w').write('new'); assert open('best.pt').read() == 'new'",
    "behind a link": "open('best.pt', 'w').write('new'); assert open('last.pt').read() == 'new'",
    "linked folder": "open('latest/log', 'a').write('+'); assert open('runs/1/log').read() == 'log+'",
    "new link": "os.symlink('runs/1', 'here'); assert open('here/log').read() == 'log'; "
    "open('here/log', 'w')",
    "relink": "os.remove('latest'); os.symlink('runs', 'latest'); assert os.listdir('latest') == ['1']",
    "hard link": "os.link('best.pt', 'twin'); open('twin', 'w').write('new'); "
    "assert open('best.pt').read() == 'new'",
    "metadata": "os.chmod('best.pt', 0o600); os.utime('best.pt', (1, 1)); assert "
    "os.stat('best.pt').st_mtime == 1",
    "truncate": "os.truncate('best.pt', 1); assert os.path.getsize('best.pt') == 1",
    "descriptors": "d = os.open('runs/1', os.O_RDONLY); os.unlink('log', dir_fd=d); assert not os.listdir(d)",
    "temporary file": "f = tempfile.NamedTemporaryFile(dir='.'); assert os.path.exists(f.name); f.close()",
    "chdir": "top = os.getcwd(); os.mkdir('o'); os.chdir('o'); assert os.getcwd() == top + '/o'; "
    "open('../best.pt', 'w')",
    "sqlite": "c = sqlite3.connect('db'); c.execute('insert into t values (2)'); c.commit(); "
    "assert sqlite3.connect('file:db?mode=ro', uri=True).execute('select sum(n) from t').fetchone() == (3,)",
    "python child": "subprocess.run([sys.executable, '-c', 'open(\"best.pt\", \"w\")'], check=True); "
    "assert not open('best.pt').read()",
    "forked child": "os.fork() or (os.remove('best.pt'), os._exit(0)); os.wait(); "
    "assert not os.path.exists('best.pt')",
    "numpy": "import numpy as np; np.save('x', [1]); np.ones(2).tofile('y'); np.memmap('best.pt')[0] = 66; "
    "assert np.load('x.npy') == 1 and os.path.getsize('y') == 16 and open('best.pt').read() == 'Best'",
    "h5py": "import h5py; f = h5py.File('best.pt', 'w'); f['n'] = 1; f.close(); assert 'n' in "
    "h5py.File('best.pt')",
    "torch": "import torch; from torch.utils.tensorboard import SummaryWriter; torch.save([1], 'best.pt'); "
    "assert torch.load('best.pt', mmap=True) == [1]; w = SummaryWriter('runs/1'); w.add_scalar('a', 1); "
    "w.close(); "
    "assert len(os.listdir('runs/1')) == 2",
    "own module": "import helper; os.remove('helper.py')",
    "new module": "Path('made.py').write_text('n = 1'); import made; assert made.n == 1",
    "stand-ins": "class A: opener = open\nA().opener('best.pt', 'w'); "
    "assert pickle.loads(pickle.dumps(os.stat)) is os.stat",
}


@pytest.fixture
def folder(project):
    import sqlite3

    (project.path / "runs/1").mkdir(parents=True)
    Path("runs/1/log").write_text("log")
    Path("best.pt").write_text("best")
    Path("helper.py").touch()
    os.symlink("best.pt", "last.pt")
    os.symlink("runs/1", "latest")
    database = sqlite3.connect("db")
    database.executescript("create table t (n); insert into t values (1);")
    database.close()
    return project


@pytest.fixture(params=[False, pytest.param(True, marks=needs_overlay)], ids=["diverted", "overlaid"])
def overlay(request):
    return request.param


def run(project, script, times=1, overlay=False, **config):
    project.write(PRELUDE + script, torch=False)
    before, runner = project.snapshot(), project.runner(overlay=overlay, **config)
    assert bool(runner.guard.overlays) == overlay
    for _ in range(times):
        recording = runner.run(Plan(TIME, {}), 120, lambda phase: None)
    return recording, runner.guard_report(), project.snapshot() == before


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_disk_is_untouched_and_the_script_sees_its_own_writes(folder, name, overlay, monkeypatch):
    monkeypatch.setattr(landlock, "is_available", lambda: False)  # so that the kernel hides no miss
    recording, report, untouched = run(folder, SCRIPTS[name], overlay=overlay, partial_guard=True)
    assert (recording.exit_status, untouched) == (0, True), recording.stderr
    assert report.level == ("kernel" if overlay else "python")
    assert report.diverted or (overlay and name == "temporary file")  # an overlay keeps no trace of that


@needs_landlock
@pytest.mark.parametrize(
    ("script", "allowed", "left"),
    [
        ("shutil.rmtree('runs'); os.mkdir('runs'); os.system('touch runs/x')", ["runs"], {"runs/x": True}),
        ("os.remove('best.pt'); assert not os.path.exists('best.pt')", ["best.pt"], {"best.pt": False}),
        (
            "subprocess.check_call('mkdir next && touch next/x', shell=True); os.rename('next', 'done'); "
            "subprocess.check_call(['ls', 'done/x'])",
            ["next", "done"],
            {"next": False, "done/x": True},
        ),
    ],
)
def test_an_allowed_path_can_itself_be_made_removed_and_renamed(folder, overlay, script, allowed, left):
    recording, _, _ = run(folder, script, overlay=overlay, allow_write=allowed)
    assert recording.exit_status == 0, recording.stderr
    assert {path: os.path.exists(path) for path in left} == left


@needs_landlock
@pytest.mark.parametrize(
    ("command", "allowed"), [("rm -r runs", ["runs"]), ("gzip -k best.pt", []), ("ln -s a new", ["new"])]
)
def test_a_program_that_needs_the_folder_around_a_path_is_told_so(folder, command, allowed):
    recording, _, _ = run(folder, f"subprocess.check_call({command.split()})", allow_write=allowed)
    failure = abnormal_end(recording)
    assert failure.kind == "guard" and failure.message.endswith("--allow-write .")


@needs_landlock
def test_the_folder_around_an_allowed_file_is_removed_or_else_advised(folder, overlay):
    script = "shutil.rmtree('runs/1'); os.mkdir('runs/1'); os.system('echo x > runs/1/log')"
    failure = abnormal_end(run(folder, script, overlay=overlay, allow_write=["runs/1/log"])[0])
    if overlay:
        assert failure.message.endswith("--allow-write runs/1")
    else:
        assert (failure, Path("runs/1/log").read_text()) == (None, "x\n")


def test_a_host_whose_kernel_cannot_guard_files_runs_nothing(folder, monkeypatch):
    monkeypatch.setattr(landlock, "is_available", lambda: False)
    with pytest.raises(UsageError, match=r"neither Landlock nor overlays.*--partial-guard"):
        run(folder, SCRIPTS["overwrite"])


@needs_overlay
def test_without_landlock_what_has_no_overlay_is_read_only(folder, monkeypatch):
    monkeypatch.setattr(landlock, "is_available", lambda: False)
    folder.write("import os; os.system('echo new > best.pt; touch runs/x ../allowed/x')", torch=False)
    os.mkdir("../allowed")
    before, runner = folder.snapshot(), folder.runner(allow_write=["../allowed"])
    runner.guard.overlays = [str(folder.path / "runs")]
    stderr = runner.run(Plan(TIME, {}), 120, lambda phase: None).stderr
    assert stderr.count("Read-only") == 1 and folder.snapshot() == before and os.path.exists("../allowed/x")


def test_without_the_guard_the_same_script_does_harm(folder):
    recording, report, untouched = run(folder, SCRIPTS["overwrite"], guard=False)
    assert (recording.exit_status, report.level, untouched) == (0, "off", False)


@pytest.mark.parametrize("seed", range(6))
def test_random_file_operations_behave_as_they_do_on_disk(folder, seed, overlay):
    script = (
        Path(__file__)
        .parents[1]
        .joinpath("random_file_operations.py")
        .read_text()
        .replace("SEED = 0", f"SEED = {seed}")
    )
    recording, _, untouched = run(folder, script, overlay=overlay)
    plain = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True, check=True)
    assert untouched
    guarded = recording.stdout.splitlines()
    for number, line in enumerate(plain.stdout.splitlines()):
        history = [step for step in guarded[:number] if "refused" not in step and "missing" not in step]
        assert guarded[number : number + 1] == [line], "\n".join([recording.stderr, *history])


@needs_landlock
@pytest.mark.parametrize(
    "command",
    [
        "echo new > best.pt",
        "rm best.pt",
        "mv best.pt other.pt",
        "truncate -s 0 best.pt",
        "chmod 600 best.pt",
        "touch best.pt",
    ],
)
def test_the_kernel_refuses_other_programs_and_the_message_names_the_flag(folder, command):
    recording, report, untouched = run(folder, f"subprocess.run({command!r}, shell=True, check=True)")
    assert untouched and report.level == "kernel"
    failure = abnormal_end(recording)
    assert failure.kind == "guard" and ".pt" in failure.message
    assert failure.message.endswith(f"--allow-write {'.' if command[:2] in ('rm', 'mv') else 'best.pt'}")


@needs_landlock
@pytest.mark.parametrize(
    "script",
    [
        "os.system('echo x > log'); {}['label']",
        "os.mkdir('out'); open('out/missing')",
        "subprocess.run(['./best.pt'])",
        "raise PermissionError(13, 'Permission denied')",
        "sys.exit('git@example.org: Permission denied (publickey).')",
    ],
)
def test_the_scripts_own_failure_is_not_put_down_to_the_guard(folder, script):
    assert abnormal_end(run(folder, script)[0]).kind == "crash"


@needs_overlay
@needs_landlock
def test_no_way_round_the_overlay_reaches_the_disk(folder):
    outside = f"/proc/{os.getpid()}/cwd/best.pt"
    beneath = "/dev/shm/*.trial/overlay/*/lower"
    script = f"os.system('echo new > {outside}; for top in {beneath}; do test -d $top && touch $top/x; done')"
    recording, _, untouched = run(folder, script, overlay=True)
    assert untouched and "Permission denied" in recording.stderr and "Read-only" in recording.stderr


@needs_overlay
def test_a_folder_that_is_read_again_and_again_still_shows_each_write(folder):
    script = """
def read():
    with open('runs/1/log', 'rb') as stream:
        return stream.name, stream.read()
assert {read() for _ in range(500)} == {('runs/1/log', b'log')}
text = open('runs/1/log')
assert (text.name, text.read()) == ('runs/1/log', 'log')
held = len(os.listdir('/proc/self/fd'))
for _ in range(200):
    for mode in ('r', 'rb'):
        try: open('runs/1', mode)
        except IsADirectoryError as error: assert error.filename == 'runs/1'
assert len(os.listdir('/proc/self/fd')) == held
os.system('echo new > runs/1/log; sleep 0.01')
assert read()[1] == b'new\\n'
"""
    recording, _, untouched = run(folder, script, overlay=True)
    assert (recording.exit_status, untouched) == (0, True), recording.stderr


@needs_overlay
def test_a_server_is_still_reached_through_its_socket(folder):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("server.sock")
        server.listen()
        script = "import socket; socket.socket(socket.AF_UNIX).connect('server.sock')"
        assert run(folder, script, overlay=True)[0].exit_status == 0


def test_data_staged_in_the_temporary_folder_is_read_and_kept(folder, overlay, monkeypatch, tmp_path):
    (tmp_path / "job/staged").mkdir(parents=True)
    (tmp_path / "job/staged/x").write_text("data")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "job"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    script = """
top = Path(os.environ['TMPDIR'])
assert [path.read_text() for path in top.rglob('x')] == ['data']
assert subprocess.check_output('cat $TMPDIR/staged/x', shell=True) == b'data'
(top / 'staged/x').write_text('changed')
shutil.rmtree(top / 'staged')
"""
    recording, _, _ = run(folder, script, overlay=overlay)
    assert recording.exit_status == 0, recording.stderr
    folder.runners.clear()
    assert [path.name for path in (tmp_path / "job").rglob("*")] == ["staged", "x"]
    assert (tmp_path / "job/staged/x").read_text() == "data"


@needs_landlock
def test_an_allowed_path_that_is_new_counts_as_missing_until_the_script_makes_it(folder):
    script = "if not os.path.exists('out'): os.mkdir('out'); subprocess.check_call(['cp', 'best.pt', 'out'])"
    recording, _, _ = run(folder, script, allow_write=["out"])
    assert (recording.exit_status, Path("out/best.pt").read_text()) == (0, "best")


@needs_landlock
def test_a_folder_that_the_shell_could_not_make_is_still_usable(folder):
    recording, _, untouched = run(folder, "os.system('mkdir -p out/1'); open('out/1/log', 'w')")
    assert (recording.exit_status, untouched) == (0, True), recording.stderr


def test_allowed_paths_are_really_written(folder, overlay):
    script = "os.makedirs('data/raw'); open('data/raw/x', 'w'); open('runs/y', 'w')"
    _, report, _ = run(folder, script, overlay=overlay, allow_write=["data", "runs"])
    assert all(map(os.path.exists, ["data/raw/x", "runs/y"]))
    assert report.diverted == []


def test_a_cache_variable_that_names_the_project_opens_nothing(folder, monkeypatch):
    monkeypatch.setenv("HF_HOME", ".")
    assert run(folder, SCRIPTS["overwrite"])[2]


def test_a_download_that_repeats_gets_a_suggestion(folder, overlay):
    script = "os.makedirs('data/raw'); Path('data/raw/x').write_bytes(bytes(2_000_000)); open('log', 'w')"
    assert run(folder, script, times=2, overlay=overlay)[1].suggest_allow == ["data"]


def test_a_huge_file_is_mapped_privately_and_never_copied(folder, overlay):
    with open("../huge", "wb") as stream:
        stream.truncate(2 << 30)
    recording, report, _ = run(
        folder,
        "import numpy; numpy.memmap('../huge')[0] = 1; "
        "f = open('../huge', 'r+b', 0); print(f.read(1)); f.write(b'1')",
        overlay=overlay,
    )
    assert recording.stdout == "b'\\x00'\n" and not report.diverted
    assert abnormal_end(recording).message.endswith(f"--allow-write {os.path.realpath('../huge')}")
    with open("../huge", "rb") as stream:
        assert stream.read(1) == b"\0"


def test_shared_memory_that_was_there_stays_and_the_trials_own_goes(folder):
    theirs, ours = (Path("/dev/shm") / f"loaderdoctor-test-{uuid.uuid4().hex}" for _ in range(2))
    theirs.write_text("kept")
    try:
        script = f"open('{theirs}', 'w'); os.mkdir('{ours}'); open('{ours}/x', 'w')"
        assert run(folder, script)[0].exit_status == 0
        assert (theirs.read_text(), ours.exists()) == ("kept", False)
    finally:
        theirs.unlink()
        shutil.rmtree(ours, ignore_errors=True)


@needs_overlay
def test_no_program_changes_a_folder_that_is_staged_in_shared_memory(folder):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as staged:
        Path(staged, "x").write_text("data")
        recording, _, _ = run(folder, f"os.system('cat {staged}/x; rm {staged}/x')", overlay=True)
        assert (recording.stdout, os.listdir(staged)) == ("data", ["x"])


@needs_landlock
def test_a_check_that_the_guard_stops_is_no_regression(folder):
    folder.write("import subprocess; subprocess.check_call(['mkdir', 'logs'])", torch=False)
    check = folder.measure("check", "--no-overlay", "train.py", status=3)["check"]
    assert check["outcome"] == "inconclusive" and "--allow-write logs" in check["items"][0]["message"]


def test_a_guard_that_cannot_start_runs_nothing_and_is_our_own_fault(folder):
    folder.write(SCRIPTS["overwrite"], torch=False)
    runner = folder.runner()
    runner.guard.overlays = ["/proc"]
    with pytest.raises(OwnFault, match="--no-overlay"):
        runner.run(Plan(TIME, {}), 120, lambda phase: None)
    assert Path("best.pt").read_text() == "best"


def test_experiment_trackers_are_off(folder, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    assert run(folder, "print(os.environ['WANDB_MODE'])")[0].stdout.strip() == "disabled"
