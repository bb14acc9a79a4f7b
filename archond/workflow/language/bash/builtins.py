"""What each of bash's builtins does with its arguments, by the manual of bash 5.2.

A builtin takes any text only where a rule here lets it. Anywhere else it takes only numbers.
"""

import re
from collections.abc import Callable
from itertools import pairwise

from archond.workflow.language.bash import places
from archond.workflow.language.bash.calls import ShellCall
from archond.workflow.language.bash.commands import DECLARATIONS
from archond.workflow.language.bash.flow import ALL_VARIABLES, DESCRIPTORS, Holder
from archond.workflow.language.bash.places import Hazard, Plainness
from archond.workflow.language.bash.programs import run_script
from archond.workflow.language.bash.texts import Expanded, contents_of

_DECLARED = re.compile(r"([A-Za-z_]\w*)(\+?=)?", re.ASCII)
_NUMBER_FORMAT = re.compile(r"(?:%[\d.]*[dif]|\\n|\s)+")


def _inert(call: ShellCall) -> None:
    """It reads its arguments as plain numbers or names, and at most prints them."""
    call.prints(contents_of(call.arguments))


def _silent(call: ShellCall) -> None:
    """The same, and it prints nothing."""


def _unsafe(call: ShellCall) -> None:
    place = Hazard(Plainness.NUMBER, f"the builtin {call.name}", "keep values away from it")
    call.shell.flow.require(contents_of(call.arguments), call.line, place)


def _redefine(call: ShellCall) -> None:
    """After it, no command need be what it seems."""
    if call.arguments and (call.name != "hash" or call.options().has("-p")):
        place = Hazard(Plainness.NOTHING, f"a script that uses {call.name}", "use a function")
        call.shell.flow.require([ALL_VARIABLES], call.line, place)
    _inert(call)


def _change_folder(call: ShellCall) -> None:
    for name in ("PWD", "OLDPWD", "DIRSTACK"):
        call.shell.variables.assign(name, contents_of(call.arguments), call.line)
    call.prints([call.shell.variables.read("PWD")])


def _printf(call: ShellCall) -> None:
    options = call.options("-v")
    if not options.operands:
        return
    form, *rest = options.operands
    if not options.are_closed and form.may_start_with("-"):
        # It could be -v with a subscript, which is evaluated if a format follows.
        call.stays_one_word(form)
        call.may_be_option(form, rest)
        if rest:
            call.require([form], places.option_of("printf", Plainness.OPERAND))
    if re.search(r"%[^%a-zA-Z]*n", form.shape.replace("%%", "")):
        call.require(rest, places.ASSIGNED_NAME)
    printed = [] if _NUMBER_FORMAT.fullmatch(form.shape) else contents_of(options.operands)
    for target in options.values("-v"):
        call.shell.variables.assign_to(target, printed)
    if not options.has("-v"):
        call.prints(printed)


def _test(call: ShellCall) -> None:
    """Only `-v` evaluates anything. Unlike `[[`, it compares numbers without arithmetic."""
    for word in call.arguments:
        if word.splits:
            call.require([word], places.unquoted("test or [", Plainness.WORDS))
    for before, word in pairwise(call.arguments):
        if before.splits or (before.may_start_with("-v") and len(before.prefix) <= 2):
            call.shell.variables.look_up(word)


def _let(call: ShellCall) -> None:
    for word in call.arguments:
        call.shell.variables.evaluate(word)


def _declare(call: ShellCall) -> None:
    variables, options = call.shell.variables, call.options()
    attributes = "".join(name[1] for name, _ in options.given)
    if "p" in attributes or not options.operands:
        call.prints([ALL_VARIABLES])
    if call.name == "export":
        attributes = attributes.replace("n", "") + "x"
    is_new = call.name not in ("export", "readonly")
    for word in options.operands:
        found = _DECLARED.match(word.prefix)
        if word.prefix.startswith(("+", "-")) or not word.prefix:
            attributes = "".join({*attributes, *"ain"})  # It may be more options.
        if found and (found[2] or word.literal == found[1]) and not (word.splits and word.holes):
            value = word.after(found.end()) if found[2] else None
            variables.declare(found[1], attributes, value, is_new=is_new)
        elif found and word.prefix.startswith("[", found.end()):
            variables.declare(found[1], attributes + "a", word.after(found.end()), is_new=is_new)
            variables.evaluate(word.after(found.end()))
        else:
            call.require([word], places.ASSIGNED_NAME)


