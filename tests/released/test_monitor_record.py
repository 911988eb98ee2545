"""What `monitor` of 27246d5 left behind still gives that release's figures."""

import fcntl
import json
import os
import shutil
import threading
from pathlib import Path

from .conftest import lost

MONITOR = Path(__file__).with_name("v2") / "monitor"


def test_a_record_whose_reports_were_never_written_opens_whole(cli, stored):
    shutil.copytree(MONITOR, stored.path, dirs_exist_ok=True)
    (record,) = Path("begun/record").iterdir()
    record.write_text(record.read_text().replace("/mnt/", f"{stored.path}/"))
    then = json.loads(Path("ended/result.json").read_text())
    assert lost(then, json.loads(cli("report", "--json", "ended").stdout)) == []
    now = json.loads(cli("report", "--json", "begun").stdout)
    parts = ("verdict", "seconds", "loaders", "baseline", "history")
    assert lost({part: then[part] for part in parts}, now) == []
    assert [one["id"] for one in now["findings"]] == [one["id"] for one in then["findings"]]


def test_report_waits_while_the_monitor_writes_its_own_reports(cli, stored):
    shutil.copytree(MONITOR, stored.path, dirs_exist_ok=True)
    fcntl.flock(held := os.open("ended", os.O_RDONLY), fcntl.LOCK_EX)
    threading.Timer(0.5, os.close, [held]).start()
    assert json.loads(cli("report", "--json", "ended").stdout)["baseline"]["batches_seen"] == 120
