"""What a survey of a dataset's code found. Sizes are bytes, and times nanoseconds of one sample."""

from __future__ import annotations

import ast
from typing import Literal, TypedDict

from .parts import Site

# "plain" cannot change and can be a key, "data" can be copied, and a "step" is an object that is called.
ValueKind = Literal["plain", "data", "step", "handle", "code", "other"]
MOSTLY_BLOCKED = 0.3  # of the time. From there on, code counts as waiting for storage.
UNSEEN_EFFECT = "<unseen effect>"  # among the `reads`: a statement that never ran may change a value in place
WHOLE_SELF = "<all of self>"  # among them too: a method hands `self` on, so any attribute may be read


def is_for_its_effect(statement: ast.AST) -> bool:
    if isinstance(statement, ast.Assign):
        return not all(isinstance(one, (ast.Name, ast.Tuple)) for one in statement.targets)
    is_a_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    return is_a_call or isinstance(statement, ast.AugAssign)


def span_of(node: ast.expr | ast.stmt) -> list[int]:
    return [node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0]


def is_self(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Name) and node.id == "self"


def hands_self_on(code: ast.AST) -> bool:
    nodes = list(ast.walk(code))
    by_name = {one.value for one in nodes if isinstance(one, ast.Attribute) and one.attr != "__dict__"}
    return any(is_self(one) and one not in by_name for one in nodes)


class Value(TypedDict):
    kind: ValueKind
    type: str  # its package and class
    dtype: str  # of an array. "str" for a list of texts, and "mixed numbers" for such a table.
    length: int
    size: int
    widest: int  # of a list of texts, in UTF-8
    counts_rows: bool  # a pandas index that is 0, 1, 2 and so on


class Seen(TypedDict):
    """One of the user's expressions or statements. One that never ran has only its `doubt` and `reads`."""

    file: str
    span: list[int]  # lines and columns, as `ast` gives them
    is_statement: bool
    doubt: str  # why it may give another result next time, or does more than give one
    in_advance: str  # why it may not run an extra time, ahead of its turn
    in_threads: str  # why several threads may not run it at once
    blocked: float  # of a call's time, the share that it spends off a CPU
    reads: list[str]  # the attributes and variables that the user's functions beneath it use
    runs: int
    nanoseconds: int
    value: Value | None
    results: list[int | None]  # for each sample. Equal numbers are equal values.
    repeats: bool  # a sample got the same value again, under other seeds
    is_changed_later: bool
    pickled: int | None  # the size of an attribute of `self`. None if it cannot be pickled.
    paths: list[int]  # the files and folders that its values name, by number
    opened: list[int]


class LateChange(TypedDict):
    """A line that may change, between two samples, something that a piece of code reads."""

    name: str
    site: Site
    is_in_place: bool  # It changes only an array's numbers.


class ChangedNode(TypedDict):
    file: str
    span: list[int]
    is_statement: bool
    change: LateChange


class FileChange(TypedDict):
    """A line that may write one of the files that the dataset reads."""

    site: Site
    may_keep_the_time: bool  # of change, so that looking at it would not tell


class Later(TypedDict):
    """What the rest of the script may do."""

    doubt: str  # why that is not known
    changed: list[ChangedNode]
    changed_fetch: LateChange | None  # of anything that a fetch reads, such as the loader's collate_fn
    files: list[FileChange]
    runs_for_later_objects: bool  # The surveyed methods also serve datasets that do not exist yet.
    is_loader_rebuilt: bool  # for each epoch
    builds_other_loaders: bool  # The loader's line will be given a dataset of another class.


class Step(TypedDict):
    name: str
    doubt: str
    change: LateChange | None
    nanoseconds: int  # of a sample up to and with this step
    size: int


class Tail(TypedDict):
    """The last steps of a transform, which `Batched` does for a whole batch."""

    start: int  # how many steps come before it
    names: list[str]
    nanoseconds: int
    values: int  # in the picture that it gives
    size: int  # of that picture
    batch_size: int
    doubt: str  # why the dataset may hold on to what its transform gives


class Pipeline(TypedDict):
    """A dataset whose sample holds the result of its transform. The first step is the reading."""

    dataset: str  # the name of its class
    attribute: str
    field: int | str | None
    steps: list[Step]  # up to the first one in doubt
    tail: Tail | None
    samples: int
    reads_unseen: bool  # files that compiled code opens
