"""What a script does with its variables, and which of them evaluate what they are given."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from archond.workflow.language.bash import places
from archond.workflow.language.bash.flow import ALL_VARIABLES, Flow, Holder, variable
from archond.workflow.language.bash.places import Hazard, Plainness
from archond.workflow.language.bash.texts import NAMES, Expanded, command_named

_INTEGERS = re.compile(
    r"S?RANDOM|SECONDS|OPTIND|HISTCMD|LINENO|MAILCHECK|BASHPID|BASH_SUBSHELL|EPOCH\w+|E?UID|PPID"
)
_CODE = re.compile(
    r"PS[0-4]|PROMPT_COMMAND|ENV|MAILPATH|FCEDIT|PATH|SHELL|EDITOR|VISUAL|PAGER|LD_\w+|DYLD_\w+"
    r"|BASH_(?:ENV|ALIASES|CMDS|LOADABLES_PATH)|GIT_(?:SSH|SSH_COMMAND|EDITOR|PAGER|ASKPASS)"
    r"|NODE_OPTIONS|PERL5OPT|RUBYOPT"
)
"""Those that bash, the dynamic linker or a common program takes as code, or finds code by."""
_ARRAYS = re.compile(r"BASH_\w+|COMP\w+|COPROC|DIRSTACK|FUNCNAME|GROUPS|MAPFILE|PIPESTATUS")


def first_word(name: str) -> Holder:
    """What an array starts with, which is the command when the array is run."""
    return "first", name


def exported(name: str) -> Holder:
    return "exported", name


class Variables:
    """All of one name are one variable, whichever function or subshell they are in."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._assigned: dict[str, int] = {}
        """Each with the first line that does so."""
        self._attributes: dict[str, set[str]] = {}
        self._maps: dict[str, None] = {}
        """The arrays that are certain to be associative at this point, in the order declared."""
        self._not_always_maps: set[str | None] = set()
        self._filled: set[str] = set()
        self._keys: list[tuple[str, Expanded]] = []
        self._declared: list[tuple[str, Expanded]] = []

    def read(self, name: str) -> Holder:
        self._attributes.setdefault(name, set())
        return variable(name)

    def keys_of(self, name: str) -> Holder:
        """They are numbers, unless it turns out to be associative."""
        self.read(name)
        return "keys", name

    def assign(self, name: str, sources: Iterable[Holder], line: int) -> None:
        sources = list(sources)
        self._flow.carry(sources, first_word(name))
        self._store(name, sources, line)

    def assign_list(self, name: str, words: list[Expanded], line: int, *, appends: bool) -> None:
        self.note_array(name)
        self._store(name, [holder for word in words for holder in word.contents], line)
        if not words and not appends:
            # If it is run, the next word is the command, as after `command`.
            self._flow.carry([command_named("command")], first_word(name))
        elif words and not (appends and name in self._filled):
            leading = words if words[0].splits else words[:1]
            self._flow.carry([each for word in leading for each in word.contents], first_word(name))
            self._filled.add(name)

    def assign_to(self, target: Expanded, sources: Iterable[Holder]) -> str | None:
        """For a builtin that is given a name as text. Gives that name, if it is written out."""
        if name := self._name_in(target):
            self.assign(name, sources, target.line)
        else:
            self._flow.require([*target.holders, *sources], target.line, places.ASSIGNED_NAME)
        return name

    def look_up(self, target: Expanded) -> None:
        """For a builtin or operator that takes a name as text, and assigns nothing."""
        if self._name_in(target) is None:
            self._flow.require(target.holders, target.line, places.LOOKED_UP_NAME)
            if "[" in target.shape:
                self.evaluate(target)

    def declare(self, name: str, attributes: str, value: Expanded | None, *, is_new: bool) -> None:
        """`is_new` if it may make a variable that hides one of the same name."""
        self._attributes.setdefault(name, set()).update(attributes)
        if "A" in attributes:
            self._maps[name] = None
        elif is_new:
            self.forget(name)
        if value is not None:
            self._declared.append((name, value))
            self.assign(name, value.contents, value.line)

    def forget(self, name: str | None) -> None:
        """It may be no associative array from here on. None stands for any variable."""
        self._not_always_maps.add(name)

    def note_array(self, name: str) -> None:
        self._attributes.setdefault(name, set()).add("a")
        if name not in self._maps:
            self.forget(name)  # Bash would refuse to make it associative later.

    def evaluate(self, expression: Expanded) -> None:
        """Arithmetic evaluates its text, and then what each variable that it names holds."""
        named = map(self.read, NAMES.findall(expression.shape))
        self._flow.require([*expression.holders, *named], expression.line, places.ARITHMETIC)
        if re.search(r"\$[^A-Za-z_\0]|`", expression.shape):
            self._flow.require([ALL_VARIABLES], expression.line, places.ARITHMETIC)

    def index(self, name: str, subscript: Expanded) -> None:
        """A subscript is arithmetic, unless the array is associative."""
        if name in self._maps:
            self._keys.append((name, subscript))
        else:
            self.evaluate(subscript)

    def index_again(self, name: str, subscript: Expanded) -> None:
        """A subscript that bash expands twice, as when a builtin is given it."""
        self.index(name, subscript)
        self._flow.require(subscript.contents, subscript.line, _KEY)

    @contextmanager
    def block(self) -> Iterator[None]:
        """What is declared in here may not have been declared afterwards."""
        before = len(self._maps)
        yield
        while len(self._maps) > before:
            self._maps.popitem()

    @contextmanager
    def elsewhere(self) -> Iterator[None]:
        """For code that runs in another shell, or at another time."""
        maps, self._maps = self._maps, {}
        yield
        self._maps = maps

    def conclude(self) -> None:
        """Add what depends on the attributes that a variable gets anywhere in the script."""
        flow = self._flow
        for name, key in self._keys:
            if self._not_always_maps & {name, None}:
                self.evaluate(key)
        for name, value in self._declared:
            if self._attributes[name] & {"a", "A"} or _ARRAYS.fullmatch(name):
                flow.require(value.contents, value.line, places.ARRAY_DECLARATION)
        for name, attributes in self._attributes.items():
            flow.carry([variable(name)], ALL_VARIABLES)
            if "x" in attributes:
                flow.carry([variable(name)], exported(name))
            if attributes & {"A", "n"} or _ARRAYS.fullmatch(name):
                flow.carry([variable(name)], ("keys", name))
            if "n" in attributes:
                flow.carry([ALL_VARIABLES], variable(name))
        for name in ("_", "BASH_ARGV"):  # They repeat the arguments of other commands.
            flow.carry([ALL_VARIABLES], variable(name))
        for name, line in self._assigned.items():
            if place := self._place_of(name):
                flow.require([("assigned", name)], line, place)

    def _place_of(self, name: str) -> Hazard | None:
        if "n" in self._attributes[name]:
            return places.ASSIGNED_NAME
        if _CODE.fullmatch(name):
            return Hazard(Plainness.NOTHING, f"{name}, which decides what runs", "use another name")
        is_integer = "i" in self._attributes[name] or _INTEGERS.fullmatch(name)
        return places.ARITHMETIC if is_integer else None

    def _store(self, name: str, sources: list[Holder], line: int) -> None:
        if name not in self._assigned:
            self._assigned[name] = line
            self._flow.carry([("assigned", name)], self.read(name))
        self._flow.carry(sources, ("assigned", name))

    def _name_in(self, target: Expanded) -> str | None:
        """The name in `name` or `name[subscript]`, whose subscript is noted too."""
        if not (found := NAMES.match(target.prefix)):
            return None
        if target.literal == found[0]:
            return found[0]
        if not (target.prefix.startswith("[", found.end()) and target.shape.endswith("]")):
            return None
        self.note_array(found[0])
        self.index_again(found[0], subscript := target.after(found.end() + 1))
        self._store(found[0], subscript.holders, target.line)
        return found[0]


_KEY = Hazard(Plainness.WORD, "a key that bash expands twice", "write it as in map[$key]=value")
