"""What 27246d5 stored opens whole, and its patches still run on today's cache helpers."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from loaderdoctor.result import Result

from .conftest import lost
from .test_stored_files import read, unknown_keys

PROJECT = Path(__file__).with_name("v2") / "project"
HELPERS = {"photos": "CachedPrefix", "spectra": "shared_cache", "boxes": "PackedList"}
RESULTS = [f"{folder}/result.json" for folder in (*HELPERS, "profile", "verify", "check", "attach")]


@pytest.mark.parametrize("name", [*RESULTS, "baseline.json"])
def test_a_result_opens_whole_and_is_reported(cli, stored, name):
    shutil.copytree(PROJECT, stored.path, dirs_exist_ok=True)
    assert unknown_keys(Result.model_validate(read(name))) == []
    assert lost(read(name), json.loads(cli("report", name, "--out", "again", "--json").stdout)) == []


@pytest.mark.parametrize("script", HELPERS)
def test_a_patch_with_a_cache_helper_gives_the_sum_that_it_gave(project, script):
    shutil.copytree(PROJECT, project.path, dirs_exist_ok=True)
    assert HELPERS[script] in Path(script, "fix.patch").read_text()
    subprocess.run(["git", "apply", f"{script}/fix.patch"], check=True)
    short = {**os.environ, "EPOCHS": "2", "BOXES": "2000"}
    done = subprocess.run([sys.executable, f"{script}.py"], env=short, capture_output=True, text=True)
    assert done.stderr == ""
    assert float(done.stdout) == pytest.approx(float(Path(script, "sum.txt").read_text()), rel=1e-6)
