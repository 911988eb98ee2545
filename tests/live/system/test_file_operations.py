"""A table of ordinary file operations, under python and under each level of the guard."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import loaderdoctor
from loaderdoctor.measure.failures import abnormal_end
from loaderdoctor.probe.protocol.plan import TIME, Plan
from tests.live import file_operations, hosts
from tests.live.file_operations import READS, WRITES
from tests.live.hosts import needs_landlock, needs_overlay

pytestmark = [needs_landlock, pytest.mark.xdist_group("file_operations")]
TOO_LARGE = "sqlite_insert_into_a_large_file"
# Without an overlay, these end with the guard's own message.
STOPPED = [
    TOO_LARGE,
    "tokenizer_model_saved",
    "parquet_partitions",
    "arrow_file",
    "image_written_by_compiled_code",
    "extension_built_in_place",
    "program_that_reads_a_new_file",
    "program_that_makes_folders",
    "program_that_redirects",
    "program_that_copies",
    "program_that_removes",
]
STALE = "program_that_reads_a_changed_file"


def copy(source, target):
    subprocess.run(["cp", "-a", "--sparse=always", f"{source}/.", target], check=True)


def outcomes(stdout):
    return dict(line.split(" ", 1) for line in stdout.splitlines())


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The prepared folder, and what each operation gives under python."""
    prepared, used = tmp_path_factory.mktemp("prepared"), tmp_path_factory.mktemp("used")
    shutil.copy(file_operations.__file__, prepared / "train.py")
    subprocess.run([sys.executable, "train.py", "prepare"], cwd=prepared, check=True, capture_output=True)
    copy(prepared, used)
    return prepared, outcomes(
        subprocess.check_output([sys.executable, "train.py", *READS, *WRITES], cwd=used, text=True)
    )


@pytest.fixture
def expected(project, plain):
    copy(plain[0], project.path)
    return plain[1]


def run(project, names, **config):
    before, runner = project.snapshot(), project.runner("train.py", *names, **config)
    recording = runner.run(Plan(TIME, {}), 300, lambda phase: None)
    assert config.get("allow_write") or project.snapshot() == before
    return recording, runner.guard_report()


@needs_overlay
def test_with_an_overlay_all_code_sees_the_scripts_own_writes(project, expected):
    del (expected := dict(expected))[TOO_LARGE]
    recording, report = run(project, expected)
    assert outcomes(recording.stdout) == expected, recording.stderr
    actions = {write.path: write.action for write in report.diverted}
    assert (actions["data/x.npy"], actions["data/notes.txt"]) == ("removed", "changed")
    assert not report.refused and not report.unseen


def test_without_one_reads_and_most_writes_need_no_flag(project, expected):
    names = [name for name in expected if name not in (*STOPPED, STALE)]
    recording, _ = run(project, names, overlay=False)
    assert outcomes(recording.stdout) == {name: expected[name] for name in names}, recording.stderr


@pytest.mark.parametrize(
    ("name", "overlay"),
    [*((name, False) for name in STOPPED), pytest.param(TOO_LARGE, True, marks=needs_overlay)],
)
def test_any_other_write_gets_the_guards_message_and_a_flag_that_works(project, expected, name, overlay):
    recording, _ = run(project, [name], overlay=overlay)
    failure = abnormal_end(recording)
    assert failure.kind == "guard", recording.stderr
    (path,) = shlex.split(failure.message.rpartition("--allow-write")[2])
    assert (path == ".") == (name == "program_that_copies")
    recording, _ = run(project, [name], overlay=overlay, allow_write=[path])
    assert outcomes(recording.stdout) == {name: expected[name]}, recording.stderr


def test_a_program_that_would_read_the_old_file_is_never_started(project, expected):
    recording, _ = run(project, [STALE], overlay=False)
    assert not recording.stdout and abnormal_end(recording).message.endswith("--allow-write data/notes.txt")
    recording, _ = run(project, [STALE], overlay=False, allow_write=["data/notes.txt"])
    assert outcomes(recording.stdout) == {STALE: expected[STALE]}


@pytest.fixture
def home(plain):
    """Outside pytest's own folder, which only its owner may enter."""
    with tempfile.TemporaryDirectory() as top:
        os.chmod(top, 0o755)
        (Path(top) / "home/project").mkdir(parents=True)
        copy(plain[0], Path(top) / "home/project")
        yield Path(top) / "home"


@needs_overlay
@pytest.mark.parametrize("is_docker", [False, True])
def test_an_ordinary_user_gets_the_best_level_that_the_host_allows(home, plain, is_docker):
    names = ["lmdb_read_only", "sqlite_select", "lmdb_written", "sqlite_insert", "archives", "folder_renamed"]
    names += ["program_that_makes_folders"]
    command = [
        sys.executable,
        "-m",
        "loaderdoctor",
        "profile",
        "--json",
        "--out",
        "../out",
        "train.py",
        *names,
    ]
    if is_docker:  # only now: becoming another user takes a namespace too
        refuse = "import os, sys; from tests.live import hosts; hosts.refuse_namespaces()"
        command = [sys.executable, "-c", f"{refuse}; os.execv(sys.argv[1], sys.argv[1:])", *command]
    repository = Path(loaderdoctor.__file__).parent.parent
    before = sorted((home / "project").rglob("*"))
    done = subprocess.run(
        hosts.as_ordinary_user(command, home, [Path(sys.executable), Path(loaderdoctor.__file__)]),
        cwd=home / "project",
        env={"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(repository)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3, done.stderr
    failure, guard = (json.loads(done.stdout)[part] for part in ("failure", "guard"))
    assert sorted((home / "project").rglob("*")) == before and guard["level"] == "kernel"
    if is_docker:
        assert "refuses" in guard["no_overlay_because"] and failure["message"].endswith("--allow-write logs")
    else:
        assert guard["no_overlay_because"] is None
        assert outcomes(failure["output"]) == {name: plain[1][name] for name in names}
