from typing import Annotated

import typer


def explain(
    finding: Annotated[str | None, typer.Argument(metavar="[ID]", help="A finding, such as io-wait.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print all findings as Markdown.")] = False,
) -> None:
    """Say what a finding means, how it is measured and how to fix it."""
    from loaderdoctor.report import explanations
    from loaderdoctor.rules import EXPLANATIONS, check_ids

    wanted = finding and finding.strip().lower().replace("_", "-")
    check_ids([] if wanted is None else [wanted])
    if markdown:
        print(explanations.as_markdown(EXPLANATIONS), end="")
    else:
        print(explanations.one(wanted, EXPLANATIONS[wanted]) if wanted else explanations.index(EXPLANATIONS))
