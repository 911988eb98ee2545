"""The user's command, changed where a setting comes from a flag or a variable."""

import os
import re
import shlex

from loaderdoctor.fix.origins.kinds import Flag
from loaderdoctor.record.secrets import mask_arguments
from loaderdoctor.source.refusal import NoSafeEdit

_OF_THE_SYSTEM = re.compile(r"(SLURM|PBS|LSB|OMP|MKL)_|.*WORLD_SIZE")  # others read these too
_TRUTHS = ("true", "false", "yes", "no", "1", "0")


class Invocation:
    def __init__(self, typed: list[str], python: str) -> None:
        self._given, self._python = typed, python
        # What stands in each word's place, and then what is added at the end.
        self._words = [*([word] for word in typed), []]
        self.variables: dict[str, str | None] = {}

    @property
    def typed(self) -> list[str]:
        return [word for words in self._words for word in words]

    def text(self) -> str | None:
        """With secrets masked. None if nothing has changed."""
        if self.typed == self._given and not self.variables:
            return None
        unset = [word for name, value in self.variables.items() if value is None for word in ("-u", name)]
        assigned = [f"{name}={value}" for name, value in self.variables.items() if value is not None]
        words = mask_arguments(self.typed)
        is_launcher = words[:1] == ["--"] and not words[1].endswith(".py")
        words = words[1:] if is_launcher else [self._python, *words[words[:1] == ["--"] :]]
        return shlex.join([*(["env", *unset] if unset else []), *assigned, *words])

    def set_variable(self, name: str, value: object) -> None:
        """One that the script reads its setting from."""
        if _OF_THE_SYSTEM.match(name):
            raise NoSafeEdit(f"The value comes from {name}, which other programs read too.")
        if isinstance(value, bool):
            raise NoSafeEdit(
                f"The value comes from {name}, and how the script reads a yes or no is not known."
            )
        self.variables[name] = str(value)

    def set_flag(self, flag: Flag, value: object) -> None:
        option = flag.option
        switches = (option.on if value else option.off) if isinstance(value, bool) else []
        is_override = not flag.name.startswith("-")
        text = str(value).lower() if isinstance(value, bool) and is_override else str(value)
        words = switches[:1] or ([f"{flag.name}={text}"] if is_override else [flag.name, text])
        if not self._reaches(option.program):
            raise NoSafeEdit(
                f"The value comes from {flag.name}, and the command does not start {option.program} itself. "
                f"Add `{shlex.join(words)}` where it is started."
            )
        if option.flags and not switches and self._replace(option.flags, text):
            return
        opposite = [
            place for place, word in enumerate(self._given) if word in (option.off if value else option.on)
        ]
        for place in opposite if isinstance(value, bool) else ():
            self._words[place] = self._words[place][:-1]
        if switches or option.flags:
            place = len(self._given) - option.before
            self._words[place] = (
                [*words, *self._words[place]] if option.before else self._words[place] + words
            )
        elif not (opposite and isinstance(value, bool)):
            raise NoSafeEdit(f"The value comes from {flag.name}, which cannot be set to {value}.")

    def _reaches(self, program: str) -> bool:
        """A shell script may not hand its arguments on."""
        return not program or "-m" in self._given or program in map(os.path.basename, self._given)

    def _replace(self, flags: list[str], text: str) -> bool:
        """The last of them counts."""
        for place, word in reversed(list(enumerate(self._given))):
            name, equals, _ = word.partition("=")
            following = "".join(self._given[place + 1 : place + 2])
            if equals and name.lstrip("+") in (flag.lstrip("+") for flag in flags):
                self._words[place][-1] = f"{name}={text}"
            elif word in flags and following and not following.startswith("-"):
                if text in ("True", "False") and following.lower() not in _TRUTHS:
                    continue
                self._words[place + 1][-1] = text
            elif re.fullmatch(r"-\w\d+", word) and word[:2] in flags:
                self._words[place][-1] = word[:2] + text
            else:
                continue
            return True
        return False
