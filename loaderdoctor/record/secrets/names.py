"""Decides whether a value is a secret, from the name that it is given and from how it looks."""

import functools
import re
from enum import IntEnum


class Suspicion(IntEnum):
    """How likely a name is to stand for a secret. The less likely, the more the value must look like one."""

    NONE = 0
    SLIGHT = 1  # `label_key`, `pad_token`
    FAIR = 2  # `roboflow_key`
    STRONG = 3  # `api_key`, `hf_token`
    PASSWORD = 4


_PASSWORD = re.compile(r"(password|passwd|passphrase|passcode|pwd)$")
_AMBIGUOUS = re.compile(
    r"(key|token|pass|pw|auth|cred(ential)?|cookie|pat|sas|jwt|bearer|sig|signature|secret|password)s?"
)
_OF_CREDENTIALS = re.compile(
    r"api|access|private|secret|auth|account|license|master|signing|encryption|subscription|ssh|admin|user"
    r"|db|pg|sql|mysql|redis|mongo|smtp|ftp|proxy|aws|azure|storage|hf|wandb|comet|openai|kaggle"
)
_CREDENTIAL = re.compile(rf"\w*(secret|authorization)|\w*({_OF_CREDENTIALS.pattern})(key|token|pass)")
_SERVICES = {"wandb", "comet", "neptune", "login", "license"}  # an option of that name may take the key
_OF_DATA = re.compile(
    r"(pad|eos|bos|unk|mask|sep|cls|blank|start|end|stop|special|placeholder|initializer|class|instance|per"
    r"|max|min|num|n|new|next|last|first|second|single|multi|forward|backward|low|high|band|label|target"
    r"|input|output|image|img|video|audio|text|caption|feature|column|index|sort|group|metric|monitor|loss"
    r"|state|model|data|dataset|sample|split|obs|action|s3|object|primary|public)s?"
)
_OF_HASHES = {"cache", "commit", "git", "hash", "run", "rng", "prng"}
# A name that ends so stands for something about the secret, as `password_file` does.
_ABOUT_IT = re.compile(
    r"(file|path|dir|folder|url|uri|endpoint|host|sock|name|id|type|mode|method|env|var|len|length|size|dim"
    r"|count|col|column|field|prefix|suffix|format|dropout|prob|rate|ratio|weight|map|frame|point|error)s?"
)
_NO_VALUE = re.compile(
    r"(?i:true|false|none|null|yes|off|auto|str|bytes)|\*+|<.*>|\[\w*\]|%\(?\w*\)?s|\$[A-Z_]+|\$[({].*"
    r"|.*\{[A-Za-z_.\[\]'\"():]*\}.*"
)
_PATH = re.compile(r"(~|\.{0,2})/[\w./~ -]*|[\w./-]+\.(py|sh|json|ya?ml|toml|txt|pem|key|p12|env|tar|csv|pt)")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_MOST_WORDS = 8
_SHORTEST, _SHORTEST_MIXED, _SHORTEST_GENERATED = 4, 8, 16
_LONGEST_RANDOM_SYLLABLE = 2.5  # on average. It is 1.9 in base64, and 3 or more in the names of classes.


@functools.lru_cache(maxsize=4096)
def suspicion_of(name: str) -> Suspicion:
    words = re.findall(r"[a-z][a-z\d]*", re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", name).lower())
    if not words or _ABOUT_IT.fullmatch(last := words[-1].rstrip("0123456789")):
        return Suspicion.NONE
    qualifier = words[-2] if len(words) > 1 else ""
    if _PASSWORD.search(last):
        return Suspicion.PASSWORD
    if _CREDENTIAL.fullmatch(last):
        return Suspicion.STRONG
    if not _AMBIGUOUS.fullmatch(last):
        # As in API_KEY_PROD, the telling word may stand further forward.
        earlier = suspicion_of("_".join(words[:-1][-_MOST_WORDS:]))
        if earlier >= Suspicion.STRONG and words[0] != "token":  # but not in token_embedding
            return Suspicion.FAIR
        is_a_hint = last in _SERVICES or last.endswith(("key", "token", "pass"))
        return Suspicion.SLIGHT if is_a_hint or (earlier and qualifier not in _SERVICES) else Suspicion.NONE
    if last == "token" and qualifier in ("data", "dataset", "model", "s3"):
        return Suspicion.FAIR
    if qualifier in _OF_HASHES:
        return Suspicion.NONE
    if _OF_DATA.fullmatch(qualifier):
        return Suspicion.SLIGHT
    if _OF_CREDENTIALS.fullmatch(qualifier) or last in ("token", "auth", "credentials", "cookie"):
        return Suspicion.STRONG
    return Suspicion.STRONG if last in ("pass", "pw") and not qualifier else Suspicion.FAIR


def is_secret(value: str, suspicion: Suspicion) -> bool:
    if not value.strip() or _NO_VALUE.fullmatch(value) or "://" in value:  # a URL has its own shapes
        return False
    if _PATH.fullmatch(value) and not is_base64(value):
        return False
    if suspicion >= Suspicion.STRONG:
        return suspicion is Suspicion.PASSWORD or len(value) >= _SHORTEST
    if suspicion is Suspicion.FAIR and is_mixed(value):
        return True
    return suspicion > Suspicion.NONE and is_generated(value)


def is_mixed(value: str) -> bool:
    """Whether it is one long word of both letters and digits, as most passwords are and few names."""
    has_both = bool(re.search(r"\d", value) and re.search("[A-Za-z]", value))
    is_a_number = re.fullmatch(r"[\d.]+e[-+]?\d+", value)
    return has_both and len(value) >= _SHORTEST_MIXED and not is_a_number and not re.search(r"\s", value)


def is_generated(value: str) -> bool:
    """Whether a program seems to have made it up. A commit's hash passes too."""
    runs = re.findall(rf"[A-Za-z\d]{{{_SHORTEST_GENERATED},}}", value)
    is_hex = any(re.fullmatch(r"[0-9a-fA-F]+", run) and not run.isdigit() for run in runs)
    return is_hex or any(map(_has_no_words, runs)) or bool(_UUID.search(value)) or is_base64(value)


def is_base64(value: str) -> bool:
    """Whether it is random text in both cases, which neither a hash nor a name is."""
    if not re.fullmatch(r"[\w+/-]{20,}=*", value) or not all(re.search(x, value) for x in ("[a-z]", "[A-Z]")):
        return False
    if re.search(r"[_/-][A-Z]?[a-z]{5,}(?![^_/-])", value):  # as in ResNeXt50_32X4D_Weights
        return False
    # The names of runs, such as lr3e-4_bs32_ViT-B16, have short syllables too, but many separators.
    return len(re.findall("[_/+-]", value)) <= len(value) / 10 and _has_no_words(value)


def _has_no_words(text: str) -> bool:
    syllables = _SYLLABLE.findall(text)
    return sum(map(len, syllables)) <= _LONGEST_RANDOM_SYLLABLE * len(syllables)
