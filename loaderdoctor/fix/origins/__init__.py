"""Where each setting of each loader lives: a flag, a variable, a config file or a line of code."""

import ast
import os
from dataclasses import replace

from loaderdoctor.fix.origins import kinds
from loaderdoctor.fix.origins.kinds import Missing, NotPassed, Origin, Unknown, Written
from loaderdoctor.fix.origins.names import stores
from loaderdoctor.fix.origins.outside import Fits, Outside
from loaderdoctor.fix.origins.tracing import Tracer, Way
from loaderdoctor.fix.spelling import argument, positional_order
from loaderdoctor.probe.protocol.syntax import called_name
from loaderdoctor.record.base import Location
from loaderdoctor.record.result import Loader
from loaderdoctor.source.project import Project
from loaderdoctor.source.refusal import NoSafeEdit

_DEFAULTS = {"num_workers": 0, "persistent_workers": False, "prefetch_factor": 2, "pin_memory": False}


class Origins:
    def __init__(self, loaders: list[Loader], typed: list[str]) -> None:
        places = [place for one in loaders for place in (one.created_at, *one.called_from) if place]
        scripts = [word for word in typed if word.endswith(".py") and os.path.isfile(word)]
        self.project = Project([place.file for place in places], scripts)
        self.outside = Outside(typed)
        self._found: dict[tuple[str, str], Origin] = {}

    def calls(self, loader: Loader) -> list[ast.Call]:
        """Those at the loader's line that may have built it."""
        if loader.created_at is None:
            raise NoSafeEdit("No line of yours was seen to build it.")
        there = self.project.calls_at(loader.created_at)
        module = self.project.module(loader.created_at.file)
        assert module is not None
        names = {loader.call, loader.settings_class} - {""}
        names |= {
            one.asname
            for one in ast.walk(module)
            if isinstance(one, ast.alias) and one.name in names and one.asname
        }
        if named := [one for one in there if called_name(one) in names]:
            return [
                one for one in named if [one.end_lineno, one.end_col_offset] == loader.call_ends_at
            ] or named
        # The class may be held in a variable, or wrapped in a partial.
        names = {
            one.keys[-1]
            for one in stores(ast.walk(module))
            if one.keys and (not isinstance(one.value, ast.Call) or called_name(one.value) == "partial")
        }
        return [one for one in there if called_name(one) in names][:1]

    def call(self, loader: Loader) -> ast.Call:
        if len(calls := self.calls(loader)) != 1:
            raise NoSafeEdit(f"{loader.created_at} does not hold just one call of {loader.call}.")
        return calls[0]

    def of(self, loader: Loader, setting: str) -> Origin:
        """`Unknown` where it cannot be told."""
        if (loader.key, setting) not in self._found:
            try:
                self._found[loader.key, setting] = self._find(loader, setting)
            except NoSafeEdit as reason:
                self._found[loader.key, setting] = Unknown(f"cannot be followed. {str(reason).rstrip('.')}")
        return self._found[loader.key, setting]

    def _find(self, loader: Loader, setting: str) -> Origin:
        keyword, way = argument(loader, setting, 0).name, Way(_fits(loader, setting))
        tracer, order = Tracer(self.project, self.outside, loader), positional_order(loader)
        calls = self.calls(loader)
        if not calls:  # a parser or a library builds it
            (origin,) = tracer.look_up((keyword,), way)
            why = f"is in no flag or file that was seen, and {loader.created_at} does not call {loader.call}"
            return Unknown(why) if isinstance(origin, Missing) else origin
        if inner := self._in_the_subclass(loader):
            found = tracer.argument(inner, (keyword,), positional_order(loader, "DataLoader"), way)
            if not all(isinstance(one, Missing) for one in found):
                return _choose(found)
        origins = set()
        for call in calls:
            is_passed = any(one.arg == keyword for one in call.keywords) or keyword in order[: len(call.args)]
            is_unpacked = any(one.arg is None for one in call.keywords)
            origin = _choose(tracer.argument(call, (keyword,), order, way))
            may_be_left_out = not is_unpacked or loader.tasks or way.fits(_DEFAULTS.get(setting))
            if isinstance(origin, Missing) and not is_passed and may_be_left_out:
                origin = NotPassed(call, keyword, name=keyword)
            elif isinstance(origin, Missing):
                asked = f"comes from {origin.name or keyword}"
                origin = Unknown(f"{asked}, which no flag or YAML, JSON or TOML file was seen to set")
            if isinstance(origin, Unknown):  # a cap can still be put on what is passed
                origin = replace(
                    origin, trail=tuple(one.value for one in call.keywords if one.arg == keyword)
                )
            if isinstance(origin, Written) and call in self.project.around(origin.node):
                origin = replace(origin, is_in_the_call=True)
            origins.add(origin)
        if len(origins) > 1:
            self.call(loader)
        return origins.pop()

    def _in_the_subclass(self, loader: Loader) -> ast.Call | None:
        """The call of `super().__init__` in the user's own kind of loader."""
        inner = loader.called_from[0] if loader.called_from else None
        if inner is None or loader.traits.sends_tasks or str(inner) == str(loader.created_at):
            return None
        return next((one for one in self.project.calls_at(inner) if called_name(one) == "__init__"), None)


def _fits(loader: Loader, setting: str) -> Fits:
    now = loader.settings.get(setting)
    has_workers = bool(loader.settings["num_workers"])

    def fits(value: object) -> bool:
        if value is None:
            return setting == "start_method" or loader.traits.sends_tasks or now == _DEFAULTS.get(setting)
        if setting in ("prefetch_factor", "start_method") and not has_workers:
            return True  # torch does not show these
        return value == now or value == str(now)

    return fits


def _choose(found: list[Origin]) -> Origin:
    """Of those that agree with what was measured, a setting comes before a constant."""
    for kind in (kinds.Flag | kinds.Variable | kinds.InFile, Written):
        those = list(dict.fromkeys(one for one in found if isinstance(one, kind)))
        literals = [one for one in those if isinstance(one, Written) and not one.is_formula]
        values = [one for one in literals if getattr(one.node, "value", None) is not None]
        best = values or literals or those
        if len(best) > 1:
            places = " or ".join(str(one.place) if isinstance(one, Written) else one.name for one in best)
            return Unknown(f"may come from {places}")
        if best:
            return best[0]
    unclear = sorted(found, key=lambda one: (isinstance(one, Missing), not one.name))
    return unclear[0] if unclear else Unknown("is changed on its way to the loader")


def name_the_count(loader: Loader, origin: Origin) -> None:
    """So that the findings speak of the place that a fix would change."""
    if isinstance(origin, kinds.Flag | kinds.Variable):
        loader.workers_flag = origin.name
    elif isinstance(origin, kinds.InFile):
        loader.workers_set_at = Location(file=str(origin.path), line=origin.line)
        loader.workers_argument = origin.name
    elif isinstance(origin, Written) and not origin.is_in_the_call:
        loader.workers_set_at, loader.workers_argument = origin.place, origin.name
