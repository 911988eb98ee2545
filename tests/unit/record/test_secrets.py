import base64
import random
import shlex
import string
from pathlib import Path
from urllib.parse import quote

import pytest

from loaderdoctor.record import secrets
from loaderdoctor.record.base import Location
from loaderdoctor.record.cures import CuredFile, CuredScript
from loaderdoctor.record.result import Failure, Finding, Recommendation, Result
from loaderdoctor.record.secrets import mask_arguments, mask_text
from loaderdoctor.record.secrets.results import mask_result
from loaderdoctor.record.store import ResultFolder, load_result, result_json

WORD, MIXED = "opensesame", "tiger4lily77"  # no shape gives these away
HEX = "0123456789abcdef" * 2 + "fedcba98"
RANDOM = "q7Lx" + "V2mPz9Kd4RtB8wYh"
ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch, tmp_path):
    monkeypatch.setattr(secrets, "_known", secrets._Known())
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("typed", "secret"),
    [
        ("--hf-token @@", "abcd"),
        ("--wandb_api_key=@@", "abcd"),
        ("db.password=@@", "abcd"),
        ("--apiKey @@", "abcd"),
        ("postgres://me:@@@db/x", "abcd"),
        ("https://store/x?a=1&X-Amz-Signature=@@", "abcd"),
        ("@@", "hf_" + "a" * 30),
        ("--password '@@' --lr 1", "two words; and, signs)"),
        ("'--db-pass=@@'", "two words"),
        ("--password @@", "-1x2y"),
        ("++store.secret_access_key=@@", "/" + RANDOM + "+x"),
        ("--override=store.sas_token=@@", WORD),
        ("--opts TRACKER.TOKEN @@ SOLVER.LR 0.1", WORD),
        ("--labelbox-key @@", MIXED),
        ("--key @@", HEX),
        ("--model-key @@", "123e4567-e89b-42d3-a456-426614174000"),
        ("--store 'Server=db;Uid=me;Pwd=@@;Encrypt=yes'", WORD),
        ("--store 'Endpoint=sb://a/;SharedAccessKeyName=me;SharedAccessKey=@@'", MIXED + "="),
        ("--db 'dbname=a password=@@ port=5432'", WORD),
        ("--db redis://:@@@cache:6379/0", "p@ss/w#rd"),
        ("--db mongodb+srv://me:@@@a.example,b.example/x", WORD),
        ("--code git+https://@@:@git.example/a.git", HEX),
        ("--errors https://@@@errors.example/4", HEX[:32]),
        ("--data 'https://a.example/b.tar?sv=2024&sig=@@&se=1'", "a%2Fb%3D"),
        ("--tell https://chat.example/api/webhooks/123456789012345678/@@", MIXED * 2),
        ("--tell https://chat.example/bot@@/sendMessage", f"12345678:{MIXED}"),
        ("-H 'X-Api-Key: @@'", WORD),
        ("-H 'Authorization: Token @@'", WORD),
        ("-H 'Cookie: @@'", "a=b; session=c"),
        ("""--options '{"anon": false, "secret": "@@"}'""", WORD),
        ("-- env SERVICE_TOKEN=@@ python train.py", WORD),
        ("-- sh -c 'SERVICE_TOKEN=@@ python train.py --lr 1'", WORD),
        ("""-- sh -c 'python train.py --password "@@" --lr 1'""", "two words"),
        ("-- sh -c 'curl -u me:@@ a.example && python train.py'", MIXED),
        ("--user me:@@", MIXED),
        ("--wandb @@", HEX),
        ("--dbpass @@", WORD),
        ("--data-token @@", MIXED),
        ("--api_key_prod @@", MIXED),
        ("--db 'me:@@@tcp(db:3306)/x'", MIXED),
        ("--anything @@", RANDOM),
    ],
)
def test_a_secret_in_a_command_is_masked_there_and_wherever_it_is_echoed(typed, secret):
    words, shown = (shlex.split(typed.replace("@@", one, 1)) for one in (secret, "***"))
    assert mask_arguments(words) == shown == mask_arguments(shown)
    secrets.remember_command(words)
    assert secret not in mask_text(f"refused {secret} today")


