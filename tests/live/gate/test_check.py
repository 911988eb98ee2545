"""The gate, on real repositories."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import yaml

from loaderdoctor.config.options import Config
from loaderdoctor.errors import UsageError
from loaderdoctor.probe.protocol.plan import DIAGNOSE, Plan
from loaderdoctor.system.checkout import checked_out, find_commit
from loaderdoctor.system.command import parse_command
from loaderdoctor.system.runner import ScriptRunner

ROOT = Path(__file__).parents[3]
# A pool needs no torch, which keeps each of a check's many starts short.
TRAIN = """
import time
from concurrent.futures import ThreadPoolExecutor
from ours import read
with ThreadPoolExecutor(1) as pool:
    for step in range(10**6):
        coming = pool.submit(read, step)
        time.sleep(0.04)
        coming.result()
"""
READ = "import time\ndef read(step):\n    time.sleep(float(open('data/pause').read()))\n"


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.run(
        ["git", *identity, *words], check=True, capture_output=True, text=True
    ).stdout.strip()


@pytest.fixture
def repository(project, monkeypatch):
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)
    project.write(TRAIN, torch=False)
    Path("src/ours").mkdir(parents=True)
    Path("src/ours/__init__.py").write_text(READ)
    Path(".gitignore").write_text("data/\n")
    git("init", "-qb", "main")
    git("add", ".")
    git("commit", "-qm", "start")
    Path("data").mkdir()
    Path("data/pause").write_text("0.01")
    return project


def editable_install(folder):
    """As setuptools makes one: a finder that maps the package to the working tree."""
    venv.create(folder, symlinks=True)
    (packages,) = Path(folder).glob("lib/*/site-packages")
    (packages / "ours.pth").write_text("import our_finder")
    (packages / "our_finder.py").write_text(f"""
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "ours":
            return importlib.util.spec_from_file_location(name, {os.path.abspath("src/ours/__init__.py")!r})
sys.meta_path.append(Finder)""")
    return f"{folder}/bin/python"


def test_dearer_loading_is_caught_behind_a_slow_step_and_the_repository_is_untouched(repository, monkeypatch):
    Path("train.py").write_text(Path("train.py").read_text() + "# stashed")
    git("stash")
    Path("staged.txt").write_text("half done")
    git("add", "staged.txt")
    Path("src/ours/__init__.py").write_text(READ + "    time.sleep(0.012)\n")
    for name, value in {
        "GITHUB_ACTIONS": "true",
        "GITHUB_STEP_SUMMARY": "../summary",
        "GITHUB_WORKSPACE": ".",
    }.items():
        monkeypatch.setenv(name, value)
    python, before = editable_install("../env"), repository.snapshot()
    done = repository.cli(
        "check", "--against", "HEAD", "--python", python, "--window", "0.3", "--out", "../out", "train.py"
    )
    assert done.returncode == 1, done.stdout + done.stderr
    assert repository.snapshot() == before
    assert "::error file=src/ours/__init__.py,line=4," in done.stdout
    assert "Loading a sample went from" in Path("../summary").read_text()
    assert "<failure" in Path("../out/junit.xml").read_text()


ZIPPED = """
    class Data(Dataset):
        def __init__(self, cost): self.cost = cost
        def __len__(self): return 100_000
        def __getitem__(self, index):
            time.sleep(self.cost)
            return torch.ones(1 + index % 1000)
    first = DataLoader(Data(0.002), shuffle=True)
    second = DataLoader(Data({cost}))
    val = DataLoader(Data({cost}))
    weight = torch.zeros((), requires_grad=True)
    for x, y in zip(first, second):
        (weight * x.sum() * y.sum()).backward()
    for x in val:
        pass
