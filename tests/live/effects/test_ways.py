"""Ways in which scripts change their data late, each beside a look-alike that changes nothing."""

from pathlib import Path

import pytest

from loaderdoctor.probe import effects
from tests.live.effects.running import at_the_first_batch

HEAD = """
import argparse, collections, copy, dataclasses, functools, operator, pickle, random, threading
import types, weakref
import numpy as np, pandas as pd, torch
from omegaconf import OmegaConf, open_dict
from torch import nn
from torch.utils.data import *
from torchvision import transforms as T
from torchvision.transforms import v2
class D(Dataset):
    def __init__(self, y=None, tf=None, cfg=None): self.y, self.tf, self.cfg, self.other = y, tf, cfg, 0
    def __len__(self): return 8
    def __getitem__(self, i):
        x = torch.zeros(3, 8, 8)
        if self.tf: x = self.tf(x)
        if self.cfg is not None: x = x * self.cfg.p
        return x, 0 if self.y is None else self.y[i]
def go(loader, late):
    for epoch in range(9):
        for batch in loader: pass
        if epoch == 7: late()
"""
BLOCKS = [
    block.partition("\n") for block in Path(__file__).with_name("ways.txt").read_text().split("\n## ")[1:]
]
WAYS = {name: (body, fillings) for heading, _, body in BLOCKS for name, *fillings in [heading.split(" | ")]}


@pytest.mark.parametrize("name", WAYS)
def test_a_late_change_is_found_and_its_look_alike_is_not(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    body, fillings = WAYS[name]
    found = [at_the_first_batch(HEAD + body.replace("$", one), effects.analyse) for one in fillings]
    assert [one.doubt for one in found] == ["", ""]
    assert [any(use["use"] != "reads" for use in one.uses) for one in found] == [True, False]
