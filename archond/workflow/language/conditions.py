"""`when`: comparisons of a reference with a literal, joined by `&&` and `||`."""

import operator
import re
from collections.abc import Callable
from functools import lru_cache

from archond.errors import Invalid
from archond.model.base import Record
from archond.workflow.language.references import FIELDS, NAME, Reference, whole

_TEST = re.compile(
    rf"\s*(?P<reference>\$(?:INPUTS\.{NAME}|(?:LOOP_PREV\.{NAME}|{NAME}){FIELDS}))"
    r"\s*(?P<operator>[=!<>]=|[<>])"
    r"\s*(?:'(?P<text>[^']*)'|(?P<word>-?[0-9]+(?:\.[0-9]+)?|true|false))"
    r"\s*(?P<joint>&&|\|\||\Z)"
)
_LEADING_NUMBER = re.compile(r"\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Comparison(Record, frozen=True):
    reference: Reference
    operator: str
    literal: str


class NotANumber(Invalid):
    """An ordering met something else, so the whole condition has no answer."""


@lru_cache(maxsize=4096)
def parse(condition: str) -> list[list[Comparison]]:
    """The alternatives, each as the comparisons that must all hold."""
    alternatives: list[list[Comparison]] = [[]]
    position = 0
    while (test := _TEST.match(condition, position)) and (left := _reference(test["reference"])):
        alternatives[-1].append(Comparison(left, test["operator"], test["word"] or test["text"]))
        if not test["joint"]:
            return alternatives
        if test["joint"] == "||":
            alternatives.append([])
        position = test.end()
    raise Invalid(
        f"`when` can't be read from {condition[position:].strip()[:60]!r}",
        hint="write comparisons like $a.output.status == 'ok', joined by && or ||",
    )


def holds(condition: str, value_of: Callable[[Reference], str]) -> bool:
    return any(
        all(_compare(value_of(test.reference), test) for test in tests)
        for tests in parse(condition)
    )


def _reference(written: str) -> Reference | None:
    """Only here may `$a.output.status` be shortened to `$a.status`."""
    node, _, fields = written.partition(".")
    return whole(written) or whole(f"{node}.output.{fields}")


def _compare(value: str, test: Comparison) -> bool:
    if test.operator not in _ORDER:
        return (value == test.literal) == (test.operator == "==")
    left, right = _LEADING_NUMBER.match(value), _LEADING_NUMBER.match(test.literal)
    if not left or not right:
        odd = test.literal if left else value
        raise NotANumber(f"{test.reference.written} {test.operator} met {odd[:60]!r}, not a number")
    return bool(_ORDER[test.operator](float(left[1]), float(right[1])))
