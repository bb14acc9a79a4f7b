"""Reading bash's commands, by the grammar in its manual."""

import re
from functools import cached_property

from archond.workflow.language.bash.syntax import (
    Assignment,
    Block,
    Characters,
    Command,
    Conditional,
    Coprocess,
    Each,
    Element,
    Function,
    LiteralHeredoc,
    MarkFindings,
    Patterns,
    Pipeline,
    Redirection,
    Simple,
    Unreadable,
    Word,
)
from archond.workflow.language.bash.words import WORD_ENDS, WordReader

DECLARATIONS = ("declare", "typeset", "local", "export", "readonly")

_END = r"(?![^ \t\n;&|<>()])"
_OPENERS = r"\{|\[\[|if|while|until|for|select|case"
_CLOSERS = r"\}|then|elif|else|fi|do|done|esac"
_KEYWORD = re.compile(rf"(?:{_OPENERS}|{_CLOSERS}|function|coproc|in|\]\]|!){_END}")
_CLOSER = re.compile(rf"\)|;;|;&|(?:{_CLOSERS}){_END}|\Z")
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*)?")
_SEPARATOR = re.compile(r"&(?![&>])|;(?![;&])")
_AND_OR = re.compile(r"&&|\|\|")
_PIPE = re.compile(r"\|(?!\|)&?")
_BEFORE_PIPELINE = re.compile(rf"(?:!|time(?:[ \t]+-p)?(?:[ \t]+--)?){_END}")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ASSIGNED = re.compile(r"[A-Za-z_]\w*(?=\[|\+?=)", re.ASCII)
_DECLARED = re.compile(r"[A-Za-z_]\w*(?=\+?=)", re.ASCII)
_EQUALS = re.compile(r"\+?=")
_PARENTHESES = re.compile(r"\([ \t]*\)")
_COPROCESS_NAME = re.compile(rf"(?!{_KEYWORD.pattern})\w+[ \t]+(?=\(|(?:{_OPENERS}){_END})")
_REDIRECTION = re.compile(r"(\d++|\{\w+\}|)(<<<|<<-?|<[>&]|>[&>|]|[<>](?!\()|(?<![\d}])&>>?)")
_QUOTED = r"""'[^'\0]*'|"[^"\\`\0]*"|\\[^\n\0]"""
_DELIMITER = re.compile(rf"""(?:{_QUOTED}|\$(?=\w)|[^ \t\n;&|<>()'"\\`$\0])++{_END}""")
_LINE = re.compile(r"[^\n]*")
_CONTINUED_LINE = re.compile(r"(?:[^\n\\]|\\.?)*+", re.DOTALL)
_TEST_OPERATOR = re.compile(r"&&|\|\||[()]|[<>](?!\()|!(?=\()")
_BRANCH_END = re.compile(r";;&?|;&")
_SPLIT_TOKEN = re.compile(r"""\$\w*+\\\n[^\s"]|\(\\\n[(\\]""")
"""Bash joins continued lines before it reads them. We do so only between and within words."""


def read(text: str, findings: MarkFindings, line: int = 1) -> list[Command]:
    """Raises Unreadable, and `findings` then has what came before."""
    if split := _SPLIT_TOKEN.search(text):
        raise Unreadable(line + text.count("\n", 0, split.start()))
    return _CommandReader(text, findings, line).script()


