"""Masks what looks like a secret, since results get pasted into forums and pull requests."""

import re
from collections.abc import Iterable, Mapping

MASK = "***"
_SECRET_WORDS = {"token", "secret", "password", "passwd", "pwd", "pass", "apikey", "credentials", "auth"}
_KEY_KINDS = {"api", "access", "private", "secret", "wandb", "license", "account", "ssh", "comet", "openai"}
# A tokenizer's tokens are no secret.
_TEXT_TOKENS = {"pad", "eos", "bos", "unk", "mask", "sep", "cls", "per", "max", "min", "id", "dropout"}
_SHAPES = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}"
    r"|A[KS]IA[A-Z0-9]{16}|xox[a-z]-[\w-]{10,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s]+(?=@)")
_URL_SIGNATURE = re.compile(r"([?&][\w-]*(?:sig|signature|token|key|credential)=)[^&\s'\"]+", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]{1,80})(["']?\s*[=:]\s*)(["'])(.{1,400}?)\3""")
_SHORTEST_SECRET = 4


def _names_a_secret(name: str) -> bool:
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))
    if "token" in words and words & _TEXT_TOKENS:
        return False
    return bool(words & _SECRET_WORDS or ("key" in words and (words & _KEY_KINDS or len(words) == 1)))


def mask_text(text: str, known: Iterable[str] = ()) -> str:
    for secret in sorted(known, key=len, reverse=True):
        text = text.replace(secret, MASK)
    text = _ASSIGNMENT.sub(
        lambda m: f"{m[1]}{m[2]}{m[3]}{MASK}{m[3]}" if _names_a_secret(m[1]) else m[0], text
    )
    return _URL_SIGNATURE.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}", _SHAPES.sub(MASK, text)))


def _secret_arguments(arguments: list[str]) -> dict[int, str]:
    found = {}
    for place, word in enumerate(arguments):
        name, equals, value = word.partition("=")
        if equals and value and re.fullmatch(r"[+\w.-]+", name) and _names_a_secret(name):
            found[place] = value
        elif not equals and word.startswith("-") and _names_a_secret(word):
            following = arguments[place + 1 : place + 2]
            if following and not following[0].startswith("--"):
                found[place + 1] = following[0]
    return found


def mask_arguments(arguments: list[str]) -> list[str]:
    secrets = _secret_arguments(arguments)
    return [
        word.removesuffix(secrets[place]) + MASK if place in secrets else mask_text(word)
        for place, word in enumerate(arguments)
    ]


def known_secrets(arguments: list[str], environment: Mapping[str, str]) -> set[str]:
    """Values that the script may echo in a traceback."""
    named = [
        value
        for name, value in environment.items()
        if _names_a_secret(name) and len(value) >= 8 and not value.startswith("/")
    ]
    return {
        value for value in [*_secret_arguments(arguments).values(), *named] if len(value) >= _SHORTEST_SECRET
    }
