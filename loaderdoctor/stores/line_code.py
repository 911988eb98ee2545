"""A slow line as code. The trace shows what was called, but only this shows the arguments."""

import ast
import re

from loaderdoctor.probe.protocol.syntax import last_name, parse

_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp)
_TEXT_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|#.*""")


class LineCode:
    """One line of a longer statement has no tree, so only the names that it calls are known."""

    def __init__(self, source: str) -> None:
        # A constant may say what a call does, as in `capture.set(cv2.CAP_PROP_POS_FRAMES, n)`.
        self._called = re.findall(r"[\w.]+(?=\()|\b[A-Z]+_[A-Z_]+\b", _TEXT_OR_COMMENT.sub("", source))
        line = parse(source.strip()) or parse(source.strip() + "\n pass")  # It may open a block.
        self._nodes = list(ast.walk(line)) if line else []

    def calls_name(self, pattern: str) -> bool:
        return any(re.search(pattern, name) for name in self._called)

    def calls(self, *names: str) -> list[ast.Call]:
        """Returns the calls of functions and methods with one of those names."""
        return [node for node in self._nodes if isinstance(node, ast.Call) and last_name(node.func) in names]

    def subscripts(self) -> list[ast.Subscript]:
        return [node for node in self._nodes if isinstance(node, ast.Subscript)]

    @property
    def builds_a_list(self) -> bool:
        return any(isinstance(node, _COMPREHENSIONS) for node in self._nodes)

    def row_tests(self) -> list[ast.Compare | ast.Call]:
        """Returns the comparisons and calls by which rows are picked, as in `table[table.key == 1]`."""
        picks = [*(one.slice for one in self.subscripts()), *self.calls("where", "nonzero", "argwhere")]
        return [
            node for pick in picks for node in ast.walk(pick) if isinstance(node, (ast.Compare, ast.Call))
        ]


def argument(call: ast.Call, place: int, keyword: str, default: object) -> object:
    """Returns a constant's value, or else the expression, which equals nothing."""
    if any(one.arg is None for one in call.keywords) or any(
        isinstance(one, ast.Starred) for one in call.args
    ):
        return call
    given = [*(one.value for one in call.keywords if one.arg == keyword), *call.args[place : place + 1]]
    if not given:
        return default
    return given[0].value if isinstance(given[0], ast.Constant) else given[0]
