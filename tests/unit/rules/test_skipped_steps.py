import pytest

from loaderdoctor.record.base import Location
from loaderdoctor.source.skipped_steps import skips_in


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("try: f()\nexcept E: continue\nloss.backward()", [3]),
        ("if empty: break\nloss.backward()\nif quiet: continue", [2]),
        ("dist.all_reduce(empty)\nif empty: continue\nloss.backward()", []),
        ("for part in batch:\n    continue\nloss.backward()", []),
        ("if empty: continue\nlook()", []),
    ],
)
def test_only_a_rank_that_decides_alone_skips_a_step(body, lines, tmp_path):
    (script := tmp_path / "train.py").write_text("for batch in loader:\n  " + body.replace("\n", "\n  "))
    assert [one.line for one in skips_in(Location(file=str(script), line=1))] == lines
