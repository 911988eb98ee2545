"""`loaderdoctor monitor`, on real runs."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from loaderdoctor.record.store import load_result

TRAINS = """
    import pickle, random, loaderdoctor
    pickle.dumps([torch.save, torch.autograd.backward])
    class Rows(Dataset):
        def __init__(self, count): self.count = count
        def __len__(self): return self.count
        def __getitem__(self, index):
            time.sleep(0.004)
            return torch.rand(4) + random.random()
    torch.manual_seed(0); random.seed(0)
    model = torch.nn.Linear(4, 1)
    for epoch in range(2):
        for batch in DataLoader(Rows(120), 4, shuffle=True, num_workers=1):
            model(batch).sum().backward()
            model.weight.data -= 0.01 * model.weight.grad
        with torch.no_grad():
            for batch in DataLoader(Rows(120), 60): model(batch)
        torch.save(model.state_dict(), "model.pt")
        with open("../figures", "a") as log: print(loaderdoctor.loading_figures().get("batches"), file=log)
    print(model.weight.tolist(), random.random())
    sys.exit(5)
"""


def test_a_monitored_run_is_the_scripts_own_and_leaves_its_record(project):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    project.write(TRAINS)
    plain = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True)
    logs = "--jsonl", "../wait.jsonl", "--tensorboard", "../board"
    done = project.cli("monitor", "--out", "../out", *logs, "train.py")
    assert (done.stdout, done.stderr, done.returncode) == (plain.stdout, plain.stderr, 5)
    assert Path("../figures").read_text().split() == ["None", "None", "30.0", "30.0"]
    result = json.loads(project.cli("report", "--json", "../out").stdout)
    assert [(one["trains"], one["batches_seen"]) for one in result["loaders"]] == [(True, 60), (False, 4)]
    marks = {mark for period in result["history"]["periods"] for mark in period["marks"]}
    assert marks == {"epoch", "evaluation", "checkpoint"} and not result["history"]["is_running"]
    assert result["verdict"] == "input-bound" and result["baseline"]["read"]["blocked"] > 0
    assert result["baseline"]["worker_starts"] == 2 and result["baseline"]["observed"]["shutdown"] > 0
    entries = [json.loads(line) for line in Path("../wait.jsonl").read_text().splitlines()]
    assert sum(one["batches"] for one in entries) == entries[-1]["step"] == 60
    assert EventAccumulator("../board").Reload().Scalars("loading/wait_share")[-1].step == 60
    assert "no figures to compare" in project.cli("compare", "../out", "../out").stderr


def test_the_record_can_be_read_meanwhile_and_survives_a_kill(project):
    project.write("""
        for batch in DataLoader(range(100_000)): time.sleep(0.01)
    """)
    job = project.start("monitor", "--out", "../out", "train.py")
    try:
        while not list(Path("../out/record").glob("*.json")):
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.1)
        assert "still running" in " ".join(project.cli("report", "../out").stdout.split())
    finally:
        job.kill()
    assert job.communicate() == ("", "") and job.returncode == -signal.SIGKILL
    while json.loads(Path("../out/result.json").read_text())["history"]["is_running"]:
        time.sleep(0.1)
    assert "killed or crashed" in json.loads(Path("../out/result.json").read_text())["notes"][0]


def test_a_fault_of_ours_and_a_lost_folder_do_not_stop_the_training(project):
    project.write("""
        import shutil
        shutil.rmtree("../out")
        sys.modules["_loaderdoctor_probe.monitor.diary"].Diary.note_backward = None
        weight = torch.ones(1, requires_grad=True)
        for batch in DataLoader(range(5)): (weight * batch).sum().backward()
        print(weight.grad)
    """)
    done = project.cli("monitor", "--out", "../out", "train.py")
    assert (done.stdout, done.stderr, done.returncode) == ("tensor([10.])\n", "", 0)


@pytest.mark.parametrize(
    ("log", "said"), [("train.py", "other than JSON Lines"), ("no/wait", "Cannot write")]
)
def test_a_log_that_cannot_be_used_is_refused_before_the_training(project, log, said):
    project.write("print('trained')", torch=False)
    before, done = project.snapshot(), project.cli("monitor", "--jsonl", log, "train.py")
    assert (done.returncode, done.stdout, project.snapshot()) == (2, "", before) and said in done.stderr


def test_a_restart_or_another_machine_with_the_same_command_gets_a_folder_of_its_own(project):
    project.write("print('trained')", torch=False)
    jobs = [project.start("monitor", "--out", "../out", "train.py") for _ in range(2)]
    said = [job.communicate() for job in jobs]
    restarted = project.cli("monitor", "--out", "../out", "train.py")
    assert [one[0] for one in said] + [restarted.stdout] == ["trained\n"] * 3
    assert sorted(one.parent.name for one in Path("..").glob("out*/record")) == ["out", "out-2", "out-3"]
    assert "goes to" in restarted.stderr and "out-3" in restarted.stderr


def test_a_sweeps_advice_is_applied_and_recorded(project):
    sample = Path(__file__).parents[3] / "reports" / "sample" / "result.json"
    project.write("""
        batches = iter(DataLoader(range(20)))
        for batch in batches: pass
        print(batches._num_workers)
    """)
    advice = load_result(sample)
    advice.tuned_loader.key = project.measure("profile", "train.py")["loaders"][0]["key"]
    advice.recommendation.settings = {"executor": "process", "num_workers": 2}
    Path("../advice.json").write_text(advice.model_dump_json())
    assert project.cli("monitor", "--with", "../advice.json", "--out", "../real", "train.py").stdout == "2\n"
    result = json.loads(project.cli("report", "--json", "../real").stdout)
    assert result["loaders"][0]["settings"]["num_workers"] == 2


def test_the_compiler_leaves_the_hooks_alone(project):
    project.write("""
        import torch._dynamo.convert_frame as frames
        weight = torch.ones(4, requires_grad=True)
        @torch.compile(backend="eager")
        def step(batches): (weight * next(batches)).sum().backward()
        batches = iter(DataLoader(torch.rand(8, 4), 2))
        for _ in range(4): step(batches)
        files = {code().co_filename for code in frames.output_codes.seen if code()}
        print(any("train.py" in one for one in files), any("loaderdoctor/probe" in one for one in files))
    """)
    done = project.cli("monitor", "--out", "../out", "train.py")
    assert done.stdout == "True False\n" and "Dynamo does not know" not in done.stderr


@pytest.mark.parametrize(("kind", "verdict"), [("Queue", "input-bound"), ("SimpleQueue", "inconclusive")])
def test_a_loop_that_starves_behind_its_own_thread_is_never_called_healthy(project, kind, verdict):
    project.write(f"""
        import queue, threading, loaderdoctor
        class Rows(Dataset):
            def __len__(self): return 20
            def __getitem__(self, index):
                time.sleep(0.05)
                return index
        ready, weight = queue.{kind}(), torch.ones(1, requires_grad=True)
        def fill():
            for batch in DataLoader(Rows()): ready.put(batch)
            ready.put(None)
        threading.Thread(target=fill).start()
        while (batch := ready.get()) is not None: (weight * batch).sum().backward()
        print(loaderdoctor.loading_figures()["wait_share"])
    """)
    done = project.cli("monitor", "--out", "../out", "--jsonl", "../wait.jsonl", "train.py")
    assert done.returncode == 0
    result = json.loads(project.cli("report", "--json", "../out").stdout)
    assert (result["verdict"], result["baseline"]["batches_seen"]) == (verdict, 20)
    last = json.loads(Path("../wait.jsonl").read_text().splitlines()[-1])
    assert ("wait_share" in last, done.stdout == "nan\n") == (kind == "Queue", kind != "Queue")


def test_every_stage_of_a_run_is_followed_and_only_checkpoints_are_marked(project):
    project.write("""
        import io, pickle, loaderdoctor
        weight, saved = torch.ones(1, requires_grad=True), []
        monitor = sys.modules["_loaderdoctor_probe.monitor"]._monitor
        def run(count, trains):
            for batch in DataLoader(range(count)):
                if trains: (weight * batch).sum().backward()
        for epoch in range(40):
            run(10 + epoch, True)
            run(500, False)
        print(loaderdoctor.loading_figures()["batches"])
        for first, second in zip(DataLoader(torch.ones(7)), DataLoader(torch.ones(8))):
            (weight * first * second).sum().backward()
        print(loaderdoctor.loading_figures()["batches"])
        monitor.diary.note_saving = saved.append
        pickle.dumps(weight); print(len(saved))
        torch.save(weight, io.BytesIO()); torch.save(weight, f="weight.pt"); print(len(saved))
    """)
    done = project.cli("monitor", "--out", "../out", "--jsonl", "../wait.jsonl", "train.py")
    steps = sum(range(10, 50))
    assert list(map(float, done.stdout.split())) == [steps, 7, 0, 2]
    result = json.loads(project.cli("report", "--json", "../out").stdout)
    assert [(one["trains"], one["batches_seen"]) for one in result["loaders"]] == [
        (True, steps),
        (False, 40 * 500),
        (True, 7),
        (True, 7),
    ]
    logged = json.loads(Path("../wait.jsonl").read_text().splitlines()[-1])
    assert result["baseline"]["batches_seen"] == logged["step"] == steps + 7
    assert len(json.loads(next(Path("../out/record").glob("*.json")).read_text())["loops"]) == 16 + 2
