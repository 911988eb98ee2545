"""The answer for a program that pays for each word, as a coding agent does."""

import json
from pathlib import Path
from typing import Any

from loaderdoctor.record.result import Finding, Recommendation, Result
from loaderdoctor.report import advice, wording

MOST_BYTES = 2000
# How many causes and cautions are told, and how many characters each text may have.
_LESS_AND_LESS = [(3, 400), (3, 240), (2, 200), (1, 200), (1, 120), (1, 60), (0, 40)]


def brief_json(result: Result, folder: Path) -> str:
    """Paths and commands are never cut, since a program is going to use them."""
    for most, characters in _LESS_AND_LESS:
        text = json.dumps(_Brief(result, most, characters).whole(folder), separators=(",", ":"))
        if len(text) < MOST_BYTES:
            break
    return f"{text}\n"


class _Brief:
    def __init__(self, result: Result, most: int, characters: int) -> None:
        self._result, self._most, self._characters = result, most, characters

    def _short(self, text: str | None) -> str | None:
        return f"{text[: self._characters]}..." if text and len(text) > self._characters else text

    def whole(self, folder: Path) -> dict[str, Any]:
        result, causes = self._result, wording.main_findings(self._result)
        cautions = [*(result.recommendation.verify if result.recommendation else ()), *wording.notes(result)]
        return _filled(
            verdict=result.verdict,
            answer=self._short(wording.headline(result)),
            error=self._short("".join(result.failure.output.splitlines()[-1:]) if result.failure else None),
            causes=list(map(self._cause, causes[: self._most])),
            fix=result.recommendation and self._fix(result.recommendation),
            no_fix_because=self._short(result.no_recommendation_because),
            resume=result.unconfirmed and result.unconfirmed.resume_command,
            edit=self._edit(),
            cautions=list(map(self._short, cautions[: self._most])),
            left_out=len(causes[self._most :]) + len(cautions[self._most :]) or None,
            report=str(folder / "report.md"),
        )

    def _cause(self, finding: Finding) -> dict[str, Any]:
        return _filled(
            id=finding.id,
            severity=finding.severity,
            line=finding.location and str(finding.location),
            summary=self._short(finding.summary),
            to_try=None if finding.is_measured else self._short(finding.fix),
        )

    def _fix(self, fix: Recommendation) -> dict[str, Any]:
        by_hand = None if fix.patch_file or fix.command else advice.in_plain_words(self._result)
        return _filled(
            patch=fix.patch_file,
            command=fix.command,
            by_hand=self._short(by_hand),
            **_gain(fix.speedup, fix.interval, fix.run_speedup),
            data=fix.data,
        )

    def _edit(self) -> dict[str, Any] | None:
        if (found := self._result.verification) is None:
            return None
        return _filled(
            data="breaks-the-script" if found.breaks_the_script else found.data,
            reason=self._short(found.reason or found.not_timed_because),
            **_gain(found.speedup, found.interval, found.run_speedup),
        )


def _gain(loop: float | None, interval: tuple[float, float] | None, run: float | None) -> dict[str, Any]:
    return {
        "speedup": loop and round(loop, 2),
        "interval": interval and [round(one, 2) for one in interval],
        "run_speedup": run and round(run, 2),
    }


def _filled(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "", [])}
