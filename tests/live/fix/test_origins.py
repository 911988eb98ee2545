"""Ways in which people write a loader. Each script runs, is fixed, and runs again to say what it then built.

The parsers and the probe's hooks on them are real. The loader is a stand-in, so that nothing imports torch.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from loaderdoctor.fix.origins import Origins, name_the_count
from loaderdoctor.fix.patch import NoSafeEdit, write_fix
from loaderdoctor.fix.spelling import workers_setting
from loaderdoctor.measure.diagnosis import list_loaders
from loaderdoctor.measure.recording import Recording
from loaderdoctor.probe.protocol.declared import EVENT_TYPES
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import Baseline, Result

LIBRARY = """
import json, sys, time
from loaderdoctor.probe.core.imports import ImportWatch
from loaderdoctor.probe.core.recorder import recorder
from loaderdoctor.probe.sources import configuration
from loaderdoctor.probe.sources.loader.worker_count import end_of_the_call
from loaderdoctor.probe.watch.loops import KnownLoader, user_lines

recorder.emit = lambda event: print(json.dumps([type(event).__name__, vars(event)]))
sys.meta_path.insert(0, imports := ImportWatch())
configuration.install(imports)

class DataLoader:
    def __init__(self, dataset, batch_size=1, shuffle=None, sampler=None, batch_sampler=None, num_workers=0,
                 persistent_workers=False, prefetch_factor=None, pin_memory=False, timeout=0):
        assert num_workers or not (persistent_workers or prefetch_factor or timeout)
        created = next(one for one in user_lines() if "super()" not in one["source"])
        seen = KnownLoader(dataset, created, dataset, 1, "loader").seen(dict(
            executor="process" if num_workers else "inline", num_workers=num_workers, start_method="fork",
            persistent_workers=persistent_workers, prefetch_factor=prefetch_factor or 2,
            pin_memory=pin_memory))
        seen.call, seen.timeout = type(self).__name__, timeout
        seen.call_ends_at = end_of_the_call(self)
        recorder.emit(seen)
"""
HEAD = "import argparse, dataclasses, functools, json, os\nfrom library import DataLoader\n"
PARSER = "p = argparse.ArgumentParser()\np.add_argument('-j', '--workers', type=int, default=0)\n"
ARGS = PARSER + "args = p.parse_args()\n"
YAML = "import yaml\ncfg = yaml.safe_load(open('c.yaml'))\n"
MODULE = (
    "class Data:\n    def __init__(self, size=8, num_workers=0):\n        self.num_workers = num_workers\n"
    "    def loader(self):\n        return DataLoader('a', num_workers=self.num_workers)\n"
)
HYDRA = "import hydra\n@hydra.main(version_base=None, config_path='.', config_name='c')\n"


class Script:
    def __init__(self, text, words="", **files):
        Path("../site-packages").mkdir(exist_ok=True)
        Path("../site-packages/library.py").write_text(LIBRARY)
        for name, content in {"train_py": HEAD + text + "\n", **files}.items():
            Path(name.replace("_", ".")).write_bytes(content.encode())
        self.typed = ["train.py", *words.split()]
        self.loaders = self.run(" ".join([sys.executable, *self.typed]))

    def run(self, command):
        path = os.pathsep.join([os.path.abspath("../site-packages"), str(Path(__file__).parents[3])])
        variables = {**os.environ, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
        lines = subprocess.check_output(command, shell=True, env=variables).splitlines()
        events = [EVENT_TYPES[name](**fields) for name, fields in map(json.loads, lines)]
        return {loader.key: loader for loader in list_loaders(Recording(events), [])}

    def fix(self, caps=None, others=None, **changes):
        """Of the loader `a`. Returns each loader's settings after it."""
        result = Result(verdict="input-bound", loaders=list(self.loaders.values()))
        self.loaders["a"].tuned, result.baseline = True, Baseline(wait_share=0.5, seconds_per_batch=1)
        candidate = Candidate.as_it_is(self.loaders["a"]).changed(changes)
        for key, its in (others or {}).items():
            candidate = candidate.changed(its, self.loaders[key])
        fix = self.last = write_fix(result, self.typed, sys.executable, candidate, caps or {})
        if fix.patch:
            subprocess.run(["git", "apply"], input=fix.patch, check=True)
        assert all(Path(path).read_bytes() == text for path, text in fix.version.files.items())
        self.command = fix.command or " ".join([sys.executable, *self.typed])
        assert self.command.endswith(" ".join(fix.version.typed or self.typed))
        return {key: loader.settings for key, loader in self.run(self.command).items()}

    @property
    def handed_back(self):
        added = [line[2:].strip() for line in (self.last.diff or "").splitlines() if line.startswith("+")]
        command = (self.last.command or "").replace(f"{sys.executable} train.py", "").strip()
        return " | ".join(filter(None, [*added, command]))


