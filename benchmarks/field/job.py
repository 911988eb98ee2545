"""A job of the benchmark: its job.toml, its data, its store and the copies that are run."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import tomlkit
from pydantic import BaseModel, ConfigDict

FOLDER = Path(__file__).parent.absolute()
JOBS = FOLDER / "jobs"
CPUS = len(os.sched_getaffinity(0))
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "WANDB_MODE": "disabled",
}
NOT_THE_USERS = ("job.toml", "make_data.py", "serve.py", "__pycache__")


class Job(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    title: str
    epochs: str  # This and the next two are flags, in which {} stands for the number.
    workers: str | None = None
    persistent: str = ""
    settings: list[str] = []  # Each holds flags that could be the best for the unchanged code.
    expert: str = ""  # The flags of expert.py.
    waits_in: str | None = None  # The method in which a job with no DataLoader waits.
    serve: str | None = None  # The script of its store, which prints a line once it listens.
    environment: dict[str, str] = {}

    @classmethod
    def read(cls, name: str) -> "Job":
        text = (JOBS / name / "job.toml").read_text(encoding="utf-8")
        text = text.replace("{cpus}", str(CPUS)).replace("{twice_cpus}", str(2 * CPUS))
        return cls(name=name, **tomlkit.parse(text).unwrap())

    def variables(self, folder: Path) -> dict[str, str]:
        """Returns the environment for a command in that folder, where `python` is this Python."""
        own = {name: value.replace("{folder}", str(folder)) for name, value in self.environment.items()}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        return {**os.environ, **OFFLINE, **own, "PATH": path}

    def copy_to(self, folder: Path, *, with_expert: bool = False) -> Path:
        left_out = NOT_THE_USERS if with_expert else (*NOT_THE_USERS, "expert*")
        shutil.copytree(JOBS / self.name, folder, ignore=shutil.ignore_patterns(*left_out))
        shutil.copy(FOLDER / "stand_in.py", folder)
        return folder

    @contextlib.contextmanager
    def data_in(self, scratch: Path) -> Iterator[None]:
        """Writes the data into `scratch/data`, and serves it meanwhile if the job has a store."""
        data, source = scratch / "data", JOBS / self.name
        variables = {**self.variables(scratch), "PYTHONPATH": str(FOLDER)}
        make = [sys.executable, source / "make_data.py", data]
        if subprocess.run(make, cwd=scratch, env=variables, stdout=subprocess.DEVNULL).returncode:
            raise RuntimeError("Its data could not be made.")
        if self.serve is None:
            yield
            return
        serve = [sys.executable, source / self.serve, data]
        with subprocess.Popen(serve, cwd=scratch, env=variables, stdout=subprocess.PIPE) as store:
            try:
                if not store.stdout.readline():
                    raise RuntimeError(f"The store of {self.name} did not start.")
                yield
            finally:
                store.terminate()
