"""Splits loaderdoctor's options from the user's command, as `python` does with its own."""

from typing import Any

import typer
from typer.core import TyperCommand

_KEY = "loaderdoctor.target"


class ScriptCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        take_a_value = {
            name for param in self.params if not getattr(param, "is_flag", False) for name in param.opts
        }
        place = 0
        while place < len(args) and args[place].startswith("-") and args[place] not in ("-m", "--"):
            place += 2 if args[place] in take_a_value else 1
        ctx.meta[_KEY] = args[place:]
        return super().parse_args(ctx, args[:place])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", "(SCRIPT | -m MODULE | -- LAUNCHER)", "[ARGS]..."]


def target(context: typer.Context) -> list[str]:
    words: list[str] = context.meta[_KEY]
    return words
