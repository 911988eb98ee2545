"""No file and no message of a command holds a secret, wherever the script got it from."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.preload
TYPED, IN_ENVIRONMENT, IN_CONFIG, IN_SOURCE = (f"tiger{number}lily77" for number in range(4))


def leaks(done, *folders):
    files = [file for folder in folders for file in Path(folder).rglob("*") if file.is_file()]
    texts = {"printed": done.stdout + done.stderr, **{file.name: file.read_text() for file in files}}
    return [name for name, text in texts.items() if "lily77" in text]


def test_a_crash_that_echoes_them_reaches_no_output_of_a_check(project, monkeypatch):
    Path("store.json").write_text(f'{{"password": "{IN_CONFIG}"}}')
    project.write(f"""
        import json
        STORE_TOKEN = "{IN_SOURCE}"
        given = [sys.argv[2], os.environ["STORE_KEY"], *json.load(open("store.json")).values(), STORE_TOKEN]
        for batch in DataLoader(range(8)):
            raise RuntimeError("refused " + " ".join(given))
    """)
    Path("out").mkdir()
    for name, value in (("STORE_KEY", IN_ENVIRONMENT), ("GITHUB_ACTIONS", "true")):
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "out/summary")
    done = project.cli("check", "--json", "--out", "out/a", "train.py", "--store-key", TYPED)
    assert done.returncode == 3 and "::error" in done.stderr
    assert "refused *** *** *** ***" in Path("out/a/junit.xml").read_text()
    assert not leaks(done, "out")


def test_a_baseline_with_masked_lines_is_still_the_same_script(project):
    project.write(f"""
        class Rows(Dataset):
            def __init__(self, token): pass
            def __len__(self): return 4000
            def __getitem__(self, index): return time.sleep(0.002) or len("db://me:{IN_SOURCE}@db/x")
        for batch in DataLoader(Rows(token="{IN_SOURCE}"), batch_size=4): pass
    """)
    Path("out").mkdir()
    words = ["--window", "0.3", "--budget", "8", "--baseline", "out/old.json", "train.py", "--token"]
    made = project.cli("check", "--update-baseline", "--out", "out/a", *words, TYPED)
    assert made.returncode == 0 and not leaks(made, "out")
    # This is how an earlier release stored what it did not know for a secret.
    old = Path("out/old.json")
    old.write_text(old.read_text().replace("***", IN_SOURCE))
    done = project.cli("compare", "--json", "out/old.json", "out/a/result.json")
    assert done.returncode == 0 and '"differences": []' in done.stdout and not leaks(done)
