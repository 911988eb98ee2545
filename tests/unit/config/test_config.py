from pathlib import Path

import pytest

from loaderdoctor.config.options import Config, load_config
from loaderdoctor.errors import UsageError

SAMPLES = sorted((Path(__file__).parents[3] / "sample_configs").glob("*.toml"))
PLAIN = 'workers = [0, 2, 4]\nstart_method = ["fork"]\n'


def load(folder, content, name="loaderdoctor.toml", **flags):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_config(None, flags, folder)


@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: file.name)
def test_each_sample_loads_and_sets_something(file):
    assert load_config(file, {}, Path()) != Config()


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        'num-workers = "0, 2, 4"\nstart-method = "FORK"',
        'NUM_WORKERS = ["0", 2, 4, 2]\nStart_Method = [" Fork "]',
        "[loaderdoctor]\n" + PLAIN,
        "[tool.loaderdoctor]\n" + PLAIN,
    ],
)
def test_every_spelling_gives_the_same_config(tmp_path, content):
    assert load(tmp_path, content) == Config(workers=[0, 2, 4], start_method=["fork"])


def test_flags_win_over_the_file_and_its_own_file_over_pyproject(tmp_path):
    assert load(tmp_path, "[tool.loaderdoctor]\nbudget = 5", "pyproject.toml").budget == 5
    config = load(tmp_path, "budget = 7\nworkers = 1", workers="3")
    assert (config.budget, config.workers) == (7, [3])


def test_a_pyproject_about_something_else_is_ignored(tmp_path):
    assert load(tmp_path, "not = toml = at all", "pyproject.toml") == Config()


def test_dots_and_brackets_in_a_pyprojects_text_are_no_nesting(tmp_path):
    noise = "a.[{" * 20_000
    content = f"""
        # it's {noise}
        [project]
        description = "\\" {noise}"
        readme = {{ text = \"\"\"one " two ""
            {noise}\"\"\"\" }}
        [tool.other."{noise}".a.b.c.d]
        patterns = ['{noise}\\', '''it's
            {noise}''']
        weights = {[0.5] * 1000}
        rows = {[[1, 2]] * 1000}
        [tool.loaderdoctor]
        budget = 5"""
    assert load(tmp_path, content, "pyproject.toml").budget == 5


def test_paths_are_relative_to_the_file(tmp_path):
    config = load(tmp_path, 'allow_write = "data"\npython = "python3"')
    assert (config.allow_write, config.python) == ([str(tmp_path / "data")], "python3")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("wokers = 2", "'wokers'. The nearest valid key is 'workers'"),
        ('start_method = "spwan"', "start_method cannot be 'spwan'.*Did you mean 'spawn'"),
        ("workers = -1", "workers cannot be -1"),
        ("workers = true", "should be a number"),
        ("budget = nan", "budget cannot be nan"),
        ("workers = 1\nnum-workers = 2", "set twice"),
        ("max_wait_share = 0.2", r"belongs under \[budgets\]"),
        ("[budgets]\nmax_wait = 0.2", "nearest is max_wait_share"),
        ('[budgets]\nmax_pickle_size = "big"', "budgets.max_pickle_size cannot be 'big'"),
        ('[budgets]\naccept = {io-wait = ""}', "budgets.accept.io-wait"),
        ("[scripts.a]\nmax_wait_share = 0.2", "scripts.a.command is missing"),
        ('[scripts."../a"]\ncommand = "a.py"', "cannot be '../a'"),
        ("executor = thread", "not valid TOML"),
        (b"loader = '\xe9'", "not UTF-8"),
        ("#" * 1_000_001, "over 1 MB"),
        ("a." * 2000 + "a = 1", "over 32 levels deep, the limit for a config. Check"),
        ('"=".' * 2000 + "a = 1", "over 32 levels"),
        ("[" + "a . " * 2000 + "a]", "over 32 levels"),
        ("x = '\\' # \"\n[[" + "a." * 2000 + "a]]", "over 32 levels"),
        ("workers = " + "[" * 2000, "over 32 levels"),
        ("budget = " + "{a = " * 2000, "over 32 levels"),
        ("budget = " + "{a.a.a.a = " * 20 + "1" + "}" * 20, "over 32 levels"),
        ("[a.b.c]\n" * 20_000, "over 50,000 tables"),
        ('allow_network = "a host"', "give a host"),
        ('allow_network = ["a.example:99999"]', "give a host"),
        ("allow_write = [" + "1," * 20_001 + "]", "over 20,000 values"),
        (f"workers = {list(range(100))}\nomp_threads = {list(range(1, 100))}", "9,900 candidates"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, content)


def test_a_scripts_budgets_go_over_the_shared_ones(tmp_path):
    config = load(
        tmp_path,
        """threshold = "15%"
        [budgets]
        max-wait-share = 20
        max_pickle_size = "1.5 MiB"
        fail_on = "IO_WAIT"
        [scripts.a]
        command = "a.py --name 'x y'"
        baseline = "a.json"
        max_wait_share = 0.5
        fail_on = ["stragglers"]""",
    )
    script, budgets = config.scripts["a"], config.scripts["a"].over(config.budgets)
    assert (config.threshold, config.budgets.max_wait_share, budgets.max_wait_share) == (0.15, 0.2, 0.5)
    assert (budgets.max_pickle_size, budgets.fail_on) == (1.5 * 2**20, ["io-wait", "stragglers"])
    assert (script.command, script.baseline) == (["a.py", "--name", "x y"], str(tmp_path / "a.json"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("```toml\nbudget = 5\n```\n", "Remove the lines"), ("budget =\u00a05\n", "no-break space")],
)
def test_text_pasted_from_a_page_gets_its_cause_named(tmp_path, text, cause):
    (tmp_path / "loaderdoctor.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_config(None, {}, tmp_path)
