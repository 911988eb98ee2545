"""The rules' own explanations, for `explain` and docs/findings.md. Each starts with a one-line summary."""

import textwrap

_WIDTH = 79


def one(finding: str, explanation: str) -> str:
    paragraphs = (textwrap.fill(text, _WIDTH, break_on_hyphens=False) for text in explanation.split("\n\n"))
    return "\n\n".join([finding, *paragraphs])


def index(explanations: dict[str, str]) -> str:
    column = max(map(len, explanations)) + 2
    return "\n".join(
        textwrap.fill(name.ljust(column) + text.partition("\n")[0], _WIDTH, subsequent_indent=" " * column)
        for name, text in explanations.items()
    )


def as_markdown(explanations: dict[str, str]) -> str:
    head = "# Findings\n\n`loaderdoctor explain ID` prints each of these. `make docs` writes this page.\n"
    return head + "".join(f"\n## {name}\n\n{text}\n" for name, text in explanations.items())