def way(name, text, expected, words="", **files):
    return pytest.param(text, words, files, expected, id=name)


WAYS = [
    way(
        "defaults under a file, as in yacs",
        "import yaml\nclass C(dict):\n    def merge_from_file(self, name):\n"
        "        dict.update(self, yaml.safe_load(open(name)))\n"
        "c = C(n=0)\nc.merge_from_file('c.yaml')\nDataLoader('a', num_workers=c['n'])",
        "n: 4",
        c_yaml="n: 0\n",
    ),
    way(
        "hydra, and a module that tries itself out",
        HYDRA + "def main(cfg):\n    hydra.utils.instantiate(cfg.data).loader()\nmain()",
        "data.num_workers=4",
        c_py=HEAD + MODULE + "if __name__ == '__main__':\n    Data()\n",
        c_yaml="data: {_target_: c.Data, num_workers: 0}\n",
    ),
    way(
        "a file of flags before the command line",
        "from transformers.hf_argparser import HfArgumentParser\n"
        "@dataclasses.dataclass\nclass C:\n    workers: int = 0\n    size: int = 1\n"
        "(c,) = HfArgumentParser(C).parse_args_into_dataclasses(args_filename='c.args')\n"
        "DataLoader('a', num_workers=c.workers)",
        "--workers 4",
        c_args="--size 8\n",
    ),
    way("left out", "DataLoader('a')", "DataLoader('a', num_workers=4)"),
    way("by position", "DataLoader('a', 8, True, None, None, 0)", "DataLoader('a', 8, True, None, None, 4)"),
    way("constant", "JOBS = 0  # é\nDataLoader('a', num_workers=JOBS)", "JOBS = 4  # é"),
    way("one of a pair", "é, jobs = 0, 0\nDataLoader('a', num_workers=jobs)", "é, jobs = 0, 4"),
    way("imported", "from c import JOBS\nDataLoader('a', num_workers=JOBS)", "JOBS = 4", c_py="JOBS = 0\n"),
    way("module", "import c\nDataLoader('a', num_workers=c.JOBS)", "JOBS: int = 4", c_py="JOBS: int = 0\n"),
    way("class", "class CFG:\n    jobs = 0\nDataLoader('a', num_workers=CFG.jobs)", "jobs = 4"),
    way("dict", "c = {'jobs': 0}\nDataLoader('a', num_workers=c['jobs'])", "c = {'jobs': 4}"),
    way("unpacked", "k = dict(num_workers=0)\nDataLoader('a', **k)", "k = dict(num_workers=4)"),
    way(
        "unpacked, without it",
        "k = {'batch_size': 2}\nif os.sep == 'x':\n    k.update({'num_workers': 1})\nDataLoader('a', **k)",
        """DataLoader('a', **{"num_workers": 4, **k})""",
    ),
    way(
        "dataclass",
        "@dataclasses.dataclass\nclass C:\n    jobs: int = 0\nc = C()\nDataLoader('a', num_workers=c.jobs)",
        "jobs: int = 4",
    ),
    way(
        "conditional",
        "n = 8 if os.sep == 'x' else 0\nDataLoader('a', num_workers=n)",
        "n = 8 if os.sep == 'x' else 4",
    ),
    way("formula", "DataLoader('a', num_workers=os.cpu_count() * 9)", "DataLoader('a', num_workers=4)"),
    way("default", "def f(d, n=0):\n    return DataLoader(d, num_workers=n)\nf('a')", "def f(d, n=4):"),
    way("helper", "def f(d, n):\n    return DataLoader(d, num_workers=n)\nf('b', 0)\nf('a', 0)", "f('a', 4)"),
    way(
        "kwargs",
        "def f(d, **k):\n    return DataLoader(d, **k)\nf('a', num_workers=0)",
        "f('a', num_workers=4)",
    ),
    way(
        "partial",
        "f = functools.partial(DataLoader, num_workers=0)\nf('a')",
        "f = functools.partial(DataLoader, num_workers=4)",
    ),
    way("class in a variable", "kind = DataLoader\nkind('a', num_workers=0)", "kind('a', num_workers=4)"),
    way("data module", MODULE + "Data(2, 0).loader()", "Data(2, 4).loader()"),
    way(
        "subclass",
        "class Mine(DataLoader):\n    def __init__(self, d):\n"
        "        super().__init__(d, num_workers=0)\nMine('a')",
        "super().__init__(d, num_workers=4)",
    ),
    way("variable", "DataLoader('a', num_workers=int(os.getenv('JOBS', 0)))", "JOBS=4"),
    way("argparse", ARGS + "DataLoader('a', num_workers=args.workers)", "--workers 4"),
    way("argparse, given", ARGS + "DataLoader('a', num_workers=args.workers)", "-j4", "-j2"),
    way("argparse, bounded", ARGS + "DataLoader('a', num_workers=max(1, args.workers))", "--workers 4"),
    way(
        "argparse, in a module",
        ARGS + MODULE + "Data(num_workers=args.workers).loader()",
        "--workers=4",
        "--workers=1",
    ),
    way(
        "argparse, elsewhere",
        "import c\ndef main(opt):\n    DataLoader('a', num_workers=opt['workers'])\nmain(vars(c.parse()))",
        "--workers 4",
        c_py="import argparse\ndef parse():\n    "
        + PARSER.replace("\n", "\n    ")
        + "return p.parse_args()\n",
    ),
    way(
        "subcommand",
        PARSER + "p.add_subparsers().add_parser('fit')\nDataLoader('a', num_workers=p.parse_args().workers)",
        "--workers 4 fit",
        "fit",
    ),
    way(
        "click",
        "import click\n@click.command()\n@click.option('--jobs', 'n', default=0)\n"
        "def main(n):\n    DataLoader('a', num_workers=n)\nmain()",
        "--jobs 4",
    ),
    way(
        "typer",
        "import typer\ndef f(n_jobs: int = 0):\n    DataLoader('a', num_workers=n_jobs)\ntyper.run(f)",
        "--n-jobs 4",
    ),
    way(
        "fire",
        "import fire\ndef f(n_jobs=0):\n    DataLoader('a', num_workers=n_jobs)\nfire.Fire(f)",
        "--n-jobs 4",
    ),
    way(
        "tyro",
        "import tyro\n@dataclasses.dataclass\nclass C:\n    n_jobs: int = 0\n"
        "DataLoader('a', num_workers=tyro.cli(C).n_jobs)",
        "--n-jobs 4",
    ),
    way(
        "tyro's main",
        "import tyro\ndef f(n: int = 0):\n    DataLoader('a', num_workers=n)\ntyro.cli(f)",
        "--n 4",
    ),
    way(
        "jsonargparse, as in LightningCLI",
        MODULE.replace("num_workers=0", "num_workers: int = 0")
        + "import jsonargparse\np, fit = jsonargparse.ArgumentParser(), jsonargparse.ArgumentParser()\n"
        "fit.add_class_arguments(Data, 'data')\np.add_subcommands().add_subcommand('fit', fit)\n"
        "fit.instantiate(p.parse_args().fit).data.loader()",
        "fit --data.num_workers 4",
        "fit",
    ),
    way(
        "hydra",
        HYDRA + "def main(cfg):\n    DataLoader('a', num_workers=cfg.train.jobs)\nmain()",
        "train.jobs=4",
        c_yaml="test: {jobs: 0}\ntrain: {jobs: 0}\n",
    ),
    way(
        "hydra's instantiate",
        MODULE + HYDRA + "def main(cfg):\n    hydra.utils.instantiate(cfg.data).loader()\nmain()",
        "jobs=4",
        c_yaml="jobs: 0\ndata:\n  _target_: __main__.Data\n  num_workers: ${jobs}\n",
    ),
    way(
        "omegaconf, overridden",
        "from omegaconf import OmegaConf as O\nc = O.merge(O.load('c.yaml'), O.from_cli())\n"
        "DataLoader('a', num_workers=c.data.jobs)",
        "data.jobs=4",
        "data.jobs=1",
        c_yaml="data: {jobs: 0}\n",
    ),
    way(
        "yaml",
        YAML + "DataLoader('a', num_workers=cfg['b'].get('n', 0))",
        "b: {n: 4}",
        c_yaml="a: {n: 0}\nb: {n: 0}\n",
    ),
    way(
        "yaml, without it",
        YAML + "DataLoader('a', num_workers=cfg.get('n', 0))",
        "DataLoader('a', num_workers=cfg.get('n', 4))",
        c_yaml="a: 0\n",
    ),
    way(
        "yaml, unpacked",
        YAML + "DataLoader('a', **cfg['b'])",
        "a: &x {num_workers: 4}",
        c_yaml="a: &x {num_workers: 0}\nb: {<<: *x}\n",
    ),
    way(
        "yaml beside a flag",
        ARGS + YAML + "DataLoader('a', num_workers=cfg['workers'])",
        "workers: 4",
        c_yaml="workers: 0\n",
    ),
]


