"""The plans that the command line sends to a script that stays up for more than one."""

from __future__ import annotations

import os
import time

from ..protocol.folder import PLANS_FOLDER
from ..protocol.plan import SURVEY, Plan

_POLL_SECONDS = 0.005


def warden_is_gone(plan: Plan) -> bool:
    return bool(plan.warden) and os.name == "posix" and is_gone(plan.warden)


def is_gone(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False


class Plans:
    """Each lies in a file that is named by its number. The first one came in a variable, and has none."""

    def __init__(self, first: Plan) -> None:
        self._first = first
        self._taken = 0

    def _path(self, number: int) -> str:
        return f"{self._first.folder}/{PLANS_FOLDER}/{number}"

    def _read(self, number: int) -> Plan:
        with open(self._path(number)) as file:
            # This process may reach the trial's folder by another path than the command line does.
            return Plan.decode(file.read())._replace(folder=self._first.folder, overlays=self._first.overlays)

    def sent(self) -> list[Plan]:
        """Returns those that have come and that this process has not taken, without waiting."""
        found: list[Plan] = []
        while os.path.exists(self._path(number := self._taken + len(found) + 1)):
            found.append(self._read(number))
        return found

    def wait(self) -> Plan:
        """Returns the next one for the script itself, and leaves it to be taken. A survey is a spare's."""
        while True:
            if not os.path.exists(self._path(self._taken + 1)):
                if warden_is_gone(self._first):
                    os._exit(1)
                time.sleep(_POLL_SECONDS)
            elif (plan := self._read(self._taken + 1)).mode != SURVEY:
                return plan
            else:
                self._taken += 1

    def take(self) -> Plan:
        plan = self.wait()
        self._taken += 1
        return plan
