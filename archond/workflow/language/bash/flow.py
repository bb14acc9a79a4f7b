"""Where text can go in a script, as a graph, and the places that it reaches there."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator

from archond.workflow.language.bash.places import EVERY_VALUE, Demand, Hazard, Plainness

Holder = Hashable
"""Whatever can hold text: a variable, a parameter, a pipe, a file, or the result of an expansion.

One that needs no name is an `object()`, and the others are tuples that start with their kind.
"""

ALL_VARIABLES: Holder = ("all variables",)
DESCRIPTORS: Holder = ("descriptors",)
"""All that are numbered above 2, as one."""


def variable(name: str) -> Holder:
    return "variable", name


def naming(name: str) -> Holder:
    """The script's own text, where it names a variable. Arithmetic would go on to evaluate that."""
    return "naming", name


def expanding(name: str) -> Holder:
    """The same, with a `$` or a subscript. Any second evaluation of it reaches the variable."""
    return "expanding", name


def decoded() -> Holder:
    """What a decoder prints. However plain its input is, this can be anything."""
    return "decoded", object()


def slug() -> Holder:
    """What is left of a text when only letters, digits and `_.-` are."""
    return "slug", object()


def as_option() -> Holder:
    """An argument that shows in a program's output only if it is taken for an option."""
    return "as option", object()


class Flow:
    def __init__(self) -> None:
        self._sources: defaultdict[Holder, list[Holder]] = defaultdict(list)
        self._targets: defaultdict[Holder, list[Holder]] = defaultdict(list)
        self._places: list[tuple[Holder, int, Hazard]] = []

    def carry(self, sources: Iterable[Holder], target: Holder) -> None:
        for source in sources:
            self._sources[target].append(source)
            self._targets[source].append(target)

    def joined(self, sources: Iterable[Holder]) -> Holder:
        return self.through(sources, object())

    def through(self, sources: Iterable[Holder], target: Holder) -> Holder:
        self.carry(sources, target)
        return target

    def require(self, holders: Iterable[Holder], line: int, place: Hazard) -> None:
        self._places += ((holder, line, place) for holder in holders)

    def is_carried(self, holder: Holder) -> bool:
        return holder in self._targets

    def reached_from(self, source: Holder) -> set[Holder]:
        reached, pending = {source}, [source]
        while pending:
            found = set(self._targets.get(pending.pop(), ())) - reached
            reached |= found
            pending += found
        return reached

    def demands(self) -> Iterator[Demand]:
        """For each variable, one place of each plainness that it reaches.

        This searches backwards from all places at once, and comes to a holder once for each
        plainness. So its work is linear, however many values and places there are.
        """
        self.carry([variable(EVERY_VALUE)], ALL_VARIABLES)
        pending, seen = deque(self._places), set()
        while pending:
            holder, line, place = pending.popleft()
            if (holder, place.plainness) in seen:
                continue
            seen.add((holder, place.plainness))
            match holder:
                case ("variable", str(name)):
                    yield Demand(name, line, place)
                case ("naming", str(name)) if place.plainness is Plainness.NUMBER:
                    pending.append((variable(name), line, place))
                case ("expanding", str(name)) if place.plainness not in _READ_ONCE:
                    stricter = Hazard(Plainness.NUMBER, place.what, place.fix)
                    pending.append((variable(name), line, stricter))
                case ("decoded", _):
                    place = Hazard(Plainness.NOTHING, f"{place.what}, once decoded", place.fix)
                case ("slug", _) if place.plainness in _ANY_SLUG:
                    continue
                case ("slug", _) if place.plainness in _SLUG_FIXES:
                    fix = _SLUG_FIXES[place.plainness]
                    place = Hazard(Plainness.LETTER_FIRST, place.what, fix)
                case ("as option", _):
                    fix = "write out how it starts"
                    place = Hazard(Plainness.OPERAND, "the options of a program", fix)
            pending += ((source, line, place) for source in self._sources.get(holder, ()))


_READ_ONCE = (Plainness.QUOTABLE, Plainness.LETTER_FIRST, Plainness.OPERAND)
_ANY_SLUG = (Plainness.END_OF_WORD, Plainness.PHRASE, Plainness.WORDS, Plainness.QUOTABLE)
_SLUG_FIXES = {
    Plainness.NAME: "choose the command with `case`",
    Plainness.WORD: 'write other text before the slug, as in "pr-$slug"',
    Plainness.OPERAND: "put -- before the slug",
}
"""Where a slug must not start with a dash or a dot."""