class _CommandReader(WordReader):
    _is_substituted = False

    @cached_property
    def _awaiting_body(self) -> list[tuple[Redirection, re.Match[str]]]:
        """The heredocs of this line, each with its delimiter."""
        return []

    def script(self) -> list[Command]:
        body = self._list()
        if self.position < len(self.text):
            raise Unreadable(self.line)
        return body

    def substituted(self) -> list[Command]:
        outer = self._awaiting_body, self._is_substituted
        self._awaiting_body, self._is_substituted = [], True
        body = self._list()
        self.expect(")")
        if self._awaiting_body:
            raise Unreadable(self.line)  # Versions of bash look for its body in different places.
        self._awaiting_body, self._is_substituted = outer
        return body

    def _blanks(self) -> None:
        self.take(_BLANKS)

    def _lines(self) -> None:
        """Blanks and newlines, with the bodies of heredocs that follow a newline."""
        while self.take(_BLANKS) and self.skip("\n"):
            awaiting, self._awaiting_body = self._awaiting_body, []
            for redirection, delimiter in awaiting:
                redirection.target = self._heredoc(redirection.operator, delimiter)

    def _keyword(self, *wanted: str) -> str | None:
        found = _KEYWORD.match(self.text, self.position)
        if not found or found[0] not in wanted:
            return None
        self.position = found.end()
        return found[0]

    def _expect_keyword(self, *wanted: str) -> str:
        self._lines()
        if found := self._keyword(*wanted):
            return found
        raise Unreadable(self.line)

    def _list(self) -> list[Command]:
        body: list[Command] = []
        self._lines()
        while not _CLOSER.match(self.text, self.position):
            body.append(self._pipeline())
            while self.take(_AND_OR):
                self._lines()
                body.append(Block([self._pipeline()]))
            if separator := self.take(_SEPARATOR):
                body[-1] = Block([body[-1]]) if separator[0] == "&" else body[-1]
            elif not (self.at("\n") or _CLOSER.match(self.text, self.position)):
                raise Unreadable(self.line)
            self._lines()
        return body

    def _pipeline(self) -> Command:
        while self.take(_BEFORE_PIPELINE):
            self._blanks()
        commands = [self._command()]
        while pipe := self.take(_PIPE):
            if pipe[0] == "|&":
                stdout = Word([Characters("1", False)], self.line)
                commands[-1] = Block([commands[-1]], [Redirection("2", ">&", stdout)])
            self._lines()
            commands.append(self._command())
        return Pipeline(commands) if len(commands) > 1 else commands[0]

    def _command(self) -> Command:
        with self.nested():
            if self._keyword("function"):
                return self._function(self._argument())
            if self._keyword("coproc"):
                self._blanks()
                self.take(_COPROCESS_NAME)
                return Coprocess(self._command())
            if (block := self._compound()) is None:
                return self._simple()
            self._blanks()
            while redirection := self._redirection():
                block.redirections.append(redirection)
            return block

    def _compound(self) -> Block | None:
        if arithmetic := self.arithmetic():
            return Block([arithmetic])
        if self.skip("("):
            body = self._list()
            self.expect(")")
            return Block(body)
        match self._keyword("{", "[[", "if", "while", "until", "for", "select", "case"):
            case "{":
                return Block(self._list_until("}"))
            case "[[":
                return Block([self._conditional()])
            case "if":
                return self._if()
            case "while" | "until":
                return Block([*self._list_until("do"), *self._list_until("done")], is_loop=True)
            case "for" | "select" as keyword:
                return self._for(asks=keyword == "select")
            case "case":
                return self._case()
        return None

    def _list_until(self, keyword: str) -> list[Command]:
        body = self._list()
        self._expect_keyword(keyword)
        return body

    def _if(self) -> Block:
        branches: list[Command] = [Block(self._list())]
        while self._expect_keyword("then", "elif", "else", "fi") != "fi":
            branches.append(Block(self._list()))
        return Block(branches)

    def _for(self, *, asks: bool) -> Block:
        self._blanks()
        head: Command | None = self.arithmetic()
        if head is None:
            head = Each(self.expect(_NAME)[0], None, asks, self.line)
            self._lines()
            if self._keyword("in"):
                head.words = []
                self._blanks()
                while not self.at((";", "\n")):
                    head.words.append(self._argument())
        self._blanks()
        self.skip(";")
        closer = "done" if self._expect_keyword("do", "{") == "do" else "}"
        return Block([head, *self._list_until(closer)], is_loop=True)

    def _case(self) -> Block:
        body: list[Command] = [Patterns([self._argument()])]
        self._expect_keyword("in")
        self._lines()
        while not self._keyword("esac"):
            self.skip("(")
            patterns = [self._argument()]
            while self.skip("|"):
                patterns.append(self._argument())
            self.expect(")")
            body += Patterns(patterns), Block(self._list())
            self.take(_BRANCH_END)
            self._lines()
        return Block(body)

    def _conditional(self) -> Conditional:
        words: list[Word] = []
        self._lines()
        while not self._keyword("]]"):
            if words and words[-1].literal == "=~":
                words.append(self.word(" \t\n;&<>)", pair="()"))
            elif operator := self.take(_TEST_OPERATOR):
                words.append(Word([Characters(operator[0], False)], self.line))
            else:
                words.append(self._argument())
            self._lines()
        return Conditional(words)

    def _function(self, name: Word) -> Function:
        self.take(_PARENTHESES)
        self._lines()
        if name.literal is None:
            raise Unreadable(name.line)
        return Function(name.literal, self._command())

    def _simple(self) -> Command:
        command, declares = Simple([], [], [], self.line), False
        while True:
            if redirection := self._redirection():
                command.redirections.append(redirection)
            elif self.text[self.position : self.position + 1] in WORD_ENDS and not self.at(
                ("<(", ">(")
            ):
                break
            elif command.words:
                command.words.append(self._assignment(_DECLARED) if declares else self._argument())
            elif isinstance(first := self._assignment(_ASSIGNED), Assignment):
                command.assignments.append(first)
            elif _PARENTHESES.match(self.text, self.position):
                return self._function(first)
            elif _KEYWORD.fullmatch(first.literal or ""):
                raise Unreadable(first.line)
            else:
                command.words.append(first)
                declares = first.literal in DECLARATIONS and len(first.parts) == 1
                declares = declares and first.parts[0] == Characters(first.literal or "", False)
        if not (command.assignments or command.words or command.redirections):
            raise Unreadable(self.line)
        return command

    def _argument(self) -> Word:
        """A word that must be there, and the blanks around it."""
        self._blanks()
        start, word = self.position, self.word()
        names_descriptor = self.text.startswith("{", start) and self.at(("<", ">"))
        if not word.parts or (names_descriptor and "[" in self.text[start : self.position]):
            raise Unreadable(self.line)
        self._blanks()
        return word

    def _assignment(self, start: re.Pattern[str]) -> Assignment | Word:
        """An assignment if there is one here, and else a word."""
        line = self.line
        if not (name := self.take(start)):
            return self._argument()
        subscript, appends = self.subscript(), self.expect(_EQUALS)[0] == "+="
        value = self._elements() if self.skip("(") else self.word()
        if self.text[self.position : self.position + 1] not in WORD_ENDS:
            raise Unreadable(self.line)
        self._blanks()
        return Assignment(name[0], subscript, appends, value, line)

    def _elements(self) -> list[Element]:
        elements = []
        self._lines()
        while not self.skip(")"):
            if (subscript := self.subscript()) is None:
                elements.append(Element(None, self._argument()))
            elif self.take(_EQUALS):
                elements.append(Element(subscript, self.word()))
            else:  # A pattern, such as [a-z]*.
                parts = [Characters("[", False), *subscript.parts, Characters("]", False)]
                elements.append(Element(None, Word(parts + self.word().parts, self.line)))
            self._lines()
        return elements

    def _redirection(self) -> Redirection | None:
        if not (found := self.take(_REDIRECTION)):
            return None
        if found[2] not in ("<<", "<<-"):
            return Redirection(found[1], found[2], self._argument())
        self._blanks()
        redirection = Redirection(found[1], found[2], Word([], self.line))
        self._awaiting_body.append((redirection, self.expect(_DELIMITER)))
        self._blanks()
        return redirection

    def _heredoc(self, operator: str, written: re.Match[str]) -> Word:
        delimiter = re.sub(_QUOTED, lambda part: part[0][1:-1] or _last(part[0]), written[0])
        is_literal, indent = delimiter != written[0], "\t" if operator == "<<-" else ""
        start, line = self.position, self.line
        terminator = self._terminator(delimiter, _LINE if is_literal else _CONTINUED_LINE, indent)
        body = self.text[start : terminator.start]
        body = re.sub(r"(?m)^\t+", "", body) if indent else body
        if not is_literal:
            return self.reader_of(body, start, line).word("", "document")
        if "\0" in body:
            if (offset := self.offset) is None:
                raise Unreadable(line)
            spans = written.span(), (start, terminator.start), (terminator.start, terminator.stop)
            ranges = (range(first + offset, last + offset) for first, last in spans)
            self.findings.heredocs[start + offset] = LiteralHeredoc(*ranges)
        return Word(self.unexpanded(body, "document"), line)

    def _terminator(self, delimiter: str, one_line: re.Pattern[str], indent: str) -> range:
        """Where a heredoc's last line is. The end of the text closes one too."""
        while self.position < len(self.text):
            found = self.expect(one_line)
            text = found[0].replace("\\\n", "").lstrip(indent)
            if text == delimiter:
                self.skip("\n")
                return range(*found.span())
            if self._is_substituted and text.startswith(delimiter) and ")" in text:
                # Bash 5.2 ends the body at any such line, and earlier ones only at `EOF)`.
                if not text.startswith(f"{delimiter})") or "\n" in found[0]:
                    raise Unreadable(self.line)
                self.position = found.end() - len(text) + len(delimiter)
                return range(found.start(), self.position)
            self.skip("\n")
        return range(self.position, self.position)


def _last(quoted: str) -> str:
    """What an escaped character, or an empty pair of quotes, stands for."""
    return quoted[1] if quoted[0] == "\\" else ""
