"""Each cure on its fixtures, and on scripts that only look like them."""

import ast
import gc
import time

import pytest

from loaderdoctor.cures import CURES
from loaderdoctor.probe.survey.instrument import functions_run_by
from tests.live.cures.bench import Bench, data_of
from tests.live.cures.fixtures import (
    ARRAY,
    BOXES,
    FIXTURES,
    JSON,
    MIXED,
    PATHS,
    PHOTOS,
    SHRINKS,
    STEPS,
    TEXTS,
    VOLUMES,
    ZIP,
    dataset,
)

LOADS = 'np.load("table.npz")["values"]'
DECODES = 'image = np.array(Image.open(self.paths[index]).convert("RGB").resize((32, 32)))'
BETWEEN = "\n\ndef between(epoch):\n    "


def test_each_cure_has_a_fixture():
    with_their_own_tests = {"drop-fields", "fetch-ahead"}
    assert set(FIXTURES) | with_their_own_tests == {cure.id for cure in CURES}


@pytest.mark.parametrize(
    ("cure", "form"), [(cure, form) for cure, forms in FIXTURES.items() for form in forms]
)
def test_a_cure_writes_its_patch_and_the_bytes_stay_the_same(cure, form):
    fixture = FIXTURES[cure][form]
    bench = Bench(fixture.script, **fixture.options)
    assert data_of(bench.cured_with(cure, *fixture.holds)) == data_of(bench.text)


def test_watching_a_loop_of_python_does_not_hide_the_other_slow_line(monkeypatch):
    """Each of the two takes a millisecond, and each reading of the clock a microsecond."""
    spent = [0]

    def clock():
        spent[0] += 1000
        return spent[0]

    monkeypatch.setattr(time, "spent", spent, raising=False)
    fetch = "time.spent[0] += 1_000_000\nfor _ in range(1000):\n    time.spent[0] += 1000\nreturn index"
    survey = Bench(dataset(fetch, length=8), clock=clock).survey
    once, loop, _ = survey.functions[0].body
    assert [survey.share([once]), survey.share([loop])] == pytest.approx([0.5, 0.5], abs=0.02)


@pytest.mark.parametrize(
    ("key", "set_up", "after"),
    [
        ("index", "", f'{BETWEEN}rows.boxes.loc[rows.boxes.number == 1, "number"] = 2'),
        ("index", "", f"{BETWEEN}rows.boxes = rows.boxes[::2]"),
        ('"1970-01-01"', 'self.boxes["number"] = pd.to_datetime(self.boxes["number"])', ""),
    ],
)
def test_a_table_that_changes_or_holds_dates_gets_no_index(key, set_up, after):
    bench = Bench(dataset(f"return len(self.boxes[self.boxes.number == {key}])", BOXES + set_up, after=after))
    assert bench.reasons("index-table") and not bench.safe("index-table")


def every_safe_cure_keeps_the_data(bench, epochs=3, most=3):
    expected, cured = (
        data_of(bench.text, epochs),
        [one for cure in CURES for one in bench.safe(cure.id)[:most]],
    )
    for proposal in cured:
        assert data_of(bench.cured(proposal), epochs) == expected, bench.cured(proposal)
    return cured


