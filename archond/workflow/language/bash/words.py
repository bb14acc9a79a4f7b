"""Reading one word of bash: its quotes, and the expansions in it."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from archond.workflow.language.bash.syntax import (
    MARK,
    Arithmetic,
    Characters,
    Command,
    MarkFindings,
    Parameter,
    Part,
    Quoting,
    Slot,
    Substitution,
    Unreadable,
    Word,
)

WORD_ENDS = " \t\n;&|<>()"

_MAX_DEPTH = 60
_ORDINARY = re.compile(r"""[^\0\\$`'" \t\n;&|<>()\[\]}]+""")
_SINGLE_QUOTED = re.compile(r"'([^']*)'")
_ANSI_QUOTED = re.compile(r"\$'((?:[^'\\]|\\.)*+)'", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_NAME = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?$!-])", re.ASCII)
_BRACED_NAME = re.compile(r"\$\{([#!](?=[\w@*]))?([A-Za-z_]\w*|\d+|[@*#?$!-])", re.ASCII)
_OPERATOR = re.compile(r":?[-=?+]|[:#%/^,*]|@[A-Za-z]?|(?=\})")
_ESCAPABLE = {"double": '$`"\\', "document": "$`\\", "arithmetic": '$`"\\', "inner": '$`"\\}'}