"""


@pytest.mark.preload("torch")
def test_zipped_and_validation_loaders_are_compared_on_the_same_samples(repository):
    repository.write(ZIPPED.format(cost=0.001))
    git("commit", "-qam", "loaders")
    repository.write(ZIPPED.format(cost=0.02))
    result = repository.measure("check", "--against", "HEAD", "train.py", status=1)
    failed = {item["name"] for item in result["check"]["items"] if item["outcome"] == "regression"}
    assert "second: Loading a sample" in failed
    # The check ends at its first sure regression, which need not be this one.
    dearer = {item["name"] for item in result["check"]["items"] if (item["ratio"] or 0) > 2}
    assert ("val: Loading a sample" in dearer) == (result["guard"]["level"] == "kernel")
    sides = result["check"]["earlier_runs"], result["runs"]
    old, new = ([run["heads"][0]["batch_bytes"] for run in side[1:]] for side in sides)
    assert old == new and old[0] != old[1]


@pytest.mark.preload()
def test_named_scripts_with_baselines_and_budgets(repository, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "src")
    config = """window = 0.3
        out = "../out"
        threshold = 0.5
        [scripts.one]
        command = "train.py"
        baseline = "ci/one.json"
        [scripts.two]
        command = "train.py --other"
        min_samples_per_second = 1000"""
    Path("loaderdoctor.toml").write_text(config)
    assert repository.cli("check", "--update-baseline", "--out", "../first", "one").returncode == 0
    done = repository.cli("check", "--json")
    assert [result["check"]["outcome"] == "regression" for result in json.loads(done.stdout)] == [False, True]
    assert done.returncode == 1 and "min_samples_per_second" in Path("../out/check.md").read_text()
    Path("data/pause").write_text("0.03")
    assert repository.cli("check", "--out", "../first", "train.py").returncode == 1
    assert repository.cli("check", "--baseline", "../first", "--out", "../first", "train.py").returncode == 2
    Path("data/pause").unlink()
    assert repository.cli("check", "--out", "../first", "one").returncode == 3


def test_the_copy_has_the_commits_files_and_todays_data(repository):
    Path("settings.yaml").write_text("old")
    Path("gone.txt").write_text("kept")
    git("add", ".")
    git("commit", "-qm", "more")
    Path("settings.yaml").write_text("new")
    git("rm", "-q", "gone.txt")
    Path("src/added.py").touch()
    git("add", "src/added.py")
    Path("src/pictures").mkdir()
    Path("src/pictures/cat.jpg").touch()
    Path("../beside").write_text("data")
    with checked_out(*find_commit("main")) as checkout:
        names = ("settings.yaml", "gone.txt", "data/pause", "../beside")
        assert [(checkout.copy / name).read_text() for name in names] == ["old", "kept", "0.01", "data"]
        assert [file.name for file in (checkout.copy / "src").rglob("*.jpg")] == ["cat.jpg"]
        assert not (checkout.copy / "src/added.py").exists()
        assert (
            checkout.moved(f"--config={os.path.abspath('settings.yaml')}")
            == f"--config={checkout.copy}/settings.yaml"
        )
        assert checkout.moved(os.path.abspath("data")) == os.path.abspath("data")
    assert not checkout.copy.exists() and Path("data/pause").exists()


def test_after_a_plain_install_each_side_still_imports_its_own_code(repository):
    venv.create("../env", symlinks=True)
    (packages,) = Path("../env").glob("lib/*/site-packages")
    shutil.copytree("src/ours", packages / "ours")
    (packages / "ours-1.dist-info").mkdir()
    (packages / "ours-1.dist-info/direct_url.json").write_text(json.dumps({"url": repository.path.as_uri()}))
    (packages / "ours-1.dist-info/RECORD").write_text("ours/__init__.py,,\n")
    command = parse_command(["--", "../env/bin/python", "-c", "import ours; print(ours.__file__)"], None)
    with checked_out(*find_commit("main")) as checkout:
        for side in (checkout, checkout.working_tree()):
            recording = ScriptRunner(command, Config(), checkout=side).run(
                Plan(DIAGNOSE, {}), 60, lambda phase: None
            )
            assert recording.stdout.strip() == str(side.copy / "src/ours/__init__.py"), recording.stderr


def test_a_shallow_clone_is_told_what_to_fetch(repository, monkeypatch):
    git("checkout", "-qb", "change")
    git("commit", "-qm", "later", "--allow-empty")
    git("clone", "-q", "--depth=1", repository.path.as_uri(), "../shallow")
    monkeypatch.chdir("../shallow")
    for ref in ("origin/main", "main", "HEAD~1"):
        with pytest.raises(UsageError, match="shallow clone") as error:
            find_commit(ref)
        git(*str(error.value).splitlines()[0].partition(": git ")[2].split())
        assert find_commit(ref)[1] == git("-C", str(repository.path), "rev-parse", "main")


def run_action(temporary, **given):
    (step,) = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    runner = {"RUNNER_TEMP": str(temporary), "GITHUB_OUTPUT": str(temporary / "output"), "PYTHONPATH": "src"}
    given.setdefault("GITHUB_WORKSPACE", os.getcwd())
    as_on_macos = "enable -n mapfile readarray\n"
    return subprocess.run(
        ["bash", "-eo", "pipefail", "-c", as_on_macos + step["run"]],
        env={**os.environ, **dict.fromkeys(step["env"], ""), **given, **runner},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("depth", [["--depth=1"], []])
@pytest.mark.parametrize(
    ("event", "checked_out", "wanted"),
    [
        ("pull_request", "merge", "target"),
        ("pull_request", "head", "fork"),  # which is itself a merge, of the target as it was then
        ("merge_group", "merge", "target"),
        ("merge_group", "target", "start"),  # a queue that rebases
        ("push", "merge", "start"),
    ],
)
def test_the_commit_that_the_action_compares_with(
    repository, tmp_path, monkeypatch, depth, event, checked_out, wanted
):
    def commit(name, *parents):
        commits[name] = git(
            "commit-tree", "HEAD^{tree}", "-m", name, *(f"-p{commits[one]}" for one in parents)
        )
        git("branch", name, commits[name])

    commits = {"start": git("rev-parse", "HEAD")}
    commit("change", "start")
    commit("fork", "start")
    commit("head", "change", "fork")
    commit("target", "fork")
    commit("later", "target")  # the target branch has moved on since the merge was made
    commit("merge", "target", "head")
    git("clone", "-q", *depth, "--single-branch", "-b", checked_out, repository.path.as_uri(), "../clone")
    monkeypatch.chdir("../clone")
    python = tmp_path / "python"  # it prints the commit that `check` was given, if the clone has that
    python.write_text('#!/bin/sh\n[ "$1" = -I ] || git rev-parse --verify "$7^{commit}"\n')
    python.chmod(0o755)
    pull = {"PULL_HEAD": commits["head"], "PULL_TARGET": "later"} if event == "pull_request" else {}
    done = run_action(tmp_path, EVENT=event, BASE=commits["start"], PYTHON=str(python), **pull)
    assert done.stdout.strip() == commits[wanted], done.stderr


@pytest.mark.parametrize(("workspace", "is_trusted"), [("..", True), ("../..", True), (".", False)])
def test_the_action_trusts_a_checkout_of_another_user_only_in_its_workspace(
    repository, tmp_path, monkeypatch, workspace, is_trusted
):
    git("init", "-q", "data")
    monkeypatch.chdir("src")
    settings, python = tmp_path / "settings", tmp_path / "python"
    settings.write_text("[user]\nname = kept\n")
    python.write_text("""#!/bin/sh
        [ "$1" = -I ] && exit
        git config user.name
        for folder in . ../data; do git -C $folder rev-parse --is-inside-work-tree || echo refused; done""")
    python.chmod(0o755)
    as_in_a_container = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_GLOBAL": str(settings)}
    done = run_action(tmp_path, PYTHON=str(python), GITHUB_WORKSPACE=workspace, **as_in_a_container)
    assert done.stdout.split() == ["kept", "true" if is_trusted else "refused", "refused"], done.stderr
    assert settings.read_text() == "[user]\nname = kept\n"


def test_the_actions_own_script_fetches_the_base_and_checks(repository, tmp_path, monkeypatch):
    base = git("rev-parse", "HEAD")
    Path("src/ours/__init__.py").write_text(READ + "    time.sleep(0.012)\n")
    git("add", "-f", ".", "data")
    git("commit", "-qm", "dearer")
    Path("data/pause").write_text("0.01")
    git("clone", "-q", "--depth=1", repository.path.as_uri(), "../shallow")
    monkeypatch.chdir("../shallow")
    git("rm", "-q", "--cached", "data/pause")
    done = run_action(
        tmp_path, COMMAND="train.py 'a b'", BASE=base, OPTIONS="--window 0.3", PYTHON=sys.executable
    )
    assert done.returncode == 1, done.stdout + done.stderr
    result = json.loads(
        Path((tmp_path / "output").read_text().strip().removeprefix("reports="), "result.json").read_text()
    )
    assert result["command"] == ["train.py", "a b"] and base[:9] in result["check"]["against"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_actionlint_takes_the_workflow_and_its_use_of_the_action(project):
    git("init", "-q")
    workflow = (ROOT / "examples/ci/github.yml").read_text()
    Path(".github/workflows").mkdir(parents=True)
    Path("tools/loaderdoctor").mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", "tools/loaderdoctor")
    for text, status in ((workflow, 0), (workflow.replace("command:", "script:"), 1)):
        Path(".github/workflows/loading.yml").write_text(text)
        assert subprocess.run(["actionlint"]).returncode == status


@pytest.mark.preload("torch")
def test_a_loop_with_no_loader_is_checked_on_what_it_prepares(project):
    script = """
        def get_batch():
            time.sleep({cost})
            return torch.ones(4)
        model = torch.nn.Linear(4, 1)
        for step in range(10**9):
            model(get_batch()).sum().backward()
            time.sleep(0.005)
    """
    project.write(script.format(cost=0.005))
    project.measure("profile", "--out", "../before", "train.py")
    project.write(script.format(cost=0.05))
    items = project.measure("check", "--baseline", "../before", "train.py", status=1)["check"]["items"]
    assert (items[0]["name"], items[0]["outcome"]) == ("Preparing data in the loop", "regression")
    assert items[0]["location"]["line"] == project.line_of("time.sleep(0.05)")