@pytest.mark.parametrize(("text", "words", "files", "expected"), WAYS)
def test_the_count_is_changed_where_it_lives(project, text, words, files, expected):
    script = Script(text, words, **files)
    assert script.fix(num_workers=4)["a"]["num_workers"] == 4
    assert script.handed_back == expected


@pytest.mark.parametrize(
    ("text", "words", "files", "expected"),
    [
        way(
            "arithmetic", ARGS + "DataLoader('a', num_workers=args.workers // 2)", "worked out at train.py:6"
        ),
        way(
            "a bound", ARGS + "DataLoader('a', num_workers=min(args.workers, 2))", "--workers is limited to 2"
        ),
        way(
            "the scheduler's",
            "DataLoader('a', num_workers=int(os.getenv('SLURM_CPUS', 0)))",
            "other programs",
        ),
        way(
            "ini",
            "import configparser\nc = configparser.ConfigParser()\nc.read('c.ini')\n"
            "DataLoader('a', num_workers=int(c['data']['jobs']))",
            "comes from data.jobs, which no flag",
            c_ini="[data]\njobs = 0\n",
        ),
    ],
)
def test_no_constant_takes_the_place_of_a_setting(project, text, words, files, expected):
    with pytest.raises(NoSafeEdit, match=expected):
        Script(text, words, **files).fix(num_workers=4)