def _unset(call: ShellCall) -> None:
    for word in call.options().operands:
        call.shell.variables.look_up(word)
        if "[" not in word.prefix:
            call.shell.variables.forget(word.literal)


def _input_of(call: ShellCall, descriptors: list[Expanded]) -> list[Holder]:
    return [call.streams.stdin, DESCRIPTORS] if descriptors else [call.streams.stdin]


def _read(call: ShellCall) -> None:
    variables, options = call.shell.variables, call.options("-a -d -i -n -N -p -t -u")
    sources = _input_of(call, options.values("-u")) + contents_of(options.values("-i"))
    for target in options.operands:
        variables.assign_to(target, sources)
    for target in options.values("-a"):
        variables.note_array(variables.assign_to(target, sources) or "")
    if not (options.operands or options.has("-a")):
        variables.assign("REPLY", sources, call.line)


def _mapfile(call: ShellCall) -> None:
    variables, options = call.shell.variables, call.options("-d -n -O -s -u -C -c")
    sources = _input_of(call, options.values("-u"))
    for target in options.operands or [Expanded(["MAPFILE"], call.line)]:
        variables.note_array(variables.assign_to(target, sources) or "")
    for callback in options.values("-C"):
        place = places.code_of(f"{call.name} -C", Plainness.NOTHING)
        call.shell.flow.require([*sources, *callback.contents], call.line, place)


def _getopts(call: ShellCall) -> None:
    shell, own, given = call.shell, call.arguments[:2], call.arguments[2:]
    sources = contents_of(given) if given else [shell.parameters.all]
    for word in own:
        call.stays_one_word(word)
    for target in [*own[1:], Expanded(["OPTARG"], call.line)]:
        shell.variables.assign_to(target, sources)


def _set(call: ShellCall) -> None:
    options = call.options("-o")
    if not call.arguments:
        call.prints([ALL_VARIABLES])
    if options.has("-k") or any(each.literal == "keyword" for each in options.values("-o")):
        _redefine(call)  # Any argument could then be an assignment.
    call.require(options.values("-o"), places.option_of("set"))
    if not options.are_closed:
        call.require(options.operands[:1], places.option_of("set"))
    call.shell.parameters.give(call.shell.flow, options.operands, in_order=False)


def _shift(call: ShellCall) -> None:
    count = call.arguments[0].literal if call.arguments else "1"
    call.shell.shift(int(count) if count and re.fullmatch("[0-9]", count) else None)


def _eval(call: ShellCall) -> None:
    words = call.arguments[1:] if call.arguments and call.arguments[0].literal == "--" else None
    call.shell.run_code(
        Expanded.joined(call.arguments if words is None else words, call.line), call
    )


def _trap(call: ShellCall) -> None:
    for code in call.options().operands[:1]:
        call.stays_one_word(code)
        call.shell.run_code(code, call)


def _source(call: ShellCall) -> None:
    if operands := call.options().operands:
        run_script(call, operands[0], is_shell=True)
        call.shell.parameters.give(call.shell.flow, operands[1:], in_order=False)
    _inert(call)


def _run(call: ShellCall) -> None:
    options = call.options("-a")
    if options.has("-v -V"):
        _inert(call)
    else:
        call.shell.run(options.operands, call.streams)


def _each(names: str, rule: Callable[[ShellCall], None]) -> dict[str, Callable[[ShellCall], None]]:
    return dict.fromkeys(names.split(), rule)


BUILTINS = {
    **_each(": true false exit return logout break continue", _silent),
    **_each("echo type help caller times umask ulimit kill", _inert),
    **_each("cd pushd popd dirs pwd", _change_folder),
    **_each("test [", _test),
    **_each(" ".join(DECLARATIONS), _declare),
    **_each("mapfile readarray", _mapfile),
    **_each("source .", _source),
    **_each("command builtin exec", _run),
    **_each("alias enable hash", _redefine),
    **_each("bg fg jobs wait disown suspend shopt unalias", _unsafe),
    **_each("bind compgen complete compopt fc history", _unsafe),
    "printf": _printf,
    "let": _let,
    "unset": _unset,
    "read": _read,
    "getopts": _getopts,
    "set": _set,
    "shift": _shift,
    "eval": _eval,
    "trap": _trap,
}
HARMLESS = {name for name, rule in BUILTINS.items() if rule in (_silent, _inert)}
"""Those that do no more with an argument than an ordinary program does."""
