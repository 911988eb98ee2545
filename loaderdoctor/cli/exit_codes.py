"""Turns every way in which a command can end into its documented exit code."""

import sys
import traceback
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from loaderdoctor import __version__
from loaderdoctor.cli.standard_streams import check_delivered, forgiving_streams
from loaderdoctor.errors import EXIT_INTERRUPTED, EXIT_OWN_FAULT, OwnFault, UsageError
from loaderdoctor.record.secrets import mask_text


class Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Left to typer, these would exit with 1, which means a regression."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise typer.Exit(EXIT_INTERRUPTED) from None
        except (EOFError, BrokenPipeError) as error:
            raise RuntimeError("A pipe or file ended early.") from error


def exit_code_of(command: Callable[[], object]) -> int:
    with forgiving_streams() as stdout:
        try:
            code = _explained(command)
            undelivered = _explained(lambda: check_delivered(stdout))
        except KeyboardInterrupt:
            return EXIT_INTERRUPTED
        except BaseException:  # a panic in compiled code is no Exception
            print(mask_text(traceback.format_exc()), end="", file=sys.stderr)
            print(
                f"loaderdoctor: This is a fault in loaderdoctor {__version__}, not in your script. "
                "Please report it, with the traceback above.",
                file=sys.stderr,
            )
            return EXIT_OWN_FAULT
        return code or undelivered


def _explained(action: Callable[[], object]) -> int:
    try:
        action()
    except SystemExit as ending:
        return int(ending.code or 0)
    except (UsageError, OwnFault) as error:
        from loaderdoctor.report.text import printable

        print(f"loaderdoctor: {mask_text(printable(error))}", file=sys.stderr)
        if isinstance(error, OwnFault):
            print("loaderdoctor: This is loaderdoctor's own fault, not your script's.", file=sys.stderr)
        return error.exit_code
    return 0