@pytest.mark.parametrize(
    ("name", "load", "text"),
    [
        ("c_yaml", "yaml.safe_load", "\ufeff# é\r\nn: 0\r\ndata:\r\n    n:   &n {}  # why\r\n    other: *n"),
        ("c_json", "json.load", '\ufeff{{\r\n\t"é":0,\r\n\t"data":{{"n" :{}}}\r\n}}'),
        ("c_toml", "tomlkit.load", "n = 0\r\n\r\n[data]  # é\r\nn   = {}  # why\r\n"),
    ],
)
def test_a_config_file_keeps_all_but_the_value(project, name, load, text):
    file, package = name.replace("_", "."), load.partition(".")[0]
    code = f"import {package}\nc = {load}(open('{file}', encoding='utf-8-sig'))\n"
    script = Script(code + "DataLoader('a', num_workers=int(c['data']['n']))", **{name: text.format(0)})
    loader = script.loaders["a"]
    name_the_count(loader, Origins([loader], script.typed).of(loader, "num_workers"))
    assert workers_setting(loader, 12) == f"data.n=12 in {file}:{3 if name == 'c_json' else 4}"
    assert script.fix(num_workers=12)["a"]["num_workers"] == 12
    assert Path(file).read_bytes() == text.format(12).encode()


SHARED = {
    "two lines": "train = DataLoader('a', num_workers=args.workers)\n"
    "val = DataLoader('b', num_workers=args.workers, persistent_workers=args.workers > 0)",
    "a helper": "def f(d, n):\n    return DataLoader(d, num_workers=n)\nf('a', args.workers)\n"
    "f('b', args.workers)",
    "unpacked": "k = dict(num_workers=args.workers)\nDataLoader('a', **k)\nDataLoader('b', **k)",
}


@pytest.mark.parametrize("text", SHARED.values(), ids=SHARED)
@pytest.mark.parametrize(
    ("cap", "said"), [(None, "--workers feeds"), (1, "to 1 worker"), (0, "off --workers")]
)
def test_a_shared_flag_names_or_spares_the_other_loader(project, text, cap, said):
    script = Script(ARGS + text)
    after = script.fix({} if cap is None else {"b": cap}, num_workers=3, persistent_workers=True)
    assert (after["a"]["num_workers"], after["b"]["num_workers"]) == (3, 3 if cap is None else cap)
    assert after["a"]["persistent_workers"] and any(said in one for one in script.last.caveats)
    assert script.run(f"{script.command} -j 0")["a"].settings["num_workers"] == 0


