"""Changes the user's own DataLoader or pool call."""

from collections.abc import Container
from typing import NamedTuple

import libcst as cst
import libcst.matchers as match

from loaderdoctor.fix.arguments import Arguments
from loaderdoctor.fix.source import Source
from loaderdoctor.fix.spelling import (
    WITHOUT_WORKERS,
    FromModule,
    argument,
    context_for,
    is_executor,
    positional_order,
    worker_hook,
)
from loaderdoctor.record.result import Loader
from loaderdoctor.source.refusal import NoSafeEdit

_ATOMS = (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.SimpleString, cst.Integer)
_TAKE_ANY_DATASET = ("DataLoader", "create_loader")
_INNERMOST_FIRST = ("CachedPrefix", "Batched")


class Wrap(NamedTuple):
    """A helper around a loader's dataset, with its arguments as code."""

    helper: str
    own: list[str]
    form: list[str]  # They say where the transform and its result are.
    only: list[str]
    why: str


class CallEdit:
    def __init__(self, source: Source, node: cst.Call, loader: Loader) -> None:
        self._source, self._node, self._loader = source, node, loader
        self._arguments = Arguments(node, positional_order(loader))
        if not positional_order(loader) and sum(not one.keyword and not one.star for one in node.args) > 3:
            raise NoSafeEdit(f"{loader.call} is given its arguments by position.")
        self.count: str | None = None  # code for the number of workers, unless the call spells it out
        self._wraps: dict[str, Wrap] = {}

    def finish(self) -> None:
        self._write_the_wraps()
        if self._arguments.call is not self._node:
            self._source.replace(self._node, self._arguments.call)

    def given(self, setting: str) -> cst.BaseExpression | None:
        return self._arguments.get(argument(self._loader, setting, 0).name)

    def find_count(self, is_unpacked: bool) -> None:
        given, held = self.given("num_workers"), self._arguments.unpacked
        if given is not None:
            self.count = None if isinstance(given, cst.Integer) else self._operand(given)
        elif is_unpacked and held is not None:
            self.count = f'{self._operand(held)}.get("{argument(self._loader, "num_workers", 0).name}", 0)'

    def _operand(self, node: cst.BaseExpression) -> str:
        code = self._source.code(node)
        return code if isinstance(node, _ATOMS) or node.lpar else f"({code})"

    def mentions_count(self, setting: str) -> bool:
        given, count = self.given(setting), self.given("num_workers")
        if given is None or count is None or self.count is None:
            return False
        return bool(match.findall(given, match.MatchIfTrue(count.deep_equals)))

    def follows_count(self, setting: str) -> bool:
        """As `persistent_workers=workers > 0` does, which is no setting of its own."""
        given = self.given(setting)
        if given is None or not self.mentions_count(setting):
            return False
        rest = cst.parse_expression(self._operand(given).replace(self.count or "", "0"))
        return not match.findall(rest, match.Name(match.MatchRegex("(?!bool$|True$|False$).*")))

    def write(self, setting: str, value: object) -> None:
        name, code = argument(self._loader, setting, value)
        self._arguments.set(name, self._guarded(setting, code))

    def add(self, setting: str, value: object) -> None:
        """What the call unpacks still has the last word."""
        name, code = argument(self._loader, setting, value)
        self._arguments.set_default(name, self._guarded(setting, code))

    def _guarded(self, setting: str, code: str) -> str:
        """Where the count varies, the script must still run with no workers."""
        if self.count is None or setting not in WITHOUT_WORKERS or code == repr(WITHOUT_WORKERS[setting]):
            return code
        if setting == "persistent_workers":
            return f"{self.count} > 0" if code == "True" else f"{code} and {self.count} > 0"
        return f"{code} if {self.count} > 0 else {WITHOUT_WORKERS[setting]}"

    def allow_no_workers(self, setting: str, may_be_unpacked: bool = False) -> None:
        """For an argument that torch refuses without workers."""
        name, neutral = argument(self._loader, setting, WITHOUT_WORKERS[setting])
        given, held = self.given(setting), self._arguments.unpacked
        if given is not None:
            code = self._operand(given)
        elif held is not None and may_be_unpacked:
            code = f'{self._operand(held)}.get("{name}", {neutral})'
        else:
            return
        if code != neutral and not self.mentions_count(setting):
            self._arguments.set(name, self._guarded(setting, code) if self.count else neutral)

    def limit_count(self, most: int) -> None:
        name = argument(self._loader, "num_workers", 0).name
        following = [setting for setting in WITHOUT_WORKERS if self.mentions_count(setting)]
        given = self.given("num_workers")
        count = self._source.code(given) if given is not None else self.count
        if count is None:
            raise NoSafeEdit(f"The number of workers is not passed at {self._loader.created_at}.")
        self._arguments.set(name, f"min({count}, {most})" if most else "0")
        if not most:
            self.count = None
            for setting in following:
                self.write(setting, WITHOUT_WORKERS[setting])

    def use(self, other: FromModule) -> None:
        name = other.code
        taken = self._source.find(match.ClassDef(match.Name(name)) | match.FunctionDef(match.Name(name)))
        if taken:
            raise NoSafeEdit(f"The file has a {name} of its own.")
        self._source.require(other.module, name)
        self._source.drop_import_if_unused(self._node.func)
        self._arguments.rename(name)

    def _plain_dataset(self, calls: Container[str] = ("DataLoader",)) -> cst.BaseExpression:
        dataset = self._arguments.get("dataset")
        if self._loader.call not in calls or dataset is None:
            raise NoSafeEdit(f"{self._loader.created_at} does not pass a dataset to DataLoader itself.")
        return dataset

    def _explain(self, why: str) -> None:
        self._source.comment(self._source.statements_around(self._node)[0], why)

    def wrap_dataset(self, wrap: Wrap) -> None:
        self._plain_dataset(_TAKE_ANY_DATASET)
        is_in_a_loop = any(isinstance(one, cst.For | cst.While) for one in self._source.ancestors(self._node))
        if is_in_a_loop and wrap.helper == "CachedPrefix":
            raise NoSafeEdit("The loader is built in a loop, and each would fill a cache of its own.")
        self._wraps[wrap.helper] = wrap

    def _write_the_wraps(self) -> None:
        """The innermost helper is told the samples' form, and the one around it takes that over."""
        wraps, pattern = [self._wraps[name] for name in _INNERMOST_FIRST if name in self._wraps], "{}"
        for wrap in wraps:
            self._source.require("loaderdoctor.cache", wrap.helper)
            arguments = [*wrap.own, *(wrap.form if wrap is wraps[0] else ()), *wrap.only]
            rest = "".join(f", {one}" for one in arguments).replace("{", "{{").replace("}", "}}")
            pattern = f"{wrap.helper}({pattern}{rest})"
            self._explain(wrap.why)
        if wraps:
            self._source.wrap(self._plain_dataset(_TAKE_ANY_DATASET), self._source.in_its_quotes(pattern))

    def fetch_whole_batches(self, why: str) -> None:
        arguments, dataset = self._arguments, self._plain_dataset()
        names = ("batch_size", "shuffle", "sampler", "drop_last", "generator")
        given = {name: self._operand(node) for name in names if (node := arguments.get(name))}
        if arguments.unpacked is not None or "batch_size" not in given:
            raise NoSafeEdit("The loader's batch size is not spelt out in its call.")
        rows = self._source.code(dataset) if isinstance(dataset, cst.Name | cst.Attribute) else None
        if rows is None:  # it is needed twice
            if not self._source.always_runs(self._node):
                raise NoSafeEdit("The dataset is built inside the loader's call, and has no name.")
            rows = self._source.unused_name("rows")
            self._source.insert_before(
                self._source.statements_around(self._node)[0], f"{rows} = {self._source.code(dataset)}"
            )
            arguments.set("dataset", rows)
        seeded = f", generator={given['generator']}" if "generator" in given else ""
        random, in_turn = f"RandomSampler({rows}{seeded})", f"SequentialSampler({rows})"
        shuffle = given.get("shuffle", "False")
        otherwise = {"True": random, "False": in_turn}.get(shuffle, f"{random} if {shuffle} else {in_turn}")
        order = self._sampler_or(otherwise, given.get("sampler", "None"))
        for name in ("BatchSampler", "RandomSampler", "SequentialSampler"):
            if name == "BatchSampler" or (otherwise in order and name in otherwise):
                self._source.require("torch.utils.data", name)
        arguments.set("batch_size", "None")
        for name in ("shuffle", "drop_last"):
            arguments.remove(name)
        drops = given.get("drop_last", "False")
        arguments.set("sampler", f"BatchSampler({order}, {given['batch_size']}, drop_last={drops})")
        self._explain(why)

    def _sampler_or(self, otherwise: str, sampler: str) -> str:
        """A variable may hold None in another run, and the loader then picks the order itself."""
        node = self._arguments.get("sampler")
        if sampler == "None" or node is None:
            return otherwise
        if isinstance(node, cst.Call) and self._source.code(node.func).endswith("Sampler"):
            return sampler
        if not isinstance(node, cst.Name | cst.Attribute):
            raise NoSafeEdit("The loader's sampler is worked out inside its call, and may be None.")
        return f"{sampler} if {sampler} is not None else {otherwise}"

    def use_pool(self, other: FromModule) -> None:
        if self._arguments.unpacked is not None:
            raise NoSafeEdit("The pool's arguments are unpacked from elsewhere.")
        if self.given("num_workers") is None:  # their defaults differ
            self.add("num_workers", self._loader.settings["num_workers"])
        for name in ("mp_context", "max_tasks_per_child", "maxtasksperchild", "thread_name_prefix"):
            self._arguments.remove(name)
        self.use(other)

    def start_pool_by(self, method: str) -> None:
        self._source.require("multiprocessing")
        if is_executor(self._loader):
            self._arguments.set(*argument(self._loader, "start_method", method))
        else:
            self._arguments.rename(f"{context_for(method)}.Pool")

    def set_up_workers(self, lines: list[str]) -> None:
        if reason := self._loader.fixed.get("worker_threads"):
            raise NoSafeEdit(reason)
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
