"""Masks a whole result. Every report, export and message is made from one, so no field has to ask for it."""

import functools
from collections.abc import Callable
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from loaderdoctor.record import secrets
from loaderdoctor.record.base import locations_in
from loaderdoctor.record.result import Recommendation, Result

Mask = Callable[..., str]

# The fields by which programs find things again. They hold names of loaderdoctor's own, or of source files.
_IDENTIFIERS = {
    "id",
    "key",
    "loop_key",
    "kind",
    "file",
    "patch_file",
    "cured_script",
    "settings",
    "command_digest",
}
_COMMANDS = {"command", "resume_command"}
_PATCH_HOLDS_ONE = (
    "fix.patch holds a secret from your source, as git needs its lines unchanged. Do not post that file."
)


def mask_result(result: Result) -> None:
    """Changes it in place."""
    secrets.remember_command(result.command)
    secrets.remember_files(place.file for place in locations_in(result))
    result.command = secrets.mask_arguments(result.command)
    if result.recommendation:
        _withhold_code(result.recommendation)
    _masked(result, functools.cache(secrets.mask_text))


def _withhold_code(advice: Recommendation) -> None:
    """Code that is to be applied or run is kept whole, or not at all."""
    if advice.patch and secrets.mask_text(advice.patch) != advice.patch:
        advice.patch = None
        advice.verify = list(dict.fromkeys([_PATCH_HOLDS_ONE, *advice.verify]))
    if cured := advice.cured_script:
        texts = (text for file in cured.files or [] for _, _, text in file.edits)
        if any(secrets.mask_text(text) != text for text in texts):
            cured.files = None


def _masked(value: Any, mask: Mask) -> Any:
    """Records, lists and dicts stay the same objects, since a running search holds on to them."""
    if isinstance(value, str):
        return value if isinstance(value, Enum) else mask(value)
    if isinstance(value, BaseModel):
        fields = vars(value)
        for name in fields.keys() - _kept_fields(type(value)):
            is_a_command = name in _COMMANDS
            fields[name] = _masked(
                fields[name], functools.partial(mask, plain_words=False) if is_a_command else mask
            )
    elif isinstance(value, list):
        value[:] = [_masked(member, mask) for member in value]
    elif isinstance(value, dict):
        members = {
            mask(key, plain_words=False) if isinstance(key, str) else key: _masked(member, mask)
            for key, member in value.items()
        }
        value.clear()
        value.update(members)
    elif type(value) is tuple:
        return tuple(_masked(member, mask) for member in value)
    return value


@functools.cache
def _kept_fields(record: type[BaseModel]) -> set[str]:
    """A field with a fixed choice of values could not be read back if a password happened to be one."""
    return _IDENTIFIERS | {
        name
        for name, field in record.model_fields.items()
        if any(get_origin(one) is Literal for one in (field.annotation, *get_args(field.annotation)))
    }