@pytest.mark.parametrize(
    "typed",
    [
        "--max-tokens 512 --max_tokens 512 --tokens-per-batch 100000 --token-dropout 0.1 --num_token 1024",
        "--tokenizer bert --tokenizer bert-base --tokenizer_name Qwen2.5-7B-Instruct",
        "--pad-token x --eos_token '</s>' --image_token '<image>' --initializer_token painting",
        "--label-key y --key image --image_key observation.images.cam1 --model_key resnet50 --keys a,b",
        "--s3-key shards/train-000123.tar --monitor-key val/top1_acc --keypoints coco17 --sort_key length",
        "--auth --lr 1 --use_auth_token True --use-auth-token -j 4 --pass 2 --second-pass greedy",
        "--ssh-key ~/.ssh/id_rsa --credentials sa.json --password-file pw --token_path /run/t --key-id 7",
        f"--revision {HEX} --cache-key {HEX} --run-id 123e4567-e89b-42d3-a456-426614174000",
        f"--data /mnt/{RANDOM}/train --weights hub/snapshots/{HEX}/model.pt --init {RANDOM}.pt",
        "--arch Wav2Vec2ForSequenceClassification --name lr3e-4_bs32_wd0_ViT-B16_S2_a1",
        f"--image ubuntu:jammy2204@sha256:{HEX} --model org/resnet50@main",
        f"--wandb_commit {HEX} --wandb run2024a --token_embedding glove300d --key_layer resnet50",
        "--weights ResNeXt50_32X4D_Weights",
        "--url https://a.example:8080/@me/x?split=train --repo ssh://git@a.example/x.git",
        "--data abfss://images2024@account.example/x --init tcp://127.0.0.1:29500 --author me",
        "--token '$HF_TOKEN' 'api_key=${oc.env:KEY}' hooks/checkpoint_every_1000_steps",
        "-- docker run -u 1000:1000 image python -u train.py",
    ],
)
def test_look_alikes_in_a_command_are_kept(typed):
    words = shlex.split(typed)
    secrets.remember_command(words)
    assert mask_arguments(words) == words and mask_text(typed) == typed


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("login(password='@@')", "hunter2"),
        ('PASSWORD: str = "@@"', "a b"),
        ('os.environ["WANDB_API_KEY"] = "@@"', WORD),
        ('os.environ.setdefault("SERVICE_TOKEN", "@@")', MIXED),
        ('parser.add_argument("--password", type=str, default="@@")', WORD),
        ('wandb.login(key="@@")', HEX),
        ('requests.get(url, auth=("me", "@@"))', WORD),
        ('get(url, headers={"Authorization": "@@"})', f"Bearer {WORD}"),
        ('connect("host=db password=@@")', WORD),
        ('connect(user="me", password="@@', "cut sho"),
        (r'body was "{\"client_secret\": \"@@\"}"', WORD),
        ("Command '['fetch', '--token', '@@']' returned 1", WORD),
        ("Namespace(lr=0.1, hf_token='@@', workers=2)", WORD),
        ("db:\n  password: @@\n  port: 1", WORD),
        ("+ export KAGGLE_KEY=@@", HEX),
        ("Incorrect API key provided: @@.", MIXED),
        ("machine a.example login me password @@", MIXED),
        ("b'Basic @@'", base64.b64encode(b"me:sesame12").decode()),
        ("POST hooks.chat.example/services/T0/B0/@@", MIXED * 2),
        ("Max retries exceeded with url: /services/T0/B0/@@ (Caused by", MIXED * 2),
        ("<Password>@@</Password>", WORD),
        ("-----BEGIN RSA PRIVATE KEY-----\n@@\n-----END RSA PRIVATE KEY-----", WORD),
    ],
)
def test_a_secret_in_source_or_output_is_masked_by_its_shape(text, secret):
    shown = text.replace("@@", "***")
    assert mask_text(text.replace("@@", secret)) == shown == mask_text(shown)


@pytest.mark.parametrize(
    "text",
    [
        "connect(password=args.password, token=token, secret=SECRET, pwd=p)",
        'api_key = os.environ["API_KEY"]; password = getpass("Password: ")',
        'headers = {"Authorization": f"Bearer {token}"}; url = f"db://{user}:{password}@{host}/x"',
        'dsn = "password=" + word + " port=1"',
        "def connect(password: str, token: str | None = None):",
        'sorted(rows, key=lambda row: row[1]); read(key="layer1.conv1"); token = "the"; pad_token="[PAD]"',
        "key = keys2[index]; token = self.vocab2id[word]; key, value = pair",
        "KeyError: 'image_0001'; Missing key(s) in state_dict: \"layer1.0.conv1.weight\"",
        "FATAL: password authentication failed. Invalid token: expired",
        "undefined symbol: _ZN2at4_ops5zeros4callEN3c108ArrayRefINS2_6SymIntEEE",
        "<Worker at 0x7f3a2b1c9d40> PWD=/home/me CUBLAS_STATUS_NOT_INITIALIZED",
    ],
)
def test_look_alikes_in_source_or_output_are_kept(text):
    assert mask_text(text) == text