def test_an_evaluation_that_is_to_have_no_workers_leaves_the_flag_to_the_training(project):
    built = "DataLoader({!r}, num_workers=args.workers, persistent_workers=True)\n".format
    script = Script(ARGS + built("a") + built("b"), "-j 2")
    after = script.fix(others={"b": {"executor": "inline", "num_workers": 0}})
    assert (after["a"]["num_workers"], after["b"]["num_workers"]) == (2, 0)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 keeps no columns.")
@pytest.mark.parametrize(
    "text",
    [
        "DataLoader('b'), DataLoader('a')",
        "x = {'é': DataLoader('a'), 'ü': DataLoader('b')}",
        "DataLoader('b')\nDataLoader('c') if 0 else DataLoader(\n    'a')",
    ],
)
def test_of_two_calls_on_a_line_the_right_one_is_changed(project, text):
    after = Script(text).fix(num_workers=4)
    assert {name: one["num_workers"] for name, one in after.items()} == {"a": 4, "b": 0}


def test_one_line_for_two_loaders_gets_the_larger_count_and_cannot_be_capped(project):
    script = Script("[DataLoader(name) for name in 'ab']")
    with pytest.raises(NoSafeEdit, match="by the same line"):
        script.fix({"b": 1}, num_workers=2)
    after = script.fix(others={"b": {"num_workers": 3}}, num_workers=2)
    assert [one["num_workers"] for one in after.values()] == [3, 3]


def test_going_to_no_workers_keeps_every_loader_working_and_names_the_timeout(project):
    built = (
        "DataLoader({!r}, num_workers=args.workers, persistent_workers=True, prefetch_factor=4, timeout=9)\n"
    )
    script = Script(ARGS + built.format("a") + "if not args.workers:\n    " + built.format("late"), "-j 2")
    assert [one["num_workers"] for one in script.fix(num_workers=0).values()] == [0, 0]
    assert any("timeout of 9 s" in one for one in script.last.caveats)
    assert script.run(f"{script.command} -j 2")["a"].settings == script.loaders["a"].settings


def test_an_unpacked_argument_is_guarded_once_for_all_the_loaders_of_a_line(project):
    text = "k = dict(num_workers=args.workers, persistent_workers=True)\n[DataLoader(d, **k) for d in 'ab']"
    script = Script(ARGS + text, "-j 2")
    assert [one["num_workers"] for one in script.fix(num_workers=0).values()] == [0, 0]
    assert script.handed_back.count('"persistent_workers":') == 1


def test_other_settings_are_changed_where_they_live_too(project):
    flags = "p.add_argument('--keep-workers', action='store_true')\n"
    given = "num_workers=args.workers, persistent_workers=args.keep_workers, prefetch_factor=cfg['ahead']"
    text = f"{PARSER}{flags}args = p.parse_args()\n{YAML}DataLoader('a', {given})"
    script = Script(text, "-j 1", c_yaml="ahead: 2\n")
    after = script.fix(persistent_workers=True, prefetch_factor=6)["a"]
    assert (after["persistent_workers"], after["prefetch_factor"]) == (True, 6)
    assert script.handed_back.endswith("ahead: 6 | -j 1 --keep-workers")


def test_the_printed_command_masks_what_the_version_must_keep(project):
    text = PARSER + "p.add_argument('--token')\nDataLoader('a', num_workers=p.parse_args().workers)"
    script = Script(text, "--token hunter2222")
    result = Result(verdict="input-bound", loaders=[script.loaders["a"]])
    script.loaders["a"].tuned, result.baseline = True, Baseline(wait_share=0.5, seconds_per_batch=1)
    candidate = Candidate.as_it_is(script.loaders["a"]).changed({"num_workers": 2})
    fix = write_fix(result, script.typed, "python", candidate)
    assert fix.version.typed == [*script.typed, "--workers", "2"] and "hunter2222" not in fix.command
    with pytest.raises(NoSafeEdit, match="Add `--workers 2` where it is started"):
        write_fix(result, ["--", "bash", "run.sh"], "python", candidate)
