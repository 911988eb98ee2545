import pytest

from loaderdoctor.record.secrets import known_secrets, mask_arguments, mask_text


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("--hf-token abcd", "--hf-token ***"),
        ("--wandb_api_key=abcd", "--wandb_api_key=***"),
        ("db.password=abcd", "db.password=***"),
        ("--apiKey abcd", "--apiKey ***"),
        ("postgres://me:abcd@db/x", "postgres://me:***@db/x"),
        ("https://store/x?a=1&X-Amz-Signature=abcd", "https://store/x?a=1&X-Amz-Signature=***"),
        ("hf_" + "a" * 30, "***"),
    ],
)
def test_secrets_are_masked(typed, shown):
    assert mask_arguments(typed.split()) == shown.split()


@pytest.mark.parametrize(
    "typed", ["--max-tokens 512", "--tokenizer bert", "--pad-token x", "--label-key y", "--auth --lr 1"]
)
def test_look_alikes_are_kept(typed):
    assert mask_arguments(typed.split()) == typed.split()


def test_output_that_echoes_a_secret_is_masked():
    known = known_secrets(["--token", "open-sesame"], {"MY_API_KEY": "1234567890", "PWD": "/home/someone"})
    text = "open-sesame 1234567890 /home/someone login(password='hunter2')"
    assert mask_text(text, known) == "*** *** /home/someone login(password='***')"
