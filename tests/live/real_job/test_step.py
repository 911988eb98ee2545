"""`--step`, on a script whose own step is far slower than the one asked for."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.preload("torch")


def test_a_sweep_tunes_for_the_step_that_it_is_given(project):
    project.write("""
        class Rows(Dataset):
            def __len__(self): return 4000
            def __getitem__(self, index):
                time.sleep(0.03)
                return index
        loader = DataLoader(Rows(), shuffle=True, num_workers=1)
        for batch in loader: time.sleep(0.1)
    """)
    result = project.measure("sweep", "--step", "8ms", "train.py")
    baseline = result["baseline"]
    assert baseline["assumed_step"] == 0.008 and baseline["own_step"] >= 0.1
    assert result["verdict"] == "input-bound" and result["recommendation"]["settings"]["num_workers"] > 1
    report = Path("../out/report.md").read_text()
    assert "With a step of 8.0 ms" in report and "each GPU needs at least" in report
