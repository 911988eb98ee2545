"""Changes each setting of a candidate where its value lives."""

import ast
from collections.abc import Mapping

import libcst as cst

from loaderdoctor.fix.calls import CallEdit
from loaderdoctor.fix.invocation import Invocation
from loaderdoctor.fix.origins import Origins
from loaderdoctor.fix.origins.kinds import Flag, InFile, NotPassed, Origin, Unknown, Variable, Written
from loaderdoctor.fix.source import Sources
from loaderdoctor.fix.spelling import WITHOUT_WORKERS, argument
from loaderdoctor.record.result import Loader
from loaderdoctor.record.settings import Settings
from loaderdoctor.record.units import plural
from loaderdoctor.source.refusal import NoSafeEdit


class Values:
    def __init__(
        self, loaders: list[Loader], origins: Origins, sources: Sources, invocation: Invocation
    ) -> None:
        self._loaders = [one for one in loaders if one.traits.tuned_as in ("loader", "pool")]
        self._origins, self._sources, self._invocation = origins, sources, invocation
        self._calls: dict[ast.Call, CallEdit] = {}
        self.caveats: list[str] = []

    def call(self, loader: Loader, node: ast.Call | None = None) -> CallEdit:
        """One for each call, though it may build several loaders."""
        node = node or self._origins.call(loader)
        if node not in self._calls:
            source, found = self._sources.find(self._origins.project, node)
            edit = self._calls[node] = CallEdit(source, cst.ensure_type(found, cst.Call), loader)
            count = self._origins.of(loader, "num_workers")
            is_replaced = isinstance(count, Written) and count.is_formula and count.is_in_the_call
            if not loader.traits.sends_tasks and not (is_replaced and edit.given("num_workers")):
                edit.find_count(is_unpacked=not isinstance(count, NotPassed))
        return self._calls[node]

    def finish(self) -> None:
        for edit in self._calls.values():
            edit.finish()

    def apply(self, changes: Mapping[str, Settings], caps: Mapping[str, int]) -> None:
        """`changes` are arguments only, by the loader's key."""
        wishes: dict[tuple[str, Origin], list[tuple[Loader, object]]] = {}
        leaving = {one.key: 0 for one in self._loaders if self._leaves_a_shared_count(one, changes)}
        caps = {**caps, **leaving}
        for loader in (one for one in self._loaders if one.key not in leaving):
            for setting, value in changes.get(loader.key, {}).items():
                if setting == "persistent_workers" and self._follows_count(loader):
                    if not value:
                        self.call(loader).write(setting, value)
                    continue
                origin = self._origins.of(loader, setting)
                if isinstance(origin, Unknown):
                    raise NoSafeEdit(f"The value of {argument(loader, setting, 0).name} {origin.why}.")
                wishes.setdefault((setting, origin), []).append((loader, value))
        counts: dict[str, int] = {}
        for (setting, origin), wished in wishes.items():
            value = _one_value(origin, [value for _, value in wished])
            self._change(wished[0][0], setting, origin, value)
            fed = [one for one in self._loaders if self._origins.of(one, setting) == origin]
            if setting == "num_workers" and isinstance(value, int):
                counts.update({one.key: value for one in fed})
            # Loaders that each wanted other workers are all named in the advice already.
            served = {one.key for one, its in wished if its == value or setting == "num_workers"}
            capped = caps if setting == "num_workers" else {}
            if others := [one.name for one in fed if one.key not in served and one.key not in capped]:
                feeds = " and ".join(dict.fromkeys(others))
                self.caveats.append(f"The same {origin.name} feeds {feeds} too, so it changes there as well.")
        for loader in self._loaders:
            count, cap = counts.get(loader.key), caps.get(loader.key)
            may_follow = (
                count is None and counts and isinstance(self._origins.of(loader, "num_workers"), Unknown)
            )
            if cap is not None and (may_follow or (count or 0) > cap or loader.key in leaving):
                self._cap(
                    loader, cap, [one for one in self._loaders if one.key in counts.keys() - caps.keys()]
                )
                count = cap
            if count is not None and not loader.traits.sends_tasks:
                self._after_the_count(loader, count, changes.get(loader.key, {}))

    def _leaves_a_shared_count(self, loader: Loader, changes: Mapping[str, Settings]) -> bool:
        """An evaluation that is to have no workers does not take them from the loaders that keep theirs."""
        if loader.tuned or changes.get(loader.key, {}).get("num_workers") != 0 or not self._has_call(loader):
            return False
        origin = self._origins.of(loader, "num_workers")
        sharers = [
            one
            for one in self._loaders
            if one is not loader and self._origins.of(one, "num_workers") == origin
        ]
        keeping = [one for one in sharers if changes.get(one.key, {}).get("num_workers") != 0]
        return bool(keeping) and not any(map(loader.is_built_by_the_call_of, keeping))

    def _follows_count(self, loader: Loader) -> bool:
        return self._has_call(loader) and self.call(loader).follows_count("persistent_workers")

    def _has_call(self, loader: Loader) -> bool:
        try:
            self.call(loader)
        except NoSafeEdit:
            return False
        return True

    def _change(self, loader: Loader, setting: str, origin: Origin, value: object) -> None:
        if type(value) is int and not origin.least <= value <= origin.most:
            bound = origin.least if value < origin.least else origin.most
            place = self._origins.project.place_of(origin.trail[0])
            raise NoSafeEdit(f"On its way to {place}, {origin.name} is limited to {bound}.")
        if isinstance(origin, Flag):
            self._invocation.set_flag(origin, value)
        elif isinstance(origin, Variable):
            self._invocation.set_variable(origin.variable, value)
        elif isinstance(origin, InFile):
            self._origins.outside.files[origin.path].set(origin.keys, value)
        elif isinstance(origin, NotPassed):
            self.call(loader).add(setting, value)
        elif isinstance(origin, Written):
            source, node = self._sources.find(self._origins.project, origin.node)
            if (
                setting != "num_workers"
                and self._has_call(loader)
                and self.call(loader).given(setting) is node
            ):
                self.call(loader).write(setting, value)
                return
            source.replace(node, cst.parse_expression(argument(loader, setting, value).code))
            if origin.is_formula:
                formula = ast.unparse(origin.node)
                self.caveats.append(
                    f"The patch puts {value} in place of `{formula}`. It was measured on this machine."
                )
        needs_workers = isinstance(origin, InFile | Written) and setting in WITHOUT_WORKERS
        if needs_workers and self._has_call(loader) and self.call(loader).count:
            self.call(loader).allow_no_workers(setting, may_be_unpacked=True)

    def _after_the_count(self, loader: Loader, count: int, changes: Settings) -> None:
        gains_workers = count and not loader.settings["num_workers"]
        if gains_workers and "persistent_workers" not in changes and self._follows_count(loader):
            self.caveats.append(f"With workers, the script turns on persistent_workers for {loader.name}.")
        if count or not loader.settings["num_workers"]:
            return
        if loader.timeout:
            self.caveats.append(
                f"Without workers, the timeout of {loader.timeout:g} s on {loader.name} is gone."
            )
        if not self._has_call(loader):
            if loader.settings.get("persistent_workers"):
                self.apply({loader.key: {"persistent_workers": False}}, {})
            return
        for setting in WITHOUT_WORKERS:
            is_set = bool(loader.timeout) if setting == "timeout" else self._is_set(loader, setting)
            self.call(loader).allow_no_workers(setting, may_be_unpacked=is_set)
        self._in_unseen_loaders(loader)

    def _is_set(self, loader: Loader, setting: str) -> bool:
        return setting not in loader.fixed and not isinstance(self._origins.of(loader, setting), NotPassed)

    def _in_unseen_loaders(self, loader: Loader) -> None:
        """The run may have stopped before it built them, as with a test set."""
        own, project = self._origins.call(loader), self._origins.project
        count = [
            ast.dump(one) for one in own.keywords if one.arg == "num_workers" and self.call(loader).count
        ]
        for node in ast.walk(project.module_of(own)):
            is_fed = isinstance(node, ast.Call) and any(ast.dump(one) in count for one in node.keywords)
            if is_fed and isinstance(node, ast.Call) and ast.dump(node.func) == ast.dump(own.func):
                for setting in WITHOUT_WORKERS:
                    self.call(loader, node).allow_no_workers(setting)

    def _cap(self, loader: Loader, most: int, free: list[Loader]) -> None:
        """At the first point on the value's way that serves none of the `free` loaders."""
        origin = self._origins.of(loader, "num_workers")
        shared = {node for one in free for node in self._origins.of(one, "num_workers").trail}
        own = [node for node in origin.trail if node not in shared]
        if not any(map(loader.is_built_by_the_call_of, free)) and self._has_call(loader):
            self.call(loader).limit_count(most)
        elif own:
            source, node = self._sources.find(self._origins.project, own[0])
            source.replace(node, cst.parse_expression(f"min({source.code(node)}, {most})" if most else "0"))
        else:
            limit = plural(most, "worker")
            raise NoSafeEdit(f"{loader.name} can have at most {limit}, and is built by the same line.")
        name = origin.name or "that setting"
        self.caveats.append(
            f"The patch holds {loader.name} to {plural(most, 'worker')}, whatever {name} says."
            if most
            else f"The patch takes {loader.name} off {name}: it keeps to no workers."
        )


def _one_value(origin: Origin, values: list[object]) -> object:
    numbers = [value for value in values if isinstance(value, int)]
    if len(numbers) == len(values):
        return max(numbers)
    if len(set(values)) > 1:
        raise NoSafeEdit(f"Two loaders need different values of {origin.name}, which feeds both.")
    return values[0]