LOOK_ALIKES = {
    "a draw in a branch that the survey does not reach": dataset(
        f"{DECODES}\nif index == 23:\n    image = image + np.random.randint(9)\nreturn image.astype('int64')",
        PATHS,
        PHOTOS,
        length=24,
    ),
    "a rare draw in a helper": dataset(
        "return decode(self.paths[index])",
        PATHS,
        PHOTOS + "\n\ndef decode(path):\n    image = np.array(Image.open(path).resize((32, 32)), float)\n"
        "    return image * random.random() if path.endswith('/7.jpg') else image",
    ),
    "a table that is changed in place": dataset(
        f"table = {LOADS}\ntable[index] *= 2\ntable[0, 0] += 1\nreturn table[index] + table[0, 0]",
        before=ARRAY,
    ),
    "a row that a transform changes in place": dataset(
        f"return self.step({LOADS}[index])",
        "self.step = double",
        ARRAY + "\n\n\ndef double(row):\n    row *= 2\n    return row",
    ),
    "a row that is changed once in a while": dataset(
        f"row = torch.from_numpy({LOADS}[index])\nif random.random() < 0.05:\n    row.neg_()\nreturn row",
        before=ARRAY,
    ),
    "a row that a helper changes for one late sample": dataset(
        f"table = {LOADS}\nrow = table[index % 24]\nif index == 39:\n    mute(row)\nreturn row * 2",
        before=ARRAY + "\n\n\ndef mute(row):\n    row[:2].fill(0)",
        length=40,
        loader="batch_size=8",
    ),
    "an input that a helper changes for one late sample": dataset(
        "row = np.full(4, index / 7)\ntop = summit(row, index)\nreturn row * top",
        before=(
            "def summit(row, index):\n    if index == 39:\n        row[0] = 0\n    return "
            "np.sort(np.cos(row))[-1]"
        ),
        length=40,
        loader="batch_size=8",
    ),
    "a list that is changed in place": dataset(
        'with open("labels.json") as file:\n    labels = json.load(file)\nown = labels[str(index)]\n'
        "own.append(1)\nreturn len(own)",
        before=JSON,
    ),
    "a table that is written between epochs": dataset(
        f"return {LOADS}[index]",
        before=ARRAY,
        after="\n\ndef between(epoch):\n    time.sleep(0.02)\n"
        '    np.savez("table.npz", values=np.full((24, 9), epoch))',
    ),
    "photos that are written between epochs": dataset(
        "return self.transform(Image.open(self.paths[index]).convert('RGB')), 0",
        f"{PATHS}\nself.transform = {STEPS}",
        PHOTOS,
        '\n\ndef between(epoch):\n    Image.new("RGB", (99, 99), (epoch, 9, 9)).save("photos/a/3.jpg")',
    ),
    "an archive that is written between epochs": dataset(
        'with zipfile.ZipFile("all.zip") as archive:\n    return int(archive.read(f"{index}.txt"))',
        before=ZIP,
        after="\n\ndef between(epoch):\n    time.sleep(0.02)\n"
        '    with zipfile.ZipFile("all.zip", "w") as made:\n'
        '        for number in range(24):\n            made.writestr(f"{number}.txt", str(epoch))',
    ),
    "a size that follows the epoch": dataset(
        "return np.array(Image.open(self.paths[index]).resize((self.side, self.side)))",
        f"{PATHS}\nself.side = 8",
        PHOTOS,
        "\n\ndef between(epoch):\n    rows.side = 9 + epoch",
    ),
    "a global epoch that a helper reads": dataset(
        f"return scaled({LOADS})[index]",
        before=f"{ARRAY}\nEPOCH = 0\n\n\ndef scaled(table):\n    return np.sqrt(table) * (EPOCH // 2 + 1)",
        after="\n\ndef between(epoch):\n    global EPOCH\n    EPOCH = epoch + 1",
    ),
    "a step that follows the epoch": dataset(
        "return self.transform(Image.open(self.paths[index]).convert('RGB')), 0",
        f"{PATHS}\nself.transform = transforms.Compose([shrink, transforms.ToTensor()])",
        PHOTOS + "\n\nclass Shrink:\n    side = 8\n\n    def __call__(self, image):\n"
        "        return image.resize((self.side, self.side))\n\n\nshrink = Shrink()",
        "\n\ndef between(epoch):\n    shrink.side = 8 + epoch",
    ),
    "labels that are replaced between epochs": dataset(
        'return self.df.iloc[index]["y"]',
        MIXED,
        after='\n\ndef between(epoch):\n    rows.df["y"] = epoch + 5',
    ),
    "labels that are corrected through an alias": dataset(
        'return self.df.iloc[index]["y"]',
        MIXED,
        after="table = rows.df" + BETWEEN + 'table.loc[table.a > 3, "y"] = epoch + 5',
    ),
    "labels that are replaced after a look at the first sample": dataset(
        'return self.df.iloc[index]["y"]', MIXED, after='rows[0]\nrows.df.loc[23, "y"] = 7'
    ),
    "a copy of the dataset that gets other labels": dataset(
        'return self.df.iloc[index]["y"]',
        MIXED,
        "import copy",
        BETWEEN + "global loader\n    other = copy.deepcopy(rows)\n    other.df['y'] = 9\n"
        "    loader = DataLoader(other)",
    ),
    "a table that another file is moved over": dataset(
        f"return {LOADS}[index]",
        before=f'{ARRAY}\nnp.savez("next.npz", values=np.zeros((24, 20)))\n'
        'for name in ("table.npz", "next.npz"):\n    os.utime(name, (1, 1))\nimport shutil',
        after=BETWEEN + 'shutil.copy2("next.npz", "table.npz")',
    ),
    "a column that decides the type of a row": dataset(
        'return self.df.iloc[index]["y"]', MIXED, after=BETWEEN + 'rows.df["b"] = epoch'
    ),
    "a count of fetches": dataset(
        f"{DECODES}\nself.count += 1\nreturn image, self.count", f"{PATHS}\nself.count = 0", PHOTOS
    ),
    "a list that is shuffled after a look at the first sample": dataset(
        "return self.shrunk(self.opened(index))",
        f"{PATHS}\nself.side, self.levels = 32, [1, 2]\nself[0]\nrandom.shuffle(self.paths)",
        PHOTOS,
        methods=f"{SHRINKS}\ndef opened(self, index):\n    return Image.open(self.paths[index])",
    ),
    "a config that is changed under another name": dataset(
        "picture = Image.open(self.paths[index])\nreturn self.shrunk(picture)",
        f"{PATHS}\nself.side, self.levels = 32, config",
        f"{PHOTOS}\nconfig = [1, 2]",
        "\n\ndef between(epoch):\n    config[1] += 1",
        methods=SHRINKS,
    ),
    "a config whose missing attributes raise KeyError": dataset(
        "return np.array(Image.open(self.paths[index]).resize((self.config.side, 9)))",
        f"{PATHS}\nself.config = Config(side=32)",
        f"{PHOTOS}\n\nclass Config(dict):\n    __getattr__ = dict.__getitem__",
    ),
    "a generator of the dataset's own": dataset(
        f"{DECODES}\nreturn image + (self.rng.random() < 0.1)",
        f"{PATHS}\nself.rng = random.Random(1)",
        PHOTOS,
    ),
}


