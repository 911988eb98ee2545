"""The `loader_budget` fixture. pytest loads this for every test run, so it imports the rest late."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import pytest

from loaderdoctor import random_state

_OPTIONS = (
    "budget",
    "window",
    "epochs",
    "hang_timeout",
    "python",
    "guard",
    "allow_write",
    "allow_network",
    "partial_guard",
    "strict",
)


@pytest.fixture
def loader_budget() -> Callable[..., Any]:
    """`loader_budget(loader, step=None, max_wait_share=0.2, ...)` asserts the budgets, and sound data."""
    return _assert_within


def _assert_within(loader: Any, step: Any = None, **keywords: Any) -> Any:
    __tracebackhide__ = True
    with random_state.kept():
        from loaderdoctor.api import check_budgets
        from loaderdoctor.config.options import config_of
        from loaderdoctor.report import ci

    options = {name: keywords.pop(name) for name in list(keywords) if name in _OPTIONS}
    config = config_of({**options, "budgets": keywords})
    result = check_budgets(loader, step, config.budgets, config, sys._getframe(1))
    if result.check is None:
        failure = result.failure
        raise AssertionError(f"{failure.message}\n{failure.output}" if failure else "Nothing was measured.")
    said = "\n".join(
        item.message + (f" ({item.location})" if item.location else "") for item in ci.troubles(result.check)
    )
    if ci.fails(result.check.outcome, config.strict):
        raise AssertionError(said)
    if said:
        warnings.warn(f"Inconclusive: {said}", stacklevel=2)
    return result