class WordReader(ABC):
    """A position in a text, which each method moves past what it reads."""

    def __init__(
        self, text: str, findings: MarkFindings, line: int, offset: int | None = 0, depth: int = 0
    ) -> None:
        """`offset` is where the text starts in the script, or None if it is not there as it is."""
        self.text, self.findings, self.offset, self.position = text, findings, offset, 0
        self._first_line, self._depth = line, depth
        self._newlines = [found.start() for found in re.finditer("\n", text)]
        self._not_arithmetic: set[int] = set()

    @abstractmethod
    def script(self) -> list[Command]:
        """All commands, to the end of the text."""

    @abstractmethod
    def substituted(self) -> list[Command]:
        """The commands of a substitution, and its closing parenthesis."""

    @property
    def line(self) -> int:
        return self._first_line + bisect_left(self._newlines, self.position)

    def at(self, start: str | tuple[str, ...]) -> bool:
        return self.text.startswith(start, self.position)

    def skip(self, start: str) -> bool:
        if found := self.at(start):
            self.position += len(start)
        return found

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
        return found

    def expect(self, wanted: str | re.Pattern[str]) -> re.Match[str]:
        pattern = re.compile(re.escape(wanted)) if isinstance(wanted, str) else wanted
        if found := self.take(pattern):
            return found
        raise Unreadable(self.line)

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self._depth >= _MAX_DEPTH:
            raise Unreadable(self.line)
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def reader_of(self, text: str, start: int, line: int) -> Self:
        """For a text that bash cuts out first, perhaps changes, and only then reads."""
        is_as_written = self.offset is not None and self.text.startswith(text, start)
        offset = (self.offset or 0) + start if is_as_written else None
        return type(self)(text, self.findings, line, offset, self._depth + 1)

    def word(self, ends: str = WORD_ENDS, quoting: Quoting = "bare", pair: str = "") -> Word:
        """Up to any of `ends` that is outside of quotes, and of the brackets in `pair`."""
        word, open_pairs, in_apostrophes = Word([], self.line), 0, False
        with self.nested():
            while character := self.text[self.position : self.position + 1]:
                if parts := self._special(character, quoting, ends):
                    word.parts += parts
                    continue
                if self.skip("\\\n"):
                    continue
                if character == "'" and quoting in ("arithmetic", "inner"):
                    in_apostrophes = not in_apostrophes
                elif in_apostrophes and character in ends + pair:
                    # Here they hide a bracket from bash's reader, and nothing from its expansion.
                    raise Unreadable(self.line)
                elif character == pair[:1] or (character == "(" and _opens_pattern(word, ends)):
                    open_pairs, pair = open_pairs + 1, pair or "()"
                elif open_pairs and character == pair[1]:
                    open_pairs -= 1
                elif character in ends and not open_pairs:
                    break
                if not (run := self.take(_ORDINARY)):
                    self.position += 1
                word.parts.append(Characters(run[0] if run else character, quoting != "bare"))
        return word

    def subscript(self) -> Word | None:
        if not self.skip("["):
            return None
        word = self.word("]", pair="[]")
        self.expect("]")
        return word

    def arithmetic(self) -> Arithmetic | None:
        """At `((`. None if its two parentheses close apart, which makes it a subshell."""
        start = self.position
        if self.at("((") and start not in self._not_arithmetic:
            self.position += 2
            expression = self.word(")", "arithmetic", "()")
            if self.skip("))"):
                return Arithmetic(expression)
            self._not_arithmetic.add(start)
            self.position = start
        return None

    def unexpanded(self, text: str, quoting: Quoting) -> list[Part]:
        """Text in which nothing is special but the marks."""
        return [
            self._slot(piece, quoting)
            if at % 2
            else Characters(_unescaped(piece) if quoting == "ansi" else piece, True)
            for at, piece in enumerate(MARK.split(text))
        ]

    def _special(self, character: str, quoting: Quoting, ends: str) -> list[Part] | None:
        """The quotes, escape or expansion that starts here, if one does."""
        match character:
            case "\0":
                return [self._slot(self.expect(MARK)[1], quoting)]
            case "\\" if not self.at("\\\n"):
                return [self._escape(quoting)]
            case "$":
                return self._dollar(quoting)
            case "`":
                return [self._backticks(quoting)]
            case "'" if quoting == "bare":
                return self.unexpanded(self.expect(_SINGLE_QUOTED)[1], "single")
            case '"' if quoting != "document" and character not in ends:
                self.position += 1
                parts = self.word('"', "double").parts
                self.expect('"')
                return parts or [Characters("", True)]
            case "<" | ">" if quoting == "bare" and self.skip(f"{character}("):
                return [Substitution("<(" if character == "<" else ">(", self.substituted(), True)]
        return None

    def _slot(self, index: str, quoting: Quoting, after: str = "") -> Slot:
        slot = self.findings.slots[int(index)] = Slot(int(index), quoting, after)
        return slot

    def _escape(self, quoting: Quoting) -> Part:
        self.position += 1
        if found := self.take(MARK):
            return self._slot(found[1], quoting, "\\")
        character = self.text[self.position : self.position + 1]
        self.position += len(character)
        is_escaped = character and (quoting == "bare" or character in _ESCAPABLE[quoting])
        return Characters(character if is_escaped else f"\\{character}", True)

    def _dollar(self, quoting: Quoting) -> list[Part]:
        is_quoted = quoting != "bare"
        if found := self.take(_NAME):
            return [Parameter(found[1], is_quoted)]
        if self.at("${"):
            return [self._braced(is_quoted)]
        if self.at("$'") and quoting in ("bare", "inner"):
            return self.unexpanded(self.expect(_ANSI_QUOTED)[1], "ansi")
        self.position += 1
        if arithmetic := self.arithmetic():
            return [arithmetic]
        if self.skip("("):
            return [Substitution("$(", self.substituted(), is_quoted)]
        if self.skip("["):
            expression = self.word("]", "arithmetic", "[]")
            self.expect("]")
            return [Arithmetic(expression)]
        if found := self.take(MARK):
            return [self._slot(found[1], quoting, "$")]
        return [Characters("" if self.at('"') and not is_quoted else "$", is_quoted)]

    def _braced(self, is_quoted: bool) -> Parameter:
        prefix, name = self.expect(_BRACED_NAME).groups("")
        subscript, operator = self.subscript(), self.expect(_OPERATOR)[0]
        quoting: Quoting = "bare"
        if operator == ":":
            quoting = "arithmetic"
        elif is_quoted and operator.endswith(tuple("-=?+")):
            quoting = "inner"
        operand = self.word("}", quoting)
        self.expect("}")
        return Parameter(name, is_quoted, prefix, subscript, operator, operand)

    def _backticks(self, quoting: Quoting) -> Substitution:
        line, found = self.line, self.expect(_BACKTICKS)
        if "\\\0" in found[1] or (quoting not in ("bare", "double") and '\\"' in found[1]):
            raise Unreadable(line)
        escaped = r'\\([$`\\"])' if quoting == "double" else r"\\([$`\\])"
        reader = self.reader_of(re.sub(escaped, r"\1", found[1]), found.start(1), line)
        return Substitution("$(", reader.script(), quoting != "bare")


def _opens_pattern(word: Word, ends: str) -> bool:
    """Whether a parenthesis here belongs to an extended pattern, such as `@(a|b)`."""
    last = word.parts[-1] if word.parts and "(" in ends else None
    return isinstance(last, Characters) and not last.is_quoted and last.text.endswith((*"?*+@!",))


def _unescaped(text: str) -> str:
    """What `$'text'` stands for, as far as Python's escapes are the same."""

    def character(escape: re.Match[str]) -> str:
        with suppress(UnicodeError):
            return escape[0].encode().decode("unicode_escape").replace("\0", "")
        return escape[0]

    return re.sub(r"""\\(?:[abfnrtv\\'"]|[0-3]?[0-7]{1,2}|[xu][0-9a-fA-F]+)""", character, text)
