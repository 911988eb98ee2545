"""Finds where a value that is now kept must be copied, so that no sample can change it for the next."""

import ast
import re

from loaderdoctor.cures.cure import LeftOut
from loaderdoctor.cures.parts import Part
from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.source import Source
from loaderdoctor.probe.protocol.syntax import called_name, changed_in_place, holder_of

_MAKES_ANEW = re.compile(
    r"copy|clone|deepcopy|astype|tolist|item|tobytes|array|tensor|len|stack|cat|concatenate|pad|sum|mean|std"
    r"|min|max|dot|matmul|mm|einsum|abs|(fft)?convolve|correlate|lfilter|(sos)?filtfilt|sosfilt|conv[12]d"
    r"|filter2D|remap|stft|interp|where|searchsorted|log|log1p|exp|sqrt|clip"
)
_HAS_A_COPY = {"numpy.ndarray": "{}.copy()", "torch.Tensor": "{}.clone()"}
_REPEATS = (ast.For, ast.While, ast.ListComp, ast.DictComp, ast.GeneratorExp, ast.Lambda)
_READ_ONLY = (
    ast.Compare,
    ast.UnaryOp,
    ast.FormattedValue,
    ast.If,
    ast.While,
    ast.Assert,
    ast.Expr,
    ast.Slice,
)


def copy_of(survey: Survey, node: ast.expr, source: Source) -> str:
    """A pattern for its code."""
    kind = survey.type(node)
    if kind.startswith(("pandas.", "PIL.")):
        return "{}.copy()"
    return _HAS_A_COPY.get(kind) or f"{source.imported('copy')}.deepcopy({{}})"


def places_to_copy(part: Part) -> list[ast.expr]:
    """As late as can be, since a row is cheaper to copy than its table."""
    flow = _Flow(part.survey)
    if "" in part.outputs:
        return flow.of(part.outputs[""])
    found = []
    for name in part.outputs:
        places = flow.of_a_variable(name, part.nodes[-1])
        if places is None:
            raise LeftOut(f"{name} may be changed in place afterwards.")
        found += places
    return found


class _Flow:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._visited: set[ast.AST] = set()

    def _later(self, function: ast.FunctionDef, after: ast.AST) -> list[ast.AST]:
        loops = [one for one in self._survey.project.around(after) if isinstance(one, ast.For | ast.While)]
        line, inside = min(one.lineno for one in (*loops, after)), set(ast.walk(after))  # type: ignore[attr-defined]
        return [one for one in ast.walk(function) if getattr(one, "lineno", 0) >= line and one not in inside]

    def of_a_variable(self, name: str, set_by: ast.AST) -> list[ast.expr] | None:
        """None if it must be copied as it is set: a change to a later copy would not reach its other uses."""
        survey = self._survey
        later = self._later(survey.function_of(set_by), set_by)
        if any(
            getattr(holder_of(value), "id", None) == name for one in later for value in changed_in_place(one)
        ):
            return None
        uses = [
            one
            for one in later
            if isinstance(one, ast.Name) and one.id == name and isinstance(one.ctx, ast.Load)
        ]
        found = [place for use in uses for place in self.of(use)]
        reads = [one for one in uses if not _asks_its_size(survey.parent(one))]
        loops = {one for use in reads for one in survey.project.around(use) if isinstance(one, _REPEATS)}
        is_used_once = len(reads) <= 1 and loops <= set(survey.project.around(set_by))
        return found if is_used_once or not found else None

    def of(self, node: ast.expr) -> list[ast.expr]:
        """For an expression whose value may share memory with what is kept."""
        survey = self._survey
        if node in self._visited or survey.kind(node) == "plain":
            return []
        self._visited.add(node)
        found = self._onwards(node, survey.parent(node))
        is_changed = node in survey.seen and survey.seen[node]["is_changed_later"]
        if is_changed and survey.kind(node) == "step" and not survey.type(node).startswith("transformers."):
            raise LeftOut(f"{ast.unparse(node)} changes as it is used.")
        if found is not None and (found or not is_changed or survey.kind(node) == "step"):
            return found
        if survey.kind(node) not in ("data", ""):
            raise LeftOut(f"{ast.unparse(node)} goes on to code that may change it.")
        return [node]

    def _onwards(self, node: ast.expr, parent: ast.AST) -> list[ast.expr] | None:
        """None if it must be copied here."""
        survey = self._survey
        match parent:
            case _ if node in changed_in_place(parent):
                return None
            case ast.Subscript():
                return self.of(parent) if parent.value is node else []
            case ast.Attribute():
                return self._of_a_member(node, parent)
            case ast.Call():
                return [] if parent.func is node or self._makes_anew(parent) else None
            case ast.keyword():
                call = survey.parent(parent)
                return [] if node not in changed_in_place(call) and self._makes_anew(call) else None
            case ast.BinOp():
                return self.of(parent) if survey.type(parent).startswith("builtins.") else []
            case ast.AugAssign():
                return [] if survey.type(node) in _HAS_A_COPY else None
            case ast.IfExp() | ast.BoolOp() | ast.Tuple() | ast.List() | ast.Dict():
                onwards = [] if getattr(parent, "test", None) is node else self.of(parent)
                return None if parent in onwards else onwards
            case ast.Assign(targets=[target]):
                return self._of_variables(target, parent)
            case ast.Return():
                function = survey.function_of(node)
                is_the_only = [one.name for one in survey.functions].count("__getitem__") == 1
                is_last = (
                    function.name == "__getitem__"
                    and is_the_only
                    and "(" not in survey.model.loader.dataset.replace("Subset(", "")
                )
                return [] if is_last and survey.found.collates_plainly else None
        return [] if isinstance(parent, _READ_ONLY) else None

    def _of_a_member(self, node: ast.expr, member: ast.Attribute) -> list[ast.expr] | None:
        survey, call = self._survey, self._survey.parent(member)
        if not (isinstance(call, ast.Call) and call.func is member):
            is_an_indexer = member.attr in ("iloc", "loc", "at", "iat") and isinstance(call, ast.Subscript)
            if is_an_indexer and isinstance(call, ast.Subscript):
                return self.of(call) if isinstance(call.ctx, ast.Load) else None
            return self.of(member)
        if node in changed_in_place(call):
            return None
        is_a_tool = survey.kind(node) in ("step", "other") and not survey.type(node).startswith("pandas.")
        return [] if is_a_tool or self._makes_anew(call) else self.of(call)

    def _makes_anew(self, call: ast.AST) -> bool:
        assert isinstance(call, ast.Call)
        survey = self._survey
        is_a_librarys = not (call in survey.seen and survey.seen[call]["reads"])
        is_told_not_to = any(one.arg == "copy" for one in call.keywords)
        is_shallow = called_name(call) == "copy" and survey.type(call).startswith("builtins.")
        is_new = bool(_MAKES_ANEW.fullmatch(called_name(call))) and not is_told_not_to and not is_shallow
        return is_a_librarys and (is_new or survey.kind(call) == "plain")

    def _of_variables(self, target: ast.expr, statement: ast.Assign) -> list[ast.expr] | None:
        variables = target.elts if isinstance(target, ast.Tuple) else [target]
        found = []
        for variable in variables:
            places = self.of_a_variable(variable.id, statement) if isinstance(variable, ast.Name) else None
            if places is None:
                return None
            found += places
        return found


def _asks_its_size(node: ast.AST) -> bool:
    return called_name(node) == "len" or getattr(node, "attr", "") in ("shape", "dtype", "ndim")
