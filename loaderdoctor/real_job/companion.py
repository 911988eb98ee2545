"""The process beside a monitored job. It writes the logs and the reports, so that the job need not.

It is no child of the job and holds none of its streams, so the job cannot tell that it is there.
"""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from loaderdoctor.errors import UsageError
from loaderdoctor.probe.protocol.history import RECORD_FOLDER, RECORD_SUFFIX, REPORTED
from loaderdoctor.real_job.logs import Logs
from loaderdoctor.real_job.records import read_records

_POLL_SECONDS = 0.25
_JOB_FILE = "job"


def start_beside(folder: Path, logs: Logs, write_reports: Callable[[bool], None]) -> None:
    """This process is about to become the job. `write_reports` is told whether it still runs."""
    job = psutil.Process()
    (folder / RECORD_FOLDER / _JOB_FILE).write_text(f"{os.uname().nodename} {job.pid} {job.create_time()}")
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if not os.fork():
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            quiet = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(quiet, stream)
            os.closerange(3, 4096)
            _accompany(job, folder, logs, write_reports)
    finally:
        os._exit(0)


def _is_alive(job: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return job.is_running() and job.status() != psutil.STATUS_ZOMBIE
    return False


def is_running(folder: Path) -> bool:
    """Of a job on another machine, only its records can tell."""
    records = read_records(folder)
    if records and all(record["has_ended"] for record in records):
        return False
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        host, pid, created = (folder / RECORD_FOLDER / _JOB_FILE).read_text().split()
        if host != os.uname().nodename:
            return True
        job = psutil.Process(int(pid))
        return abs(job.create_time() - float(created)) < 2 and _is_alive(job)
    return False


def _accompany(job: psutil.Process, folder: Path, logs: Logs, write_reports: Callable[[bool], None]) -> None:
    seen: dict[Path, int] = {}
    while _is_alive(job):
        time.sleep(_POLL_SECONDS)
        with contextlib.suppress(OSError, UsageError):  # the folder may be full, or gone
            now = {
                file: file.stat().st_mtime_ns for file in (folder / RECORD_FOLDER).glob(f"*{RECORD_SUFFIX}")
            }
            if now != seen:
                _catch_up(folder, logs, write_reports)
                seen = now
    _catch_up(folder, logs, write_reports)
    write_reports(False)


def _catch_up(folder: Path, logs: Logs, write_reports: Callable[[bool], None]) -> None:
    records = read_records(folder)
    for record in records:
        with contextlib.suppress(OSError):
            logs.add(record)
    receipts = [folder / RECORD_FOLDER / f"{one['pid']}.{REPORTED}" for one in records if one["has_ended"]]
    if not all(one.exists() for one in receipts):
        write_reports(len(receipts) < len(records))
        for receipt in receipts:
            receipt.touch()
