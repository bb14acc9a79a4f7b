"""Following text through a script's commands, and through the code that those run."""

import copy
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Self

from msgspec.structs import replace

from archond.workflow.language.bash import places
from archond.workflow.language.bash.builtins import BUILTINS, HARMLESS
from archond.workflow.language.bash.calls import Parameters, ShellCall, Streams
from archond.workflow.language.bash.commands import read
from archond.workflow.language.bash.expanding import Expander, Filling, unquoted_part
from archond.workflow.language.bash.filters import matches_only_digits
from archond.workflow.language.bash.flow import ALL_VARIABLES, DESCRIPTORS, Flow, Holder, variable
from archond.workflow.language.bash.places import Demand, Hazard, Plainness
from archond.workflow.language.bash.programs import (
    RULES,
    check_command_name,
    follow_program,
    rule_for,
)
from archond.workflow.language.bash.redirecting import redirected
from archond.workflow.language.bash.syntax import (
    Arithmetic,
    Assignment,
    Block,
    Command,
    Conditional,
    Coprocess,
    Each,
    Function,
    MarkFindings,
    Patterns,
    Pipeline,
    Redirection,
    Simple,
    Slot,
    Unreadable,
    Word,
    mark,
)
from archond.workflow.language.bash.texts import (
    CODE_OPTION,
    NAMES,
    Expanded,
    Hole,
    command_named,
    contents_of,
    holders_of,
)
from archond.workflow.language.bash.variables import Variables

_MAX_DEPTH = 8
"""How many commands may run one another in a row, as in `sudo env sh -c`."""
_MAX_ROUNDS = 4
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_WORD_HAS_BEGUN = re.compile(r"(?:/|[A-Za-z0-9][-_.=])\Z")
_IF_NOT_FOUND = "command_not_found_handle"
_SCRIPT = "\0script"
_ANY_FUNCTION = "\0any"
"""What a command calls if its name is not written out."""


def follow_script(body: list[Command], fill: Filling, values: Iterable[str]) -> list[Demand]:
    """`values` are the variables that hold a value when the script starts."""
    flow = Flow()
    follower = _Follower(flow, Variables(flow), Parameters(object()), fill)
    for name in values:
        follower.variables.declare(name, "x", None, is_new=False)
        flow.carry([variable(name)], variable(f"{name}_FILE"))
    follower.follow(body, _streams(_SCRIPT))
    follower.conclude()
    return list(flow.demands())


