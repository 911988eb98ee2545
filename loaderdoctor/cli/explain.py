import difflib
from typing import Annotated

import typer

from loaderdoctor.errors import UsageError


def explain(
    finding: Annotated[str | None, typer.Argument(metavar="[ID]", help="A finding, such as io-wait.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print all findings as Markdown.")] = False,
) -> None:
    """Say what a finding means, how it is measured and how to fix it."""
    from loaderdoctor.report import explanations
    from loaderdoctor.rules import EXPLANATIONS

    wanted = finding and finding.strip().lower().replace("_", "-")
    if wanted is not None and wanted not in EXPLANATIONS:
        nearest = difflib.get_close_matches(wanted[:100], EXPLANATIONS, n=1, cutoff=0)[0]
        raise UsageError(
            f"There is no finding {wanted[:100]!r}. The nearest is {nearest}. "
            "`loaderdoctor explain` lists them all."
        )
    if markdown:
        print(explanations.as_markdown(EXPLANATIONS), end="")
    else:
        print(explanations.one(wanted, EXPLANATIONS[wanted]) if wanted else explanations.index(EXPLANATIONS))
