"""Reads and changes the arguments of one call, in the layout that it has."""

from typing import Any

import libcst as cst

from loaderdoctor.source.refusal import NoSafeEdit

_TIGHT = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


class Arguments:
    def __init__(self, call: cst.Call, positional: list[str]) -> None:
        """`positional` names the call's first parameters."""
        if any(one.star == "*" for one in call.args) or sum(one.star == "**" for one in call.args) > 1:
            raise NoSafeEdit("The call's arguments are unpacked from elsewhere.")
        self.call = call
        self.unpacked = next((one.value for one in call.args if one.star), None)
        self._positional = positional

    def _place(self, name: str) -> int | None:
        for place, one in enumerate(self.call.args):
            by_position = not one.keyword and not one.star and self._positional[place : place + 1] == [name]
            if by_position or (one.keyword and one.keyword.value == name):
                return place
        return None

    def get(self, name: str) -> cst.BaseExpression | None:
        place = self._place(name)
        return None if place is None else self.call.args[place].value

    def set_default(self, name: str, code: str) -> None:
        self.set(name, code, overrides=False)

    def set(self, name: str, code: str, overrides: bool = True) -> None:
        arguments, place, value = list(self.call.args), self._place(name), cst.parse_expression(code)
        if place is None and self.unpacked is not None:  # a second keyword of that name would be an error
            place = next(place for place, one in enumerate(arguments) if one.star)
            held = arguments[place].value
            entries = list(held.elements) if isinstance(held, cst.Dict) else [cst.StarredDictElement(held)]
            entry = cst.DictElement(cst.SimpleString(f'"{name}"'), value)
            entries = [one for one in entries if not entry.key.deep_equals(getattr(one, "key", held))]
            value = cst.Dict([*entries, entry] if overrides else [entry, *entries])
        if place is None:
            arguments = self._appended(cst.Arg(value, cst.Name(name), _TIGHT))
        else:
            arguments[place] = arguments[place].with_changes(value=value)
        self.call = self.call.with_changes(args=arguments)

    def remove(self, name: str) -> None:
        arguments, place = list(self.call.args), self._place(name)
        if place is None:
            return
        gone = arguments.pop(place)
        if not gone.keyword:
            raise NoSafeEdit(f"{name} is passed by position.")
        if arguments and place == len(arguments):
            arguments[-1] = arguments[-1].with_changes(
                comma=gone.comma, whitespace_after_arg=gone.whitespace_after_arg
            )
        self.call = self.call.with_changes(args=arguments)

    def rename(self, code: str) -> None:
        self.call = self.call.with_changes(func=cst.parse_expression(code))

    def _appended(self, new: cst.Arg) -> list[cst.Arg]:
        if not self.call.args:
            return [new]
        *others, last = self.call.args
        closing, opening = (
            _space_after(last),
            _space_after(others[-1]) if others else self.call.whitespace_before_args,
        )
        between: Any = cst.SimpleWhitespace(" ")
        if isinstance(opening, cst.ParenthesizedWhitespace):  # one argument a line: its comment stays with it
            is_broken = isinstance(closing, cst.ParenthesizedWhitespace)
            between = (closing if is_broken else cst.ParenthesizedWhitespace()).with_changes(
                indent=opening.indent, last_line=opening.last_line
            )
            closing = (
                closing.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
                if is_broken
                else closing
            )
        has_comma = isinstance(last.comma, cst.Comma)
        new = (
            new.with_changes(comma=cst.Comma(whitespace_after=closing))
            if has_comma
            else new.with_changes(whitespace_after_arg=closing)
        )
        last = last.with_changes(
            comma=cst.Comma(whitespace_after=between), whitespace_after_arg=cst.SimpleWhitespace("")
        )
        return [*others, last, new]


def _space_after(argument: cst.Arg) -> Any:
    return (
        argument.comma.whitespace_after
        if isinstance(argument.comma, cst.Comma)
        else argument.whitespace_after_arg
    )