class _Follower(Expander):
    """A copy follows each function and each piece of inner code, and shares what is found."""

    def __init__(
        self, flow: Flow, variables: Variables, parameters: Parameters, fill: Filling
    ) -> None:
        super().__init__(flow, variables, parameters, fill)
        self._depth = 0
        self._functions: set[str] = set()
        self._conditions: list[tuple[Holder, list[Holder], Callable[[], None]]] = []
        self._unnamed: list[tuple[_Follower, Expanded, ShellCall]] = []
        """The commands whose names are not written out."""

    def follow(self, body: list[Command], streams: Streams) -> None:
        with self.variables.block():
            for command in body:
                self._command(command, streams)

    def run(self, words: list[Expanded], streams: Streams) -> None:
        if not words:
            return
        name, *arguments = words
        call = ShellCall(self._deeper(), name.program or "", arguments, streams, name.line)
        self.flow.carry(holders_of(words), streams.stderr)
        if self._depth > _MAX_DEPTH:
            self._refuse(call, places.UNCLEAR_COMMAND, words)
        elif name.literal in BUILTINS:
            BUILTINS[call.name](call)
            self._call_function(call.name, call)
        elif name.literal is None or name.splits:
            self._run_unnamed(name, call)
        else:
            self._call_function(name.literal, call)
            if name.literal not in self._functions or rule_for(call.name):
                check_command_name(call, name)
                follow_program(call)
                self._call_function(_IF_NOT_FOUND, replace(call, arguments=words))

    def run_code(
        self, code: Expanded, call: ShellCall, parameters: list[Expanded] | None = None
    ) -> None:
        holes = iter(range(len(code.holes)))
        text = "".join(p if isinstance(p, str) else mark(next(holes)) for p in code.pieces)
        findings, inner = MarkFindings(), self._deeper()
        try:
            body = read(text, findings, code.line)
        except Unreadable:
            named = [self.variables.read(name) for name in NAMES.findall(code.shape)]
            self.flow.require(named, code.line, places.UNREADABLE)
            self._refuse(call, places.code_of(call.name, Plainness.NOTHING), call.arguments)
            call.require([code], places.code_of(call.name, Plainness.NOTHING))
            return
        in_comments = (hole for at, hole in enumerate(code.holes) if at not in findings.slots)
        call.require(
            [Expanded([*in_comments], code.line)], places.code_of(call.name, Plainness.WORDS)
        )
        inner.fill = partial(self._pasted, code, call.name)
        if parameters is None:
            inner.in_loop = True  # A trap may run at any time.
            inner.follow(body, call.streams)
            return
        inner.parameters, inner.in_loop = Parameters(object()), False
        inner.parameters.give(self.flow, parameters)
        with self.variables.elsewhere():
            inner.follow(body, call.streams)

    def when(self, source: Holder, reaches: list[Holder], then: Callable[[], None]) -> None:
        self._conditions.append((source, reaches, then))

    def conclude(self) -> None:
        """Settle what depends on where the script's own text goes, which is only known now."""
        for round_ in range(_MAX_ROUNDS + 1):
            while self._unnamed:
                follower, name, call = self._unnamed.pop()
                follower._await_name(name, call)
            waiting, self._conditions[:] = self._conditions[:], []
            reached = {source: self.flow.reached_from(source) for source in {c[0] for c in waiting}}
            met = [not reached[source].isdisjoint(targets) for source, targets, _ in waiting]
            if not any(met):
                break
            for condition, is_met in zip(waiting, met, strict=True):
                if is_met:
                    condition[2]()
                else:
                    self._conditions.append(condition)
            if round_ == _MAX_ROUNDS:
                self.flow.require([ALL_VARIABLES], 1, places.UNCLEAR_COMMAND)
        for function in self._functions:
            if self.flow.is_carried(command_named(function)):
                passed = Expanded([Hole(Parameters(_ANY_FUNCTION).all)], 0, splits=True)
                self._call_function(
                    function, ShellCall(self, "", [passed], _streams(_ANY_FUNCTION), 0)
                )
        self.variables.conclude()

    def _deeper(self) -> Self:
        inner = copy.copy(self)
        inner._depth += 1
        return inner

    def _command(self, command: Command, streams: Streams) -> None:
        match command:
            case Simple():
                self._simple(command, streams)
            case Block():
                streams = self._redirected(command.redirections, streams)
                was_in_loop, self.in_loop = self.in_loop, self.in_loop or command.is_loop
                self.follow(command.body, streams)
                self.in_loop = was_in_loop
            case Pipeline():
                for each in command.commands[:-1]:
                    self.follow([each], replace(streams, stdout=(pipe := object())))
                    streams = replace(streams, stdin=pipe, document=None)
                self.follow(command.commands[-1:], streams)
            case Each():
                words = [self.expand(word, streams) for word in command.words or []]
                items = [self.parameters.all] if command.words is None else contents_of(words)
                self.variables.assign(command.name, items, command.line)
                if command.asks:
                    self.variables.assign("REPLY", [streams.stdin], command.line)
            case Patterns():
                for word in command.words:
                    self.expand(word, streams)
            case Conditional():
                self._conditional(command, streams)
            case Arithmetic():
                self.evaluate(command.expression, streams)
            case Function():
                self._functions.add(command.name)
                inner = copy.copy(self)
                inner.parameters, inner.in_loop = Parameters(command.name), False
                inner.follow([command.body], _streams(command.name))
            case Coprocess():
                self.follow([command.body], Streams(DESCRIPTORS, DESCRIPTORS, streams.stderr))

    def _simple(self, command: Simple, outer: Streams) -> None:
        words = [self._argument(word, outer) for word in command.words]
        streams = self._redirected(command.redirections, outer)
        for assignment in command.assignments:
            self._assign(assignment, outer)
            if words:
                self.variables.declare(assignment.name, "x", None, is_new=False)
        self.run(words, streams)
        for word in command.words:
            if isinstance(word, Assignment) and isinstance(word.value, list):
                self._assign(word, outer)
        if not words:
            self.flow.carry([streams.stdin] if command.redirections else [], outer.stdout)  # $(<a)
        elif command.redirections and any(word.literal == "exec" for word in words[:2]):
            # These hold for all later commands, also those outside of a function.
            for shell in (outer, _streams(_SCRIPT)):
                self.flow.carry([streams.stdin], shell.stdin)
                self.flow.carry([shell.stdout], streams.stdout)
                self.flow.carry([shell.stderr], streams.stderr)

    def _argument(self, word: Word | Assignment, streams: Streams) -> Expanded:
        if isinstance(word, Word):
            return self.expand(word, streams)
        if isinstance(word.value, list):
            return Expanded([word.name], word.line)
        return Expanded([f"{word.name}=", *self.expand(word.value, streams).pieces], word.line)

    def _redirected(self, redirections: list[Redirection], streams: Streams) -> Streams:
        for each in redirections:
            streams = redirected(self.flow, streams, each, self.expand(each.target, streams))
        return streams

    def _assign(self, assignment: Assignment, streams: Streams) -> None:
        name, variables, line = assignment.name, self.variables, assignment.line
        keys: list[Expanded] = []
        if assignment.subscript:
            variables.note_array(name)
            keys.append(self.expand(assignment.subscript, streams))
            variables.index(name, keys[0])
        if isinstance(assignment.value, Word):
            value = self.expand(assignment.value, streams)
            variables.assign(name, [*value.contents, *holders_of(keys)], line)
            return
        for element in assignment.value:
            if element.subscript:
                keys.append(self.expand(element.subscript, streams))
                variables.index_again(name, keys[-1])
        words = [self.expand(element.value, streams) for element in assignment.value]
        variables.assign_list(name, words, line, appends=assignment.appends)
        if keys:
            variables.assign(name, [*contents_of(words), *holders_of(keys)], line)

    def _conditional(self, command: Conditional, streams: Streams) -> None:
        words = [self.expand(word, streams) for word in command.words]
        for at, word in enumerate(words):
            before, after = words[max(at - 1, 0) : at], words[at + 1 : at + 2]
            if word.literal in _COMPARISONS:
                for operand in before + after:
                    self.variables.evaluate(operand)
            elif word.literal == "-v" and after:
                self.variables.look_up(after[0])
            elif word.literal == "=~" and after:
                is_own = matches_only_digits(after[0].shape, unquoted_part(command.words[at + 1]))
                matched = contents_of(after if is_own else before)
                self.variables.assign("BASH_REMATCH", matched, word.line)

    def _call_function(self, name: str, call: ShellCall) -> None:
        """It may be defined further down. If it is nowhere, nothing comes of this."""
        own, given = _streams(name), call.streams
        Parameters(name).give(self.flow, call.arguments)
        self.flow.carry([given.stdin], own.stdin)
        self.flow.carry([own.stdout], given.stdout)
        self.flow.carry([own.stderr], given.stderr)

    def _run_unnamed(self, name: Expanded, call: ShellCall) -> None:
        """A command such as `$tool` or `"$@"`. It is ordinary, unless the script says otherwise."""
        is_list = name.first is not None and len(name.pieces) == 1
        head = Expanded([Hole(name.first)], name.line) if is_list else name
        check_command_name(call, head)
        if name.literal is not None:  # A wildcard, or a brace expansion.
            self._refuse(call, places.UNCLEAR_COMMAND, call.arguments)
        whole = replace(call, arguments=[name, *call.arguments] if name.splits else call.arguments)
        follow_program(whole)
        self._call_function(_IF_NOT_FOUND, replace(call, arguments=[name, *call.arguments]))
        if name.program is None:
            self._call_function(_ANY_FUNCTION, whole)
            self._unnamed.append((self, head, replace(call, arguments=[name, *call.arguments])))
        if name.splits and not is_list and not name.shape.strip("\0"):
            # It may be empty and leave no word, so that the next one is the command.
            call.require([w for w in call.arguments[:1] if not w.prefix], places.AFTER_EMPTY_NAME)
            call.shell.run(call.arguments, call.streams)

    def _await_name(self, head: Expanded, call: ShellCall) -> None:
        """Follow it as each builtin or program with a rule whose name can get into `head`."""
        name, *arguments = call.arguments
        refuse = partial(self._refuse, call, places.UNCLEAR_COMMAND, call.arguments)

        def run_as(known: str) -> None:
            written = Expanded([known], name.line)
            call.shell.run([written, *arguments], call.streams)
            if name.splits:  # It may have arguments of its own.
                call.require([name], places.UNCLEAR_COMMAND)
                self.when(CODE_OPTION, name.holders, refuse)
                if known == "ssh":
                    call.shell.run(
                        [written, Expanded(["host"], name.line), *arguments], call.streams
                    )

        for known in (BUILTINS.keys() - HARMLESS) | RULES.keys():
            if self.flow.is_carried(command_named(known)):
                self.when(command_named(known), head.holders, partial(run_as, known))
        if any(each.holder in map(variable, ("SHELL", "BASH", "0")) for each in head.holes):
            self.when(head.holders[0], head.holders, partial(run_as, "sh"))

    def _refuse(self, call: ShellCall, place: Hazard, words: list[Expanded]) -> None:
        self.flow.require(contents_of(words), call.line, place)
        call.require_of_stdin(place)

    def _pasted(self, code: Expanded, reader: str, slot: Slot, line: int) -> Expanded:
        """Text that was pasted into code before a shell read it, and so is part of its syntax."""
        hole, is_bare = code.holes[slot.index], slot.quoting == "bare"
        if hole.is_escaped and is_bare and not slot.after:
            if reader not in ("eval", "trap", "bash"):
                # Other shells may not know $'...', which is how bash escapes a newline.
                self.flow.require([hole.holder], line, places.code_of(reader, Plainness.QUOTABLE))
            return Expanded([Hole(hole.holder)], line)
        plainness = Plainness.WORD if is_bare or slot.after else Plainness.WORDS
        if is_bare and not slot.after and _WORD_HAS_BEGUN.search(code.before_holes[slot.index]):
            plainness = Plainness.END_OF_WORD  # It can't be taken for an option.
        self.flow.require([hole.holder], line, places.code_of(reader, plainness))
        holes = [Hole(hole.holder), *([Hole(ALL_VARIABLES)] if slot.after == "$" else [])]
        return Expanded([*holes], line, splits=is_bare)


def _streams(function: str) -> Streams:
    return Streams(("stdin", function), ("stdout", function), ("stderr", function))
