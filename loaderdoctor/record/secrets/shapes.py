"""Finds secrets in text and in commands by their shape, or by the name that stands before them."""

import re
from collections.abc import Iterator

from loaderdoctor.record.secrets.names import Suspicion, is_base64, is_secret, suspicion_of

Span = tuple[int, int]

_URL = r"(?<=\w)://"
_IN_URL = r"""[^\s'"`<>]"""
# The first group of each is the secret, if it looks as that suspicion demands.
_SHAPES = [
    (re.compile(pattern), suspicion)
    for pattern, suspicion in (
        (
            r"(?<![\w-])(hf_[A-Za-z\d]{20,}|sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}"
            r"|A[KS]IA[A-Z\d]{16}|xox[a-z]-[\w-]{10,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+|AIza[\w-]{35}"
            r"|ya29\.[\w.-]{20,}|dapi[0-9a-f]{32}|wandb_v1_\w{20,}|[rs]k_live_\w{20,})",
            Suspicion.STRONG,
        ),
        (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----\n?(.+?)\n?(?:-----END|\Z)", Suspicion.STRONG),
        (rf"""{_URL}[^/\s:'"]{{0,200}}:(?!\d+[/?])([^\s'"]{{1,400}})@(?=[\w\[{{$])""", Suspicion.PASSWORD),
        (rf"{_URL}([\w.%~+-]{{16,400}})(?::[\w*-]*)?@", Suspicion.SLIGHT),  # a token as the user
        (
            r"(?i)(?:hooks?[./]|/services/(?=T\w+/B)|/bot(?=\d+:))(?:[\w.@:-]{1,100}/){0,8}?([\w:-]{16,})(?![\w.@:-]|/[\w-]{16})",
            None,
        ),
        (r"(?i)[?&](?:[\w-]{0,40}(?:sig|signature|token|credential)|key)=([^&\s'\"`]+)", Suspicion.STRONG),
        (
            r"""(?<![^\s='"])\w{1,40}[:/]([^\s'"/@]{1,100})@(?!sha\d)\w[\w.-]*[:(/]\w""",
            Suspicion.FAIR,
        ),  # no scheme
        (r"[?&]code=([^&\s'\"`]+)", Suspicion.SLIGHT),
        (r"\b(?:[Bb]earer|Basic) +([\w.~+/=-]+)", Suspicion.FAIR),
        (r"(?i)\bauthorization\W{1,8}(?:bearer|basic|token|apikey|key) +([^\s'\"`\\]+)", Suspicion.STRONG),
        (r"(?i)\bcookie: *([\w.-]+=[^\n'\"`]+)", Suspicion.STRONG),
        (r"(?<!\S)(?:-u|--user|--login)[ =]['\"]?[A-Za-z][\w.@-]*:([^\s'\"]+)", Suspicion.FAIR),
        (r"""(?:auth ?= ?|Auth|login)\([^(),\n]{1,80}, *["']([^"'\n]+)["']""", Suspicion.PASSWORD),
        (r"""\blogin\(["']([^"'\n]+)["']\)""", Suspicion.FAIR),
        (r"(?i)<(?:password|secret|token|\w{0,20}accesskey)>([^<\n]+)</", Suspicion.STRONG),
    )
]
_NAME = re.compile(r"(?<![\w.-])-{0,2}[A-Za-z_][\w.-]*")
_AFTER_A_NAME = re.compile(
    r"""(?:\\?["'])?\]?(?:
          (?P<assigned>:\ ?[\w\[\]|\ ]{1,30}?\ =\ |[\ \t]*(?:==|=>|=|:)[\ \t]*)
        | (?P<listed>,\ *(?:type=\w+,\ *)?(?:default=)?)(?=\\?["'])
        | (?:\ is|\ was|\ provided:)?[\ \t]+
    )(?:
          (?:[rbf]|SecretStr\()?(?P<quote>\\?["'])(?P<quoted>(?:\\.|[^\n])*?)(?:(?P=quote)|$)
        | (?P<bare>[^\s"'`]{1,1000})
    )""",
    re.VERBOSE | re.MULTILINE,
)
_NEXT_FIELD = re.compile(r"[;&,]\w+=|[;&]\w+$|\\n|[,;:.)\]}\\]+$")
_CODE = re.compile(r"[\w.]*[(\[{]|(self|cls|args?|opts?|cfg|\w*config|settings|os)\.|[-=]")
_WORD = re.compile(r"""[^\s"'`,;()\[\]{}<>]{20,}""")
_SETTING = re.compile(r"[-+~]*([\w.-]+)=")


def in_text(text: str) -> Iterator[Span]:
    """The secrets that a shape or a name gives away."""
    for pattern, suspicion in _SHAPES:
        for found in pattern.finditer(text):
            if is_secret(found[1], suspicion) if suspicion else _ends_a_webhook(text, found):
                yield found.span(1)
    for name in _NAME.finditer(text):
        if suspicion_of(name[0]) and (span := _value_after(name)):
            yield span


def _ends_a_webhook(text: str, found: re.Match[str]) -> bool:
    """A folder may be called `hooks` too, so a host must stand before it, or an error must call it a URL."""
    before = text[max(0, found.start(1) - 300) : found.start(1)]
    is_in_a_url = re.search(rf"({_URL}|\w\.[a-z]{{2,}}(:\d+)?/|url: /){_IN_URL}*$", before)
    return bool(is_in_a_url) and is_secret(found[1], Suspicion.FAIR)


def _value_after(name: re.Match[str]) -> Span | None:
    after, is_flag = _AFTER_A_NAME.match(name.string, name.end()), name[0].startswith("-")
    if after is None:
        return None
    suspicion = suspicion_of(name[0])
    if not (after["assigned"] or is_flag):  # as in a sentence, or in a list of names
        suspicion = min(suspicion, Suspicion.FAIR)
    if name[0] in ("key", "keys") and not name.string.endswith(("API ", "api ", "access "), 0, name.start()):
        suspicion = Suspicion.SLIGHT  # it is mostly a dict's
    if after["quote"]:
        start, value = after.start("quoted"), after["quoted"]
        # In `"key=" + value`, the quote closes a string.
        is_no_value = bool(re.match(r"[ ,)\]}]|--|\+ ?\w+$", value))
    else:
        start, value = after.start("bare"), _NEXT_FIELD.split(after["bare"])[0]
        is_no_value = bool(_CODE.match(value)) or (not is_flag and _names_a_variable(value))
        if not is_flag and not _is_surely_a_literal(after, value):
            suspicion = min(suspicion, Suspicion.FAIR)
    if name[0].lower() == "token" and len(value) < 8:  # a tokenizer's
        return None
    return (start, start + len(value)) if not is_no_value and is_secret(value, suspicion) else None


def _names_a_variable(value: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_.]+(_\w+)?", value) and suspicion_of(value)) and not is_base64(value)


def _is_surely_a_literal(after: re.Match[str], value: str) -> bool:
    """A plain word is one in `password=word` and at the end of a line of YAML, but not in Python or prose."""
    rest = after.string[after.start("bare") + len(value) :][:1]
    if after["assigned"] == "=":
        return rest not in (",", ")")
    return after["assigned"] == ": " and rest in ("", "\n", "\r")


def unnamed(text: str) -> Iterator[Span]:
    """Random text that is no part of a path. This finds the keys of services that are not listed here."""
    for word in _WORD.finditer(text):
        is_url = "://" in word[0]
        for part in re.finditer(r"[\w+-]{20,}" if is_url else r"[\w+/.~-]{20,}=*", word[0]):
            value = part[0].rstrip(".")
            is_a_file = is_url and word[0][part.end() :].startswith(".")
            if is_base64(value) and not is_a_file and not value.startswith(("/", "_Z")):  # a C++ symbol
                yield word.start() + part.start(), word.start() + part.start() + len(value)


def in_arguments(words: list[str]) -> Iterator[tuple[int, Span]]:
    """Each with the number of its word. A value reaches to its word's end, whatever signs it holds."""
    for number, word in enumerate(words):
        yield from ((number, span) for span in in_text(word))
        before = words[number - 1] if number else ""
        if before in ("-u", "--user", "--login"):
            yield from ((number, (max(0, a - 3), b - 3)) for a, b in in_text(f"-u {word}"))
        if re.fullmatch(r"[\w.-]+", before) and not re.fullmatch(r"--.*|-\w", word):
            is_a_name = before.startswith("-") or before.isupper() or re.search("[._]", before)
            if is_secret(
                word, min(suspicion_of(before), Suspicion.PASSWORD if is_a_name else Suspicion.FAIR)
            ):
                yield number, (0, len(word))
        start = 0
        while setting := _SETTING.match(word, start):  # there are two in --set=db.password=...
            value, start = word[setting.end() :], setting.end()
            is_a_longer_text = not word.startswith("-") and re.search(r"\s|;\w+=", value)
            if not is_a_longer_text and is_secret(value, suspicion_of(setting[1])):
                yield number, (start, len(word))