@pytest.mark.parametrize("form", LOOK_ALIKES)
def test_a_look_alike_keeps_its_data(form):
    every_safe_cure_keeps_the_data(Bench(LOOK_ALIKES[form]))


@pytest.mark.parametrize(
    ("line", "after", "reason"),
    [
        ("", "pass", None),
        ("", "rows.levels[1] = epoch", "It depends on rows.levels"),
        ("", "rows.side += 1", "It depends on rows.side"),
        ("if self.side > 99:\n        small = small * random.random()", "pass", "random may draw"),
        ("self.calls = 1", "pass", "it changes self.calls"),
        ("small = small + self.large[0]", "pass", ""),
        ("small = small + len(self.helpers)", "pass", ""),
        ("small = small + level_of(self)", "pass", ""),
        ("levels = self.levels\n    levels += [1]", "pass", ""),
        ("levels = self.levels\n    if self.side > 99:\n        levels[1] = 0", "pass", ""),
    ],
)
def test_a_method_is_cached_only_if_all_that_it_reads_is_known_and_stays(line, after, reason):
    script = dataset(
        "return self.shrunk(Image.open(self.paths[index]))",
        f"{PATHS}\nself.side, self.levels, self.large = 32, [1, 2], np.zeros(10**8)\n"
        "self.helpers = [lambda: 0]",
        f"{PHOTOS}\n\ndef level_of(rows):\n    return rows.levels[0]",
        f"\n\ndef between(epoch):\n    {after}",
        methods=SHRINKS.replace("    bright = ", f"    {line}\n    bright = "),
    )
    bench = Bench(script)
    assert any("self.load_" in bench.cured(one) for one in bench.safe("cache-prefix")) == (reason is None)
    assert (reason or "") in bench.reasons("cache-prefix")


def test_a_file_that_a_helper_reads_by_compiled_code_is_not_taken_to_be_watched():
    script = dataset(
        "x = np.sort(read(index))\nreturn x",
        before='os.makedirs("rows")\nfor n in range(24):\n    np.random.rand(9).tofile(f"rows/{n}")\n\n\n'
        'def read(number):\n    return torch.from_file(f"rows/{number}", size=9).numpy()',
    )
    outer = [one for one in Bench(script).safe("cache-prefix") if "np.sort" in ast.unparse(one.covers[0])]
    assert outer and all("Verify that no other program" in one.caveats[0] for one in outer)


def test_a_call_whose_value_is_not_used_is_no_candidate():
    assert not Bench(dataset("time.sleep(0.002)\nreturn index", PATHS, PHOTOS)).reasons("hoist")


