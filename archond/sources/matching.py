"""Putting one event to one binding: its rules first, and then its inputs."""

from collections.abc import Callable, Collection, Iterable

from msgspec import Raw

from archond.clock import Timestamp
from archond.model.base import Record
from archond.model.binding import Binding
from archond.model.signal import Match, Miss, Rule, Signal, SourceActor
from archond.model.values import Inputs, as_text, beginning, digest
from archond.sources.document import Inexact

MAX_SEEN_LENGTH = 200
"""A receipt keeps what its rules saw, and must not become a copy of the body."""
_LONGEST_COMPARED_BYTES = 2**20
"""Nobody writes so long a value in a rule, and making text of one takes several times its size."""

Lookup = Callable[[str], Raw | None]


class Condition(Record, frozen=True):
    """Values are compared as the text that a step would see, so 7 equals "7"."""

    subject: str
    wanted: list[str]
    any_case: bool = False

    def check(self, lookup: Lookup) -> Rule:
        try:
            value = lookup(self.subject)
        except Inexact as problem:
            return Rule(self.subject, self.wanted, f"a value that {problem}", False)
        if value is None:
            return Rule(self.subject, self.wanted, None, False)
        if len(value) > _LONGEST_COMPARED_BYTES:
            return Rule(self.subject, self.wanted, beginning(value, MAX_SEEN_LENGTH), False)
        seen = as_text(value)
        passed = seen in self.wanted or (
            self.any_case and any(seen.lower() == wanted.lower() for wanted in self.wanted)
        )
        shown = seen if len(seen) <= MAX_SEEN_LENGTH else f"{seen[:MAX_SEEN_LENGTH]}…"
        return Rule(self.subject, self.wanted, shown, passed)


class Matcher:
    """All that is known of a binding before any event comes."""

    def __init__(
        self,
        binding: Binding,
        conditions: list[Condition],
        mapping: dict[str, str],
        optional: Collection[str] = (),
    ) -> None:
        self.binding = binding
        self.revision = digest([binding, conditions, mapping, *optional])
        self._conditions = conditions
        self._mapping = mapping
        self._optional = optional

    def match(self, lookup: Lookup) -> Match | Miss:
        rules = [condition.check(lookup) for condition in self._conditions]
        binding_id, host = self.binding.binding_id, self.binding.host_id
        if not all(rule.passed for rule in rules):
            reason = "selector_did_not_match"
            return Miss(binding_id, self.revision, host, "unmatched", reason, rules)
        try:
            return Match(self.binding, self.revision, self._inputs(lookup), rules)
        except Inexact as problem:
            return Miss(binding_id, self.revision, host, "rejected", str(problem), rules)

    def _inputs(self, lookup: Lookup) -> Inputs:
        inputs = {}
        for name, reference in self._mapping.items():
            try:
                if (value := lookup(reference)) is None:
                    if name in self._optional:
                        continue
                    raise Inexact("is missing from the event")
            except Inexact as problem:
                raise Inexact(f"The input {name!r} maps {reference!r}, which {problem}") from None
            inputs[name] = value
        return inputs


def signal_of(
    source: str,
    delivery_id: str | None,
    content_digest: str,
    results: Iterable[Match | Miss],
    occurred_at: Timestamp | None = None,
    actor: SourceActor | None = None,
) -> Signal:
    matches: list[Match] = []
    misses: list[Miss] = []
    for result in results:
        if isinstance(result, Match):
            matches.append(result)
        else:
            misses.append(result)
    return Signal(
        source,
        delivery_id,
        content_digest,
        "matched" if matches else "unmatched",
        matches=matches,
        misses=misses,
        occurred_at=occurred_at,
        actor=actor,
    )


def check_unique(bindings: Iterable[Binding]) -> None:
    seen = set()
    for binding in bindings:
        if binding.binding_id in seen:
            raise ValueError(f"the bindingId {binding.binding_id!r} is used twice")
        seen.add(binding.binding_id)
