"""The limits that `check` holds a script to, as a config file or a test gives them."""

import difflib
import re
import shlex
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_FACTORS = {"k": 1, "m": 2, "g": 3, "t": 4}
_SIZE = re.compile(r"([\d.]+(?:e\d+)?)\s*(?:([kmgt])(i?))?b?")


def no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def share(value: Any) -> Any:
    """0.1, "10%" and 10 all mean a tenth."""
    text = str(no_truth_value(value)).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise ValueError('Input should be a share, such as 0.1 or "10%"') from None
    if 1 <= number < 2 and not text.endswith("%"):
        raise ValueError(f"That could mean {number:g}% or {number:.0%}. Write it with a % sign")
    return number / 100 if text.endswith("%") or number >= 1 else number


def _size(value: Any) -> Any:
    if not isinstance(value, str):
        return no_truth_value(value)
    match = _SIZE.fullmatch(value.strip().lower().replace("_", ""))
    if match is None:
        raise ValueError('Input should be a size, such as "50 MB"')
    return float(match[1]) * (1024 if match[3] else 1000) ** _FACTORS[match[2]] if match[2] else match[1]


def _finding_id(value: Any) -> Any:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


def nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word[:100], list(known), n=1, cutoff=0)[0]


_Positive = Annotated[float, BeforeValidator(no_truth_value), Field(gt=0, allow_inf_nan=False)]
_Size = Annotated[float, BeforeValidator(_size), Field(gt=0, allow_inf_nan=False)]
_Id = Annotated[str, BeforeValidator(_finding_id)]
_Ids = Annotated[list[_Id], BeforeValidator(lambda v: re.findall(r"[^,\s]+", v) if isinstance(v, str) else v)]
_Words = Annotated[list[str], BeforeValidator(lambda v: shlex.split(v) if isinstance(v, str) else v)]


class Budgets(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    max_wait_share: Annotated[float, BeforeValidator(share), Field(gt=0, le=1)] | None = None
    min_samples_per_second: _Positive | None = None
    max_startup_seconds: _Positive | None = None
    max_pickle_size: _Size | None = None
    max_worker_memory: _Size | None = None
    fail_on: _Ids = []
    accept: dict[_Id, Annotated[str, Field(pattern=r"\S")]] = {}  # each with its reason

    @model_validator(mode="before")
    @classmethod
    def _spelling(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        values = {}
        for typed, value in table.items():
            key = str(typed).strip().lower().replace("-", "_")
            if key not in cls.model_fields:
                raise ValueError(
                    f"Its key {typed[:100]!r} is unknown. The nearest is {nearest(key, cls.model_fields)}"
                )
            if key in values:
                raise ValueError(f"It sets {key} twice")
            values[key] = value
        return values


class NamedScript(Budgets):
    command: Annotated[_Words, Field(min_length=1)]
    baseline: Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")] | None = None
    loader: Annotated[str, BeforeValidator(lambda v: str(v) if type(v) is int else v)] | None = None

    def over(self, shared: Budgets) -> Budgets:
        own = {name: getattr(self, name) for name in self.model_fields_set & Budgets.model_fields.keys()}
        lists = {"fail_on": shared.fail_on + self.fail_on, "accept": {**shared.accept, **self.accept}}
        return shared.model_copy(update={**own, **lists})
