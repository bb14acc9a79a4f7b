"""What programs do with their arguments and input.

An ordinary program takes any text, and may print any of it. The programs here are those whose
purpose is to run code or another program. `languages` has the ones that are not shells.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile

from msgspec.structs import replace

from archond.workflow.language.bash import places
from archond.workflow.language.bash.calls import ShellCall
from archond.workflow.language.bash.filters import printed_by
from archond.workflow.language.bash.flow import ALL_VARIABLES, DESCRIPTORS, Holder, decoded
from archond.workflow.language.bash.languages import LANGUAGES, Language, check_code
from archond.workflow.language.bash.places import Hazard, Plainness
from archond.workflow.language.bash.texts import NAMES, Expanded, Hole, contents_of, holders_of
from archond.workflow.language.bash.variables import exported

Rule = Callable[[ShellCall], None]

SHELLS = ("sh", "bash", "rbash", "dash", "ash", "zsh", "ksh", "mksh")

_STDIN = re.compile(r"-|/dev/stdin|/(?:dev|proc/self)/fd/0")
_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/")
_DECODERS = {"base64", "base32", "basenc", "xxd", "uudecode", "openssl"}
_COPIERS = {"tee", "cp", "mv", "install", "sponge"}
_FINDERS = {"which", "realpath", "readlink"}
_NEVER_READ = {
    *("basename", "dirname", "date", "expr", "hostname", "id", "ls", "mktemp", "nproc", "seq"),
    *("sleep", "stat", "uname", "whoami", *_FINDERS),
}
_LAUNCHERS = {"docker", "podman", "kubectl", "lxc", "nsenter", "uv", "poetry", "npx", "busybox"}
"""They run a command that may stand anywhere among their arguments."""
_RUN_BY_OPTION = {"rsync", "scp", "tar", "zip"}
_GITS_THAT_RUN = {"archive", "clone", "fetch", "ls-remote", "pull", "push", "rebase"}
"""As by `--upload-pack` or `--exec`."""


def follow_program(call: ShellCall) -> None:
    """Its output, and whatever it runs."""
    flow, read = call.shell.flow, _inputs(call)
    if call.name in _DECODERS:
        read = [flow.through(read, decoded())]
    taken = flow.joined(read)
    flow.carry([taken], call.streams.stderr)
    for word in call.arguments:
        if word.outlet or (call.name in _COPIERS and word.literal != "/dev/null"):
            flow.carry([taken], word.file)
    call.prints(printed_by(call, taken))
    (rule_for(call.name) or _find_code)(call)
    _check_options(call)


def rule_for(name: str) -> Rule | None:
    return RULES.get(name) or RULES.get(name.rstrip("0123456789."))


def check_command_name(call: ShellCall, name: Expanded) -> None:
    """A value may choose among commands whose names the script begins, as in `./deploy-$x`."""
    is_begun = False
    for piece in name.pieces:
        if isinstance(piece, str):
            is_begun = is_begun or piece.endswith(("/", "_", "-"))
        else:
            place = places.PART_OF_COMMAND_NAME if is_begun else places.COMMAND_NAME
            call.shell.flow.require([piece.holder], name.line, place)
    if name.literal is None or "/" in name.shape:
        _check_written(call, [name.file])


def run_script(
    call: ShellCall, path: Expanded | None, *, is_shell: bool, rest: Sequence[Expanded] = ()
) -> None:
    """A file of code, which is stdin if there is no path."""
    if path is not None and not _STDIN.fullmatch(path.shape):
        check_command_name(call, path)
        call.may_be_option(path, rest)
        _check_written(call, [path.file, *([DESCRIPTORS] if _DESCRIPTOR.match(path.shape) else [])])
    elif (code := call.streams.document) is None:
        call.require_of_stdin(places.code_of(call.name, Plainness.NOTHING))
    elif is_shell:
        inside = replace(call, streams=replace(call.streams, stdin=object(), document=None))
        call.shell.run_code(code, inside, None if call.name in ("source", ".") else [*rest])
    else:
        check_code(call, code)


def _check_written(call: ShellCall, files: list[Holder]) -> None:
    fix = "keep it out of that file, and hand it over as an argument or in a variable"
    place = Hazard(Plainness.NOTHING, "a file that is run as code", fix)
    call.shell.flow.require(files, call.line, place)


def _inputs(call: ShellCall) -> list[Holder]:
    """Its arguments, the files and exported variables that they name, and its stdin."""
    words = call.arguments
    found = contents_of(words) if call.name in _FINDERS else holders_of(words)
    found += [word.file for word in words]
    found += [exported(name) for word in words for name in NAMES.findall(word.shape)]
    if any(_DESCRIPTOR.match(word.shape) for word in words):
        found.append(DESCRIPTORS)
    if call.name == "envsubst" or (call.name == "printenv" and (holders_of(words) or not words)):
        found.append(ALL_VARIABLES)
    return found if call.name in _NEVER_READ else [*found, call.streams.stdin]


def _find_code(call: ShellCall) -> None:
    """Any program may be one that starts `sh -c`, or the like, from its arguments."""
    words = call.arguments
    for at, word in enumerate(words):
        name = (word.program or "").rstrip("0123456789.")
        if name not in SHELLS and name not in LANGUAGES:
            continue
        following = " ".join(each.shape for each in words[at + 1 : at + 4])
        if call.name in _LAUNCHERS or re.match(r"(?:-\w+ )*-[a-z]*[ce] ", following):
            call.shell.run(words[at:], call.streams)
            return


def _check_options(call: ShellCall) -> None:
    """Where an option of an ordinary program names a command, no value may be taken for one."""
    words = call.arguments if call.name in _RUN_BY_OPTION else []
    if call.name == "git":
        named = call.options("-C -c --git-dir --work-tree --namespace").operands
        words = named[1:] if named and named[0].literal in _GITS_THAT_RUN else []
    for word in takewhile(lambda each: each.literal != "--", words):
        if word.splits and not word.first:
            call.require([word], places.unquoted(call.name))
        elif not word.prefix:
            call.require([word], places.option_of(call.name, Plainness.OPERAND))


def _shell(call: ShellCall) -> None:
    # To a shell, +e is an option like -e.
    words = [
        Expanded(["-", *w.after(1).pieces], w.line) if w.prefix[:1] == "+" else w
        for w in call.arguments
    ]
    options = replace(call, arguments=words).options("-o -O --rcfile --init-file")
    call.require(options.values("-o -O --rcfile --init-file"), places.option_of(call.name))
    operands = call.arguments[len(words) - len(options.operands) :]
    if options.has("-c") and operands:
        call.stays_one_word(operands[0])
        call.shell.variables.assign("0", contents_of(operands[1:2]), call.line)
        # Each word of a list that stands for $0 may be any parameter.
        rest = operands[1:] if operands[1:] and operands[1].splits else operands[2:]
        call.shell.run_code(operands[0], call, rest)
    elif options.has("-s") or not operands:
        if not options.are_closed:
            call.require(operands[:1], places.option_of(call.name, Plainness.OPERAND))
        run_script(call, None, is_shell=True, rest=operands)
    else:
        run_script(call, operands[0], is_shell=True, rest=operands[1:])


def _interpreter(language: Language, call: ShellCall) -> None:
    with_values = f"{language.code} {language.file} {language.settings}"
    options = call.options(with_values, anywhere=language.options_anywhere)
    code, files = options.values(language.code), options.values(language.file)
    operands = options.operands
    if language.operands == "database":
        code, operands = code + operands[1:], operands[:1]
    elif language.operands == "code" and not (code or files):
        code, operands = operands[:1], operands[1:]
    for each in code:
        check_code(call, each)
    for file in files:
        run_script(call, file, is_shell=False)
    if not (code or files):
        path = operands[0] if operands and language.operands == "script" else None
        run_script(call, path, is_shell=False, rest=operands[1:])
    elif code and language.reads_options_on and not options.are_closed:
        exposed = operands[: max(len(operands) - options.after_dashes, 0)]
        for word in exposed if language.options_anywhere else operands[:1]:
            call.stays_one_word(word)
            if word.may_start_with("-"):
                call.require([word], places.option_of(call.name, Plainness.OPERAND))
    if call.name == "perl" and options.has("-n -p"):
        fix = "give the file on stdin"
        call.require(operands, Hazard(Plainness.WORDS, "a name that perl may open as a pipe", fix))


def _wrapper(with_values: str, own_operands: int, call: ShellCall) -> None:
    """A program that runs the command after its own arguments, and the variables to set."""
    options = call.options(with_values)
    call.require(options.values("-S --split-string"), places.COMMAND_NAME)
    own, words = options.operands[:own_operands], options.operands[own_operands:]
    for word in own:
        call.stays_one_word(word)
        if word.may_start_with("-") and not options.are_closed:
            call.require([word], places.option_of(call.name, Plainness.OPERAND))
    start, assignment = 0, r"([^-=][^=]*)=" if call.name == "env" else r"(\w+)="
    for word in (each.if_present or each for each in words):
        if not (found := re.match(assignment, word.prefix)):
            break
        call.stays_one_word(word)
        call.shell.variables.declare(found[1], "x", None, is_new=False)
        call.shell.variables.assign(found[1], word.after(found.end()).contents, call.line)
        start += 1
    command = words[start:]
    if command and command[0].literal in ("-c", "--command"):  # As flock has it.
        call.shell.run_code(Expanded.joined(command[1:], call.line), call, [])
    elif call.name == "sudo" and options.has("-i -s --login --shell"):
        _remote(call, command)
    elif command:
        call.shell.run(command, call.streams)
    elif call.name == "env":
        call.prints([ALL_VARIABLES])
    elif call.name == "chroot":
        _remote(call, [])


def _remote(call: ShellCall, command: list[Expanded]) -> None:
    """Words that are joined and given to a shell, which reads stdin if there are none."""
    if command:
        call.shell.run_code(Expanded.joined(command, command[0].line), call, [])
    else:
        run_script(call, None, is_shell=True)


def _ssh(call: ShellCall) -> None:
    with_values = " ".join(f"-{letter}" for letter in "BbcDEeFIiJLlmOoPpQRSWw")
    before = call.options(with_values)
    # Options may follow the destination too.
    after = replace(call, arguments=before.operands[1:]).options(with_values)
    own = [*before.values(with_values), *before.operands[:1], *after.values(with_values)]
    fix = "keep to a plain name, such as user@host"
    call.require(own, Hazard(Plainness.WORD, "the destination or options of ssh", fix))
    call.require(before.values("-F") + after.values("-F"), places.COMMAND_NAME)
    for setting in before.values("-o") + after.values("-o"):
        if not setting.prefix or "command" in setting.prefix.lower():
            call.require([setting], places.code_of("ssh -o", Plainness.NOTHING))
    for destination in before.operands[:1]:
        call.stays_one_word(destination)
    if not (before.has("-N -n") or after.has("-N -n")) or after.operands:
        _remote(call, after.operands)


def _su(call: ShellCall) -> None:
    with_code = "-c --command --session-command"
    options = call.options(f"{with_code} -g -G -s -u -w --shell --user --group", anywhere=True)
    call.require(options.values("-s --shell"), places.COMMAND_NAME)
    if options.has("-u --user"):
        call.shell.run(options.operands, call.streams)
        return
    call.require(options.operands, places.option_of(call.name, Plainness.WORD))
    _remote(call, options.values(with_code))


def _watch(call: ShellCall) -> None:
    _remote(call, call.options("-n --interval").operands)


def _scheduler(call: ShellCall) -> None:
    """It keeps its input, or a file, to run later."""
    place = places.code_of(call.name, Plainness.NOTHING)
    call.require_of_stdin(place)
    call.shell.flow.require([word.file for word in call.arguments], call.line, place)


def _unlisted(call: ShellCall) -> None:
    """It makes commands of its arguments, in more ways than are worth following."""
    place = places.code_of(call.name, Plainness.NUMBER)
    call.require(call.arguments, place)
    call.require_of_stdin(place)


def _make(call: ShellCall) -> None:
    """It expands a variable that it is given, and pastes that into its recipes."""
    fix = "set it in the environment, and read it in the recipe as $$NAME"
    for word in call.arguments:
        is_setting = "=" in word.prefix and not word.splits
        plainness = Plainness.WORDS if is_setting else Plainness.WORD
        call.require([word], Hazard(plainness, "code that make runs", fix))


def _filled(word: Expanded, placeholder: str, holder: Holder) -> Expanded:
    pieces: list[str | Hole] = []
    for piece in word.pieces:
        parts = piece.split(placeholder) if isinstance(piece, str) else [piece]
        pieces += [each for part in parts for each in (Hole(holder), part)][1:]
    return replace(word, pieces=pieces)


def _xargs(call: ShellCall) -> None:
    options = call.options(
        "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"
    )
    files = options.values("-a --arg-file")
    items = call.shell.flow.joined(
        [call.streams.stdin, *contents_of(files), *(f.file for f in files)]
    )
    words = options.operands or [Expanded(["echo"], call.line)]
    if options.has("-I -J -i --replace"):
        given = options.values("-I -J --replace")
        call.require(given, places.option_of("xargs"))
        placeholder = (given[-1].literal if given else None) or "{}"
        words = [_filled(word, placeholder, items) for word in words]
    else:
        words = [*words, Expanded([Hole(items)], call.line, splits=True, first=items)]
    call.shell.run(words, replace(call.streams, stdin=object(), document=None))


def _find(call: ShellCall) -> None:
    own: list[Expanded] = []
    found, words = object(), iter(call.arguments)
    for word in words:
        own.append(word)
        if word.literal in ("-exec", "-execdir", "-ok", "-okdir"):
            command = []
            while (each := next(words, None)) and each.literal not in (";", "+"):
                command.append(_filled(each, "{}", found))
            call.shell.run(command, call.streams)
    call.shell.flow.carry(holders_of(own), found)
    splitting = (word for word in call.arguments if word.splits and not word.first)
    call.require(splitting, places.unquoted("find", Plainness.WORDS))


_WRAPPERS = {
    "sudo": ("-C -D -g -h -p -R -r -T -t -U -u --user --group --chdir --prompt", 0),
    "doas": ("-u -C", 0),
    "env": ("-u -C -S --unset --chdir --split-string", 0),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c -n --class --classdata", 0),
    "nohup": ("", 0),
    "setsid": ("", 0),
    "chronic": ("", 0),
    "stdbuf": ("-i -o -e --input --output --error", 0),
    "time": ("-f -o --format --output", 0),
    "sshpass": ("-p -f -d -P", 0),
    "timeout": ("-k -s --kill-after --signal", 1),
    "flock": ("-w -E --timeout --wait --conflict-exit-code", 1),
    "chroot": ("--userspec --groups", 1),
    "taskset": ("", 1),
    "chrt": ("", 1),
    "gosu": ("", 1),
}
"""Each with its options that take a value, and the number of operands before the command."""

RULES: dict[str, Rule] = {
    **dict.fromkeys(SHELLS, _shell),
    **{name: partial(_interpreter, language) for name, language in LANGUAGES.items()},
    **{name: partial(_wrapper, *form) for name, form in _WRAPPERS.items()},
    **dict.fromkeys(("su", "runuser", "script"), _su),
    **dict.fromkeys(("at", "batch", "crontab"), _scheduler),
    **dict.fromkeys(("parallel", "tmux", "screen", "sg", "fish", "csh", "tcsh"), _unlisted),
    **dict.fromkeys(("make", "gmake"), _make),
    "ssh": _ssh,
    "watch": _watch,
    "xargs": _xargs,
    "find": _find,
}
