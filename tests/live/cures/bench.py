"""Surveys a dataset and writes its cures within the test's own process, which takes no start of Python."""

import importlib.util
import itertools
import random
import sys
import textwrap
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from loaderdoctor.cures import CURES
from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.patch import write_fix
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.survey import survey, timing
from loaderdoctor.probe.values.fields import fields_of
from loaderdoctor.record.base import Location
from loaderdoctor.record.inside import CopiedAttribute
from loaderdoctor.record.result import Baseline, Horizon, Loader, Machine, Result
from loaderdoctor.record.samples import Samples
from tests.live.effects.running import at_the_first_batch

HEAD = """\
import json
import os
import random
import time

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, Dataset


"""
TRAINING = """

for epoch in range(9):
    for batch in loader:
        pass
    globals().get("between", id)(epoch)
"""
_numbers = itertools.count()


def load(text):
    """The module that the text makes."""
    path = Path(f"data_{next(_numbers)}.py").resolve()
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    seed(0)
    spec.loader.exec_module(module)
    return module


def seed(number):
    random.seed(number)
    np.random.seed(number)
    torch.manual_seed(number)


def data_of(text, epochs=2):
    """The script's `between(epoch)` runs after each."""
    module, found = load(text.replace(TRAINING, "")), []
    for epoch in range(epochs):
        seed(epoch + 1)
        found += [[field[:4] for field in fields_of(batch)] for batch in module.loader]
        getattr(module, "between", lambda _: None)(epoch)
    return found


class Bench:
    """The script builds `loader` at its top level."""

    def __init__(
        self,
        text,
        findings=(),
        copied=None,
        epochs=5,
        free=10**10,
        clock=None,
        unread=(),
        blocked=0,
        **horizon,
    ):
        self.text = HEAD + textwrap.dedent(text).lstrip("\n") + TRAINING
        ticks = itertools.count(step=3_000_000)  # so a part takes as long as it has pieces
        with mock.patch.multiple(timing, perf_counter_ns=clock or ticks.__next__, _ENOUGH_NS=10**15):
            seed(0)
            loader, created, found = at_the_first_batch(
                self.text,
                lambda *given: (*given, survey(*given)),
            )
        self.file = created["file"]
        lines = list(enumerate(self.text.splitlines(), 1))

        def place(start):
            found = (Location(file=self.file, line=n) for n, line in lines if line.strip().startswith(start))
            return next(found, None)

        tuned = Loader(
            key="rows",
            tuned=True,
            dataset=type(loader.dataset).__name__,
            stream=False,
            samples=len(loader.dataset),
            batch_size=loader.batch_size,
            contents=Samples(unread=unread),
            settings={"executor": "inline", "num_workers": 0},
            created_at=place("loader = "),
            iterated_at=place("for batch in loader"),
        )
        baseline = Baseline(
            wait_share=0.9, seconds_per_batch=1, horizon=Horizon(batches=9, epochs=epochs, **horizon)
        )
        baseline.read.blocked = blocked
        if copied:
            baseline.inside.copied = [CopiedAttribute(path=copied, objects=1, size=1, copied_share=1)]
        machine = Machine(memory_available=free)
        self._result = Result(verdict="input-bound", machine=machine, loaders=[tuned], baseline=baseline)
        self.survey = Survey(found, Model.of(self._result), findings)

    def proposals(self, cure):
        return list(next(one for one in CURES if one.id == cure).propose(self.survey))

    def safe(self, cure):
        return [one for one in self.proposals(cure) if one.write]

    def reasons(self, cure):
        return " ".join(one.left_out_because or "" for one in self.proposals(cure))

    def cured(self, *proposals):
        candidate, cures = self.survey.model.candidate(), [one.write for one in proposals]
        fix = write_fix(self._result, [self.file], "python", candidate, cures=cures)
        return fix.version.files[self.file].decode()

    def cured_with(self, cure, *texts):
        """The first patch that holds them all."""
        patches = [self.cured(one) for one in self.safe(cure)]
        found = [patch for patch in patches if all(text in patch for text in texts)]
        assert found, "".join(patches[:2]) + self.reasons(cure)
        return found[0]
