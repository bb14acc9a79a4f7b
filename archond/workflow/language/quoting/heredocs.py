"""Where a bash script's heredocs are.

tree-sitter finds the operators well, but misreads many bodies: it ends one at any line that only
starts with the delimiter, and misses substitutions after an indent. So bodies are measured here by
bash's rule, and blanked before the rest of the script is parsed.
"""

import re

from archond.model.base import Record
from archond.workflow.language.quoting.syntax import edited, parse

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_OPERATOR = re.compile(rf"""(?<!<)<<(-?)[ \t]*((?:{_QUOTED}|[^\s;&|<>()'"\\`])+)""")
_REST_OF_LINE = re.compile(rf"(?:{_QUOTED}|(?<=\s)#[^\n]*|[^\n])*+\n?", re.DOTALL)
_SUBSTITUTION_OR_QUOTE = re.compile(r'(\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`)|"')


class Heredoc(Record, frozen=True):
    word: range
    body: range
    terminator: range
    is_literal: bool


def take_heredocs(source: str) -> tuple[str, list[Heredoc]]:
    """The script with each heredoc turned into a redirect from a file, and the heredocs."""
    heredocs: list[Heredoc] = []
    position = 0
    while operator := _OPERATOR.search(source, position):
        start, position = operator.start(), operator.start() + 2
        token = parse(source, "bash").descendant_for_byte_range(start, position)
        is_shift = token and token.parent and token.parent.type == "binary_expression"
        if token is None or token.type not in ("<<", "<<-") or is_shift:
            continue
        heredoc = _measure(source, operator, heredocs[-1].terminator.stop + 1 if heredocs else 0)
        heredocs.append(heredoc)
        first, last = heredoc.body.start, heredoc.terminator.stop
        redirect = "<".ljust(len(operator[0]), "u")
        source = edited(source, [(*operator.span(), redirect), (first, last, " " * (last - first))])
    return source, heredocs


def as_string(source: str, heredoc: Heredoc) -> str:
    """A script with only the body in it, at the same offsets, in the double quotes it acts like."""
    body = source[heredoc.body.start : heredoc.body.stop]
    body = _SUBSTITUTION_OR_QUOTE.sub(lambda found: found[1] or "u", body)
    return '"'.rjust(heredoc.body.start) + body + '"'


def _measure(source: str, operator: re.Match[str], earliest: int) -> Heredoc:
    word = operator[2]
    delimiter = re.sub(
        _QUOTED, lambda part: part[0][1:-1] if part[0][0] != "\\" else part[0][1], word
    )
    line = _REST_OF_LINE.match(source, operator.end())
    start = min(max(line.end() if line else 0, earliest), len(source))
    indent = r"\t*" if operator[1] else ""
    end = re.compile(rf"^{indent}{re.escape(delimiter)}(?=\)|$)", re.MULTILINE).search(
        source, start
    )
    terminator = range(*end.span()) if end else range(len(source), len(source))
    body = range(start, terminator.start)
    return Heredoc(range(*operator.span(2)), body, terminator, is_literal=delimiter != word)