@pytest.mark.parametrize("then", ["", '\n    os.utime("table.npz", (1, 1))'], ids=["newer", "as-by-cp-p"])
def test_a_file_that_changes_is_cured_with_care(then):
    written = 'np.savez("table.npz", values=np.full((24, 9), epoch))'
    bench = Bench(LOOK_ALIKES["a table that is written between epochs"].replace(written, written + then))
    cured = bench.cured_with("hoist", 'os.stat("table.npz").st_ctime')
    assert data_of(cured, 3) == data_of(bench.text, 3)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("if index == 5000:\n    image = image + np.random.rand()", "rand may draw at random"),
        ("if index == 5000:\n    image = image + time.time()", "time reads the clock"),
        ("if index == 5000:\n    image = unheard_of(image)", "it is not known what unheard_of does"),
        (
            "if index == 5000:\n    image = transforms.RandomCrop.get_params(image, 3)",
            "get_params was not seen",
        ),
        ("if index == 5000:\n    image = image + torch.ones(1).geometric_(0.5)", "geometric_ was not seen"),
        ("if index == 5000:\n    SEEN.append(index)", "it changes SEEN"),
    ],
)
def test_what_never_ran_is_read_in_the_source(line, reason):
    fetch = f"image = np.array(Image.open(self.paths[index]), float)\n{line}\nreturn image[:9, :9]"
    bench = Bench(dataset(fetch, PATHS, PHOTOS + "SEEN = []"))
    assert reason in bench.reasons("cache-prefix")
    cached = (ast.unparse(one) for safe in bench.safe("cache-prefix") for one in safe.covers)
    assert "5000" not in "".join(cached)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"free": 2000}, "does not fit"),
        ({"epochs": 1, "epochs_known": True}, "only from the second"),
        ({"seems_one_pass": True}, "set --epochs"),
    ],
)
def test_a_cache_that_cannot_pay_is_left_out(options, reason):
    bench = Bench(dataset(f"{DECODES}\nreturn image", PATHS, PHOTOS), **options)
    assert not bench.safe("cache-prefix") and reason in bench.reasons("cache-prefix")


def test_files_that_no_path_names_must_not_be_written_by_the_loop():
    script = dataset(
        'return len(sorted(glob.glob("many/*"))) + index',
        before='import glob\n\nos.makedirs("many")\nfor n in range(9):\n    open(f"many/{n}", "w").close()',
        after=BETWEEN + 'np.save(f"many/{epoch}", batch)',
    )
    bench = Bench(script)
    assert not bench.safe("hoist") and "may write them as the script trains" in bench.reasons("hoist")


@pytest.mark.parametrize(
    ("fetch", "after", "reason"),
    [
        ("return self.x[index] / self.x[index].max()", "", "gives other data"),
        ("return self.x[index] + torch.rand(3)", "", "one for each row"),
        ("return self.x[index], int(self.x[index, 0])", "", "does not take a list"),
        ("return self.x[index] * (0 if index == 99 else 1)", "", "may treat a batch differently"),
        ("return self.x[index]", BETWEEN + "loader.collate_fn = list", "It depends on loader.collate_fn"),
        ("return self.x[index]", "seen = len(loader) * loader.batch_size", "reads the loader's batch_size"),
    ],
)
def test_rows_stay_single_where_a_batch_would_differ(fetch, after, reason):
    bench = Bench(dataset(fetch, "self.x = torch.rand(24, 3)", after=after), ["per-sample-overhead"])
    assert not bench.safe("whole-batches") and reason in bench.reasons("whole-batches")


def test_a_list_that_the_script_needs_as_a_list_is_not_packed():
    script = dataset(
        "return self.items[index]",
        "self.items = [str(n) for n in range(99)]",
        after="\n\ndef save():\n    return json.dumps(rows.items)",
    )
    bench = Bench(script, ["copy-on-read"], "Rows.items")
    assert not bench.safe("pack-list") and "may need items to be a list" in bench.reasons("pack-list")


def test_a_folder_that_only_leads_to_the_file_does_not_stand_in_the_way():
    script = dataset(
        'return np.load(self.root + "/table.npz")["values"][index].sum()',
        'self.root = "."',
        ARRAY,
        BETWEEN + 'np.save("labels", batch)',
    )
    assert "os.stat(path).st_ctime" in Bench(script).cured_with("hoist", 'path = self.root + "/table.npz"')


