"""Changes the user's own DataLoader or pool call."""

import libcst as cst
import libcst.matchers as match

from loaderdoctor.fix.arguments import Arguments
from loaderdoctor.fix.invocation import Invocation, is_literal
from loaderdoctor.fix.source import NoSafeEdit, Source, last_name
from loaderdoctor.fix.spelling import (
    ARGUMENTS,
    FromModule,
    argument,
    class_for,
    context_for,
    is_executor,
    worker_hook,
)
from loaderdoctor.record.result import Loader
from loaderdoctor.record.settings import Settings

_TORCH_ORDER = [
    *("dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers", "collate_fn"),
    *("pin_memory", "drop_last", "timeout", "worker_init_fn", "multiprocessing_context"),
]
_ORDER = {
    "DataLoader": _TORCH_ORDER,
    "ThreadedDataLoader": _TORCH_ORDER,
    "ProcessPoolExecutor": ["max_workers", "mp_context", "initializer"],
    "ThreadPoolExecutor": ["max_workers", "thread_name_prefix", "initializer"],
    "Pool": ["processes", "initializer"],
    "ThreadPool": ["processes", "initializer"],
}
# What torch demands when there are no workers.
_WITHOUT_WORKERS = {"start_method": None, "persistent_workers": False, "prefetch_factor": None, "timeout": 0}


class CallEdit:
    def __init__(self, source: Source, loader: Loader, invocation: Invocation) -> None:
        assert loader.created_at is not None
        names = source.names_for(loader.call)
        calls = [one for one in source.at(loader.created_at, match.Call()) if last_name(one.func) in names]
        if len(calls) != 1:
            raise NoSafeEdit(f"{loader.created_at} does not hold just one call of {loader.call}.")
        self._source, self._loader, self._invocation = source, loader, invocation
        self._node: cst.Call = calls[0]
        self._arguments = Arguments(self._node, _ORDER.get(loader.call, []))
        if loader.call not in _ORDER and sum(not one.keyword and not one.star for one in self._node.args) > 3:
            raise NoSafeEdit(f"{loader.call} is given its arguments by position.")
        self.bypassed: list[str] = []  # arguments that the script worked out, and the edit writes in

    def apply(self, changes: Settings, in_worker: list[str]) -> None:
        (self._pool if self._loader.traits.sends_tasks else self._data_loader)(changes)
        if in_worker:
            self._set_up_workers(in_worker)
        self._source.replace(self._node, self._arguments.call)

    def _set(self, setting: str, value: object, template: str = "{}") -> None:
        name, code = argument(self._loader, setting, value)
        now = self._loader.settings.get(setting)
        if not self._invocation.take(self._source, self._arguments.get(name), now, value):
            self._write(name, template.format(code))

    def _write(self, name: str, code: str) -> None:
        given = self._arguments.get(name)
        if not is_literal(given) and (given or self._arguments.has_unknown):
            self.bypassed.append(name)
        self._arguments.set(name, code)

    def _use(self, other: FromModule) -> None:
        name = other.code
        taken = self._source.find(match.ClassDef(match.Name(name)) | match.FunctionDef(match.Name(name)))
        if taken:
            raise NoSafeEdit(f"The file has a {name} of its own.")
        self._source.require(other.module, name)
        self._arguments.rename(name)

    def _data_loader(self, changes: Settings) -> None:
        if other := class_for(self._loader, changes.get("executor")):
            self._use(other)
        name = argument(self._loader, "num_workers", 0).name
        if "num_workers" in changes and self._moves_others(self._arguments.get(name), changes["num_workers"]):
            self._write(name, str(changes["num_workers"]))
        elif "num_workers" in changes:
            self._set("num_workers", changes["num_workers"])
        for setting in (one for one in ARGUMENTS[1:] if one in changes):
            self._set(setting, changes[setting], self._only_with_workers(self._arguments.get(name), setting))
        if changes.get("num_workers") == 0:
            for setting, neutral in _WITHOUT_WORKERS.items():
                keyword, code = argument(self._loader, setting, neutral)
                may_be_unpacked = self._arguments.has_unknown and setting not in self._loader.fixed
                if self._arguments.get(keyword) or (
                    may_be_unpacked and (setting != "timeout" or self._loader.call in _ORDER)
                ):
                    self._arguments.set(keyword, code)

    def _moves_others(self, workers: cst.BaseExpression | None, count: int) -> bool:
        """Whether a flag that goes to or from zero would switch other arguments, or break another loader."""
        if workers is None or is_literal(workers) or (count and self._loader.settings["num_workers"]):
            return False
        same: match.MatchIfTrue[cst.CSTNode] = match.MatchIfTrue(lambda node: node.deep_equals(workers))
        scope = self._node if count else self._source.module
        return len(match.findall(scope, same)) > 1

    def _only_with_workers(self, workers: cst.BaseExpression | None, setting: str) -> str:
        """A template for the value: where the count varies, the script must still run with none."""
        if workers is None or is_literal(workers) or setting not in _WITHOUT_WORKERS:
            return "{}"
        count = self._source.code(workers).replace("{", "{{").replace("}", "}}")
        if not isinstance(workers, (cst.Name, cst.Attribute, cst.Call, cst.Subscript)):
            count = f"({count})"
        return f"{{}} if {count} else {_WITHOUT_WORKERS[setting]}"

    def _pool(self, changes: Settings) -> None:
        other = class_for(self._loader, changes.get("executor"))
        if other and changes["executor"] == "inline":
            self._use(other)
            return
        if "num_workers" in changes:
            self._set("num_workers", changes["num_workers"])
        elif other and self._arguments.get(argument(self._loader, "num_workers", 0).name) is None:
            self._set("num_workers", self._loader.settings["num_workers"])  # their defaults differ
        if other:
            if self._arguments.has_unknown:
                raise NoSafeEdit("The pool's arguments are unpacked from elsewhere.")
            for name in ("mp_context", "max_tasks_per_child", "maxtasksperchild", "thread_name_prefix"):
                self._arguments.remove(name)
            self._use(other)
        if method := changes.get("start_method"):
            self._source.require("multiprocessing")
            if is_executor(self._loader):
                self._arguments.set(*argument(self._loader, "start_method", method))
            else:
                self._arguments.rename(f"{context_for(method)}.Pool")

    def _set_up_workers(self, lines: list[str]) -> None:
        hook = worker_hook(self._loader)
        name, own = self._source.unused_name("set_up_worker"), self._arguments.get(hook)
        if self._loader.has_worker_init and own is None:
            raise NoSafeEdit(f"The {hook} is not passed at that line.")
        parameters, value = "*args" if hook == "initializer" else "worker_id", name
        if own is not None:
            lines = ["if first is not None:", f"    first({parameters})", *lines]
            parameters, value = f"first, {parameters}", f"functools.partial({name}, {self._source.code(own)})"
            self._source.require("functools")
        body = "".join(f"    {line}\n" for line in lines)
        self._source.insert_before(
            self._source.statements_around(self._node)[-1], f"def {name}({parameters}):\n{body}"
        )
        self._arguments.set(hook, value)
