import json
import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import yaml

SAMPLE = Path(__file__).parents[3] / "reports" / "sample"


def test_a_sweep_advises_workers_and_run_applies_them(project):
    project.write("""
        class Slow(Dataset):
            def __len__(self): return 40
            def __getitem__(self, index):
                time.sleep(0.1)
                return index
        batches = iter(DataLoader(Slow()))
        for batch in batches:
            torch.save(batch, "best.pt")
        print("workers:", batches._num_workers, sys.argv[1:])
        sys.exit(int(os.environ.get("STATUS", 0)))
    """)
    Path("best.pt").write_text("weeks of training")
    before = project.snapshot()
    axes = ["--workers", "0,4", "--executor", "process", "--start-method", "fork,spawn", "--omp-threads", "1"]
    result = project.measure("sweep", *axes, "train.py")
    assert project.snapshot() == before
    assert result["recommendation"]["settings"]["num_workers"] == 4, result["no_recommendation_because"]
    assert "__main__" in next(trial["reason"] for trial in result["trials"] if trial["status"] == "skipped")
    assert {"report.html", "report.md", "result.json", "fix.patch", "trials.csv"} <= set(os.listdir("../out"))
    subprocess.run(["git", "apply", "--check", "../out/fix.patch"], check=True)
    resumed = project.measure("sweep", "--resume", *axes, "train.py")
    assert resumed["trials"][0] == result["trials"][0]
    assert resumed["script_starts"] == result["script_starts"] + 3  # Only the fix is proved again.

    real = project.start(
        "run", "--with", "../out/result.json", "train.py", "--json", env={**os.environ, "STATUS": "7"}
    )
    assert (real.communicate()[0], real.returncode) == ("workers: 4 ['--json']\n", 7)
    assert project.snapshot() != before


def test_run_without_a_recommendation_runs_the_script_as_it_is(project):
    Path("result.json").write_text('{"schema_version": 1, "verdict": "compute-bound"}')
    project.write("import os; print(input()); os.kill(os.getpid(), 15)", torch=False)
    done = project.start(
        "run", "--with", "result.json", "--", sys.executable, "-u", "train.py", stdin=subprocess.PIPE
    )
    assert (done.communicate("hello\n")[0], done.returncode) == ("hello\n", -15)


def test_an_awkward_script_in_an_environment_without_loaderdoctor(project, monkeypatch):
    venv.create("../bare", symlinks=True)
    (packages,) = Path("../bare").glob("lib/*/site-packages")
    (packages / "torch.pth").write_text(site.getsitepackages()[0])
    project.write("MARK = 1", "own/sitecustomize.py", torch=False)
    monkeypatch.setenv("PYTHONPATH", "own")
    monkeypatch.setenv("MY_SETTING", "not for the report")
    project.write(
        """
        import sitecustomize
        assert sitecustomize.MARK and "bare" in sys.executable and input() == "piped"
        assert sys.argv[1:] == ["--out", "--api-key", "hunter2"]
        os.chdir("/")
        for _ in range(300): sys.stdout.buffer.write(b"\\xff" * 10**6)
        list(DataLoader(range(9)))
        sys.exit()
        """,
        "mes données/entraîne.py",
    )
    words = ["--python", "../bare/bin/python", "mes données/entraîne.py", "--out", "--api-key", "hunter2"]
    result = project.measure("profile", *words, stdin="piped\n")
    assert result["loaders"][0]["created_at"]["file"] == "mes données/entraîne.py"
    for file in Path("../out").iterdir():
        assert "hunter2" not in file.read_text() and "not for the report" not in file.read_text()


def test_a_crash_shows_the_scripts_own_traceback(project):
    project.write("def main():\n    open('missing.csv')\nmain()", "app/train.py", torch=False)
    done = project.cli("sweep", "-m", "app.train", "--json")
    assert done.returncode == 3
    assert (
        f"line {project.line_of('missing', 'app/train.py')}, in main" in done.stdout
        and "FileNotFoundError" in done.stdout
    )
    assert "loaderdoctor/probe" not in done.stdout
    (saved,) = Path("reports").glob("app.train-*/result.json")
    assert json.loads(saved.read_text())["verdict"] == "failed"