def test_what_follows_the_epoch_would_never_be_found_again():
    script = dataset(
        "x = np.arange(9.0) * (self.epoch + index)\nreturn np.sort(np.cos(np.sin(np.cos(x))))",
        "self.epoch = 0",
        after="\n\ndef between(epoch):\n    rows.epoch = epoch + 1",
    )
    bench = Bench(script)
    assert not bench.safe("cache-prefix") and "another in each epoch" in bench.reasons("cache-prefix")


def test_cures_of_separate_lines_go_into_one_patch():
    fetch = f'table = {LOADS}\nwith zipfile.ZipFile("all.zip") as archive:\n'
    fetch += '    text = archive.read(f"{index}.txt")\n'
    bench = Bench(dataset(fetch + "return table[index] * int(text)", before=ZIP + ARRAY))
    hoisted = next(one for one in bench.safe("hoist") if ast.unparse(one.covers[0]).startswith("np.load"))
    opened = [one for one in bench.safe("keep-open") if not bench.survey.overlap(one.covers, hoisted.covers)]
    cured = bench.cured(hoisted, *opened)
    assert cured.count("lru_cache") == 2 and data_of(cured) == data_of(bench.text)


@pytest.mark.parametrize(
    ("fetch", "set_up", "line", "cure"),
    [
        (
            'return self.df.iloc[index]["y"]',
            MIXED + 'self.df["c"] = 0.5',
            'rows.df["b"] = epoch',
            "row-arrays",
        ),
        (f"return {LOADS}[index] * self.scale", "self.scale = 1", "rows.scale = epoch", "hoist"),
        (f"return {LOADS}[index]", "pass", 'np.save(f"scores_{epoch}", 1)', "hoist"),
        (
            "return self.transform(Image.open(self.paths[index]).convert('RGB')), 0",
            f"{PATHS}\nself.transform = {STEPS}",
            "rows.transform.transforms[1].size = (8, 8)",
            "cache-prefix",
        ),
    ],
)
def test_a_change_to_what_is_not_kept_costs_no_cure(fetch, set_up, line, cure):
    bench = Bench(dataset(fetch, set_up, PHOTOS + ARRAY, BETWEEN + line))
    assert bench.safe(cure), bench.reasons(cure)
    assert data_of(bench.cured(bench.safe(cure)[0]), 3) == data_of(bench.text, 3)


def test_a_function_that_runs_again_with_another_size_gets_no_stale_cache():
    before = f"{PHOTOS}\nSIDE = 8\n\n\ndef shrink(image):\n    return np.array(image.resize((SIDE, SIDE)))"
    again = "\n\ndef run(side):\n    global SIDE\n    SIDE = side\n    return list(DataLoader(Rows()))\n"
    script = dataset(
        "return shrink(Image.open(self.paths[index]))", PATHS, before, again + "[run(n) for n in (8, 9)]"
    )
    assert "It depends on SIDE" in Bench(script).reasons("cache-prefix")


FOLDER = f'{PHOTOS}photos = datasets.ImageFolder("photos", {STEPS})\n\n\n'
MAKES = "def make(dataset):\n    loader = DataLoader(dataset)\n    return loader\n\n\nloader = make(photos)\n"


def test_a_line_that_serves_another_dataset_later_caches_only_the_surveyed_kind():
    other = "list(make(torch.utils.data.TensorDataset(torch.zeros(3))))"
    assert Bench(FOLDER + MAKES + BETWEEN + other).cured_with("cache-prefix", 'only="ImageFolder"')


def test_a_loader_that_each_epoch_builds_gets_no_cache_of_its_own():
    bench = Bench(FOLDER + MAKES + "for epoch in range(9):\n    for batch in make(photos):\n        pass")
    assert not bench.safe("cache-prefix") and "built anew for each epoch" in bench.reasons("cache-prefix")


def test_lmdb_is_not_kept_open():
    before = 'import lmdb\n\nwith lmdb.open("db") as made, made.begin(write=True) as step:\n'
    before += '    step.put(b"a", b"1")'
    fetch = 'with lmdb.open("db", readonly=True, lock=False) as db:\n    return len(db.begin().get(b"a"))'
    bench = Bench(dataset(fetch, before=before))
    assert not bench.safe("keep-open") and "LMDB refuses" in bench.reasons("keep-open")


