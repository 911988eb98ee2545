"""What a trial downloads or compiles serves later trials of the same code, and never reaches the disk."""

import gc
import os

import pytest

from loaderdoctor.probe.protocol.plan import AUDIT, TIME, Plan
from loaderdoctor.record.version import Version
from tests.live import servers
from tests.live.hosts import needs_landlock, needs_overlay

pytestmark = [needs_landlock, pytest.mark.preload("torch", "huggingface_hub.errors")]
SCRIPT = """
import subprocess, urllib.request
from pathlib import Path
from huggingface_hub import hf_hub_download
server, cache = sys.argv[1], Path(os.environ['XDG_CACHE_HOME'])
def make(name, file, work=lambda file: file.write_text('made')):
    if not file.exists():
        print(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        work(file)
make('compiled', Path(os.environ.get('TRITON_CACHE_DIR', Path.home() / '.triton/cache'), 'a/kernel.so'),
     lambda file: subprocess.run(['cp', 'train.py', file], check=True))
subprocess.run('cd $TMPDIR && mkdir -p torchinductor_$(id -un)/headers/$$', shell=True, check=True)
make('downloaded', Path('data/raw/digits.gz'),
     lambda file: urllib.request.urlretrieve(f'{server}/digits.gz', file))
make('weights', Path(torch.hub.get_dir(), 'checkpoints/net.pth'),
     lambda file: torch.hub.download_url_to_file(f'{server}/net.pth', str(file), progress=False))
subprocess.run(['cmp', hf_hub_download('lab/net', 'vocab', endpoint=server), '../vocab'], check=True)
make('prepared', cache / 'clips/index')
make('untrained', cache / 'first/init.pt')
make('log', Path('runs/log'))
for _ in DataLoader(range(2)):
    time.sleep(0.02)
make('trained', cache / 'runs/state')
(cache / 'last.pt').write_text('barely trained')
"""
STRAY = ["untrained", "log", "trained"]
ALL = ["compiled", "downloaded", "weights", "prepared", *STRAY]


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/last.pt").write_text("three days")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    for name in ("HF_HUB_OFFLINE", "HF_HOME", "TORCH_HOME", "TRITON_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def made(runner, version=None, mode=TIME):
    recording = runner.run(Plan(mode, {}), 120, lambda phase: None, version)
    assert not recording.exit_status, recording.stderr
    return recording.stdout.split()


@pytest.mark.parametrize("overlay", [False, pytest.param(True, marks=needs_overlay)])
def test_downloads_and_builds_carry_over_within_a_version_and_checkpoints_never(
    project, home, overlay, monkeypatch
):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    script = project.write(SCRIPT)
    with servers.web_server() as server:
        server.content = bytes(1_000_000)
        (home / "vocab").write_bytes(server.content)
        before, runner = sorted(home.rglob("*")), project.runner("train.py", server.url, overlay=overlay)
        assert (made(runner), made(runner)) == (ALL, STRAY)
        assert sum(line.startswith("GET") and line.endswith("vocab") for line in server.seen) == 1
        assert made(runner, Version({str(script): script.read_bytes() + b"# edited"})) == ALL
        assert made(runner, mode=AUDIT)[:2] == ["prepared", "untrained"]
        assert made(runner) == STRAY
    assert sorted(home.rglob("*")) == before and (home / "cache/last.pt").read_text() == "three days"
    report, shelves = runner.guard_report(), runner.guard.reuse._place
    assert report.diverted[0].path == "~/cache/last.pt" and "data" in report.suggest_allow
    del runner, project.runners[:]
    gc.collect()
    assert not shelves.exists()


def test_a_script_that_refuses_its_earlier_folder_is_started_again_without_it(project, home):
    project.write("""
        folder = os.environ['XDG_CACHE_HOME'] + '/experiment'
        os.mkdir(folder)
        open(folder + '/config', 'w').close()
        time.sleep(0.02)
        list(DataLoader(range(2)))
    """)
    runner = project.runner()
    recordings = [runner.run(Plan(TIME, {}), 120, lambda phase: None) for _ in range(3)]
    assert [(one.exit_status, one.restarts) for one in recordings] == [(0, 0), (0, 1), (0, 0)]


def test_an_allowed_cache_is_kept(project, home):
    project.write("import os; os.system('mkdir -p ~/.triton/cache/a')", torch=False)
    made(project.runner(overlay=False, allow_write=["~/.triton"]))
    assert os.path.isdir(home / ".triton/cache/a")