def test_output_that_echoes_a_secret_is_masked():
    secrets.remember_command(["--token", "open-sesame"])
    variables = {"MY_API_KEY": "1234567890", "PWD": "/home/someone", "STORE": "db://me:a%2Fb%21@db/x"}
    secrets.remember_variables({**variables, "TOKENIZERS_PARALLELISM": "false", "GITHUB_SHA": HEX})
    assert mask_text(f"open-sesame 1234567890 a/b! /home/someone false {HEX}") == (
        f"*** *** *** /home/someone false {HEX}"
    )


def test_a_value_is_found_when_it_is_cut_short_wrapped_or_escaped():
    secrets.remember_variables({"SERVICE_KEY": HEX, "PGPASSWORD": "a\\b/c d"})
    assert mask_text(f"got {HEX[:17]}` and │ {HEX[:20]} │\n│ {HEX[20:]} │") == "got ***` and │ *** │\n│ *** │"
    assert mask_text(" ".join([repr("a\\b/c d"), quote("a\\b/c d", safe="")])) == "'***' ***"


def test_values_are_learnt_from_the_named_files_and_from_dot_env():
    Path(".env").write_text(f"export STORE_KEY={MIXED}a\n")
    Path("run.yaml").write_text(f"password: {MIXED}b\nname: {MIXED}c\n")
    secrets.remember_command(["train.py", "--config=run.yaml"])
    assert mask_text(f"{MIXED}a {MIXED}b {MIXED}c") == f"*** *** {MIXED}c"


def test_nearly_every_random_key_is_masked_without_a_name():
    draw = random.Random(0)
    keys = ["".join(draw.choices(string.ascii_letters + string.digits, k=40)) for _ in range(1000)]
    assert sum(mask_text(f"refused {key}.") == "refused ***." for key in keys) >= 950


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("tests/released/v1/*/result.json")), ids=lambda f: f.parent.name
)
def test_a_result_without_secrets_stays_as_it_is(file):
    result = load_result(file)
    before = result_json(result)
    mask_result(result)
    assert result_json(result) == before


def saved(result, folder):
    claimed = ResultFolder.claim(folder / "out")
    claimed.save(result)
    claimed.close()
    return load_result(claimed.path)


def test_every_field_of_a_saved_result_is_masked(tmp_path):
    evidence = {"slowest": [{f"a/{MIXED}": (1, f"b/{MIXED}")}]}
    finding = Finding(id="io-wait", severity="note", summary=MIXED, fix="", evidence=evidence)
    result = Result(verdict="failed", command=["a.py", "--token", MIXED], findings=[finding], notes=[MIXED])
    stored = saved(result, tmp_path)
    assert stored.findings[0].evidence == {"slowest": [{"a/***": [1, "b/***"]}]}
    assert MIXED not in result_json(stored) + result_json(result)


@pytest.mark.parametrize("password", ["train", "crash", "failed"])
def test_a_password_that_is_a_plain_word_spoils_nothing(password, tmp_path):
    failure = Failure(kind="crash", message="train.py", output=f"{password} was refused")
    failure.stacks = {"main": [Location(file="train", line=1)]}
    command = ["train.py", "--split", "train", "--password"]
    stored = saved(Result(verdict="failed", command=[*command, password], failure=failure), tmp_path)
    assert (stored.command, stored.failure.output) == ([*command, "***"], "*** was refused")
    assert (stored.failure.message, stored.failure.stacks["main"][0].file) == ("train.py", "train")


def test_code_that_holds_a_secret_is_left_out_and_not_masked(tmp_path):
    line = f"+ Data(token='{MIXED}')\n"
    cured = CuredScript(files=[CuredFile(file="a.py", digest="", edits=[(0, 1, line)])])
    advice = Recommendation(
        settings={}, speedup=2, interval=(2, 2), diff=line, patch=line, cured_script=cured
    )
    stored = saved(Result(verdict="input-bound", recommendation=advice), tmp_path)
    advice = stored.recommendation
    assert (advice.diff, advice.patch, advice.cured_script.files) == ("+ Data(token='***')\n", None, None)
    assert "Do not post" in stored.recommendation.verify[0]