@pytest.mark.parametrize(("flags", "message"), [([], "built no torch DataLoader"), (["-I"], "without -I")])
def test_a_script_that_shows_no_data(project, flags, message):
    project.write("pass", torch=False)
    assert (
        message
        in project.measure("sweep", "--", sys.executable, *flags, "train.py", status=3)["failure"]["message"]
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sweep"], "Name what to run"),
        (["sweep", "gone.py"], "no script 'gone.py'"),
        (["sweep", "notes.ipynb"], "nbconvert"),
        (["sweep", "python", "train.py"], "put -- before it"),
        (["sweep", "--workers", "two", "train.py"], "--workers cannot be 'two'"),
        (["sweep", "--wokers", "2", "train.py"], "--wokers"),
        (["sweep", "--python", "nowhere", "train.py"], "not a program"),
        (["sweep", "--out", ".", "train.py"], "left alone"),
        (["sweep", "--resume", "train.py"], "no sweep of this command"),
        (["check"], "Name a script to check"),
        (["check", "--baseline", "gone.json", "train.py"], "--update-baseline"),
        (["check", "--baseline", "train.py", "--update-baseline", "train.py"], "left alone"),
        (["check", "--markdown", "train.py", "train.py"], "would replace train.py"),
        (["check", "--threshold", "1.5", "train.py"], "1.5% or 150%"),
        (["check", "--against", "main", "train.py"], "needs a git repository"),
        (["run", "--with", "gone.json", "train.py"], "Cannot read gone.json"),
    ],
)
def test_wrong_usage_runs_nothing_and_writes_nothing(project, words, message):
    project.write("open('ran', 'w')", torch=False)
    before = project.snapshot()
    done = project.cli(*words)
    assert (done.returncode, project.snapshot()) == (2, before)
    assert message in done.stderr


def test_report_writes_the_sample_again(project):
    assert project.cli("report", "--out", "again", str(SAMPLE / "result.json")).returncode == 0
    for name in ("report.md", "report.html"):
        assert Path("again", name).read_text() == (SAMPLE / name).read_text()


def test_machine(project):
    assert json.loads(project.cli("machine", "--json").stdout)["cpu_mask"] == sorted(os.sched_getaffinity(0))
    assert "CPU quota" in project.cli("machine").stdout


def test_help_imports_nothing_heavy():
    code = "import sys, loaderdoctor.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pydantic", "scipy", "pandas"} & set(modules)


def test_explain_and_the_docs_page_come_from_the_rules(project):
    assert project.cli("explain", "--markdown").stdout == (SAMPLE.parents[1] / "docs/findings.md").read_text()
    assert "more workers than CPUs" in " ".join(project.cli("explain", "IO_WAIT").stdout.split())
    assert "worker-hang" in project.cli("explain").stdout
    wrong = project.cli("explain", "iowait")
    assert wrong.returncode == 2 and "nearest is io-wait" in wrong.stderr


@pytest.mark.preload("torch")
def test_a_lifted_mask_is_that_of_the_job_that_trains(project):
    project.write("""
        if os.environ.get("NARROW"): os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        list(DataLoader(range(9)))
        print(sorted(os.sched_getaffinity(0)))
    """)
    result = project.measure("profile", "train.py")
    result["recommendation"] = {"settings": {"cpu_affinity": [4000]}, "speedup": 2, "interval": [1.5, 2.5]}
    Path("result.json").write_text(json.dumps(result))
    real = project.start("run", "--with", "result.json", "train.py", env={**os.environ, "NARROW": "1"})
    assert real.communicate() == (f"{sorted(os.sched_getaffinity(0))}\n", "")


def test_a_closed_pipe_keeps_the_verdict(project):
    reader, writer = os.pipe()
    os.close(reader)
    results = [str(SAMPLE / "result.json")] * 2
    done = project.start("compare", "--junit", "j.xml", "--markdown", "/dev/stdout", *results, stdout=writer)
    os.close(writer)
    assert (done.communicate()[1], done.returncode) == ("", 0) and Path("j.xml").exists()


def test_a_script_is_measured_with_every_standard_stream_closed(project):
    project.write("raise SystemExit('its own crash')", torch=False)
    words = [sys.executable, "-m", "loaderdoctor", "sweep", "--json", "--out", "../out", "train.py"]
    assert subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *words]).returncode == 3
    assert "its own crash" in json.loads(Path("../out/result.json").read_text())["failure"]["output"]


def test_the_action_says_that_a_fault_is_no_verdict(project, tmp_path):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\n[ "$1" = -I ] || exit 4\n')
    python.chmod(0o755)
    (step,) = yaml.safe_load((SAMPLE.parents[1] / "action.yml").read_text())["runs"]["steps"]
    given = {"PYTHON": str(python), "RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": os.devnull}
    given["GITHUB_WORKSPACE"] = str(project.path)
    environment = {**os.environ, **dict.fromkeys(step["env"], ""), **given}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", step["run"]], env=environment, capture_output=True
    )
    assert done.returncode == 4 and b"::error title=loaderdoctor::A fault" in done.stdout