def test_text_that_arrays_would_copy_is_counted():
    set_up = 'self.df = pd.DataFrame({"text": pd.array(["x" * 1000] * 5000, "string[pyarrow]")})'
    bench = Bench(dataset('return self.df.iloc[index]["text"]', set_up), free=5_000_000)
    assert not bench.safe("row-arrays") and "Each worker would keep" in bench.reasons("row-arrays")


@pytest.mark.parametrize("sampler", ["None", "range(5, 17)"])
def test_whole_batches_with_a_sampler_that_may_be_none(sampler):
    script = dataset(
        "return self.x[index]",
        "self.x = torch.rand(24, 3)",
        "order = range(9)",
        loader="batch_size=4, sampler=order",
    )
    bench = Bench(script, ["per-sample-overhead"])
    texts = (bench.text, bench.cured_with("whole-batches"))
    plain, cured = (data_of(text.replace("order = range(9)", f"order = {sampler}")) for text in texts)
    assert plain == cured


def test_the_finaliser_of_unrelated_garbage_is_no_part_of_a_fetch():
    class Garbage:
        def __del__(self):
            pass

    def fetch():
        return [[] for _ in range(10 * gc.get_threshold()[0])]

    gc.collect()
    garbage = Garbage()
    garbage.itself = garbage
    del garbage
    found = functions_run_by(fetch)
    assert fetch in found and Garbage.__del__ not in found


def test_the_two_wrappers_go_into_one_call_and_the_cache_stops_before_the_floats():
    fetch = 'return {"x": self.tf(Image.open(self.paths[index]).convert("RGB"))}'
    steps = "transforms.Compose([transforms.Resize(40), transforms.ToTensor()])"
    bench = Bench(dataset(fetch, f"{PATHS}\nself.tf = {steps}", PHOTOS))
    kept = next(one for one in bench.safe("cache-prefix") if not one.covers)
    cured = bench.cured(*bench.safe("batch-transforms"), kept)
    assert 'Batched(CachedPrefix(rows, steps=["Resize"], attribute="tf", field="x")),' in cured
    assert data_of(cured) == data_of(bench.text)


def test_a_cache_keeps_what_fits_if_that_is_enough():
    script = FIXTURES["cache-prefix"]["a library's dataset behind a Subset"].script
    whole = Bench(script).safe("cache-prefix")[0]
    half = Bench(script, free=round(whole.cache_bytes / 2 / 0.4)).safe("cache-prefix")[0]
    assert (whole.kept_share, half.kept_share) == (1, pytest.approx(0.5, abs=0.01))
    assert "room for about 50% of the samples" in half.caveats[-1]


def test_what_a_collate_function_does_for_a_whole_batch_is_not_kept():
    at_once = "torch.tensor([one.ids[-9:] for one in tokenizer.encode_batch(batch)])"
    script = TEXTS.replace("torch.stack([tokens_of(text) for text in batch])", at_once)
    bench = Bench(script, clock=time.perf_counter_ns)
    assert bench.survey.found.together == 2 and not bench.safe("cache-prefix")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('T.Resized("scan", (6, 6, 6))', 'T.Lambdad("scan", lambda scan: scan + (random.random() > 0.999))'),
        ('T.Resized("scan", (6, 6, 6))', 'T.Compose([T.RandFlipd("scan", 0.001)])'),
        ("reading + varied)", "reading + varied, lazy=True)"),
    ],
)
def test_a_monai_step_that_may_draw_or_be_merged_is_not_kept(old, new):
    bench = Bench(VOLUMES.replace(old, new))
    kept = [bench.cured(one).partition("CachedPrefix(")[2] for one in bench.safe("cache-prefix")]
    assert not [one for one in kept if '"LoadImaged", ' in one or '"Compose"' in one]


def test_a_dataset_that_may_keep_its_transforms_result_is_not_batched():
    fetch = (
        "label, x = random.random(), self.tf(Image.open(self.paths[index]))\n"
        "if self.keeps:\n    self.kept[index] = x\nreturn x, label"
    )
    bench = Bench(dataset(fetch, f"{PATHS}\nself.tf, self.keeps, self.kept = {STEPS}, False, {{}}", PHOTOS))
    assert not bench.safe("batch-transforms") and "it changes self.kept" in bench.reasons("batch-transforms")
