"""The GitHub source: selectors and input mappings over Archon's event kinds."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, field
from msgspec.structs import replace

from archond.model.base import Name, Strict
from archond.model.binding import Binding
from archond.model.pointer import check_input_name
from archond.model.signal import Signal, SourceActor
from archond.model.values import as_value
from archond.sources.authenticator import Authenticator
from archond.sources.bodies import read_body
from archond.sources.document import Malformed
from archond.sources.github_events import (
    ACTIONS,
    CHECK_PHASES,
    CHECK_RESULTS,
    FIELDS,
    Kind,
    Unsupported,
    read_event,
)
from archond.sources.interface import Delivery, SourceContext
from archond.sources.matching import Condition, Matcher, check_unique, signal_of
from archond.sources.missed import Missed
from archond.sources.schemes import SCHEMES
from archond.sources.verifier import id_in_headers

_Choices = Annotated[list[str], Meta(min_length=1)]

_PREDICATE_VALUES = {
    "check.result": list(CHECK_RESULTS),
    "check.phase": sorted({*CHECK_PHASES.values(), "unknown"}),
    "check.unit.kind": ["check", "commit_status"],
}
_SUBJECT_KINDS = {"issue.lifecycle": ["issue"], "pr.lifecycle": ["pr"], "check.changed": []}


class _Repository(Strict, frozen=True):
    host: Name
    path: Name


class _Subject(Strict, frozen=True):
    kind: Literal["issue", "pr"]
    number: Annotated[int, Meta(ge=1)]


class _Predicate(Strict, frozen=True):
    subject: Literal[
        "label.name", "pr.base.branch", "check.result", "check.phase", "check.unit.kind"
    ] = field(name="field")
    equals: str | None = None
    among: _Choices | None = field(name="in", default=None)

    def __post_init__(self) -> None:
        if (self.equals is None) == (self.among is None):
            raise ValueError("a predicate takes either `equals` or `in`")
        if self.subject in _PREDICATE_VALUES:
            _check_among(self.wanted, _PREDICATE_VALUES[self.subject], f"value of {self.subject}")

    @property
    def wanted(self) -> list[str]:
        return self.among or [self.equals or ""]


class _Selector(Strict, frozen=True):
    kind: Kind
    actions: _Choices
    repository: _Repository | None = None
    subject: _Subject | None = None
    predicates: list[_Predicate] = []

    def __post_init__(self) -> None:
        _check_among(self.actions, ACTIONS[self.kind], f"action of {self.kind}")
        self.check_fields([predicate.subject for predicate in self.predicates])
        subjects = _SUBJECT_KINDS.get(self.kind, ["issue", "pr"])
        if self.subject and self.subject.kind not in subjects:
            raise ValueError(f"{self.kind} has no subject of the kind {self.subject.kind!r}")

    def check_fields(self, names: list[str]) -> None:
        _check_among(names, list(FIELDS[self.kind]), f"field of {self.kind}")

    def conditions(self) -> list[Condition]:
        conditions = [Condition("event.kind", [self.kind]), Condition("event.action", self.actions)]
        if self.repository:
            conditions.append(Condition("repository.host", [self.repository.host], any_case=True))
            conditions.append(Condition("repository.path", [self.repository.path], any_case=True))
        if self.subject:
            conditions.append(Condition("subject.kind", [self.subject.kind]))
            conditions.append(Condition("subject.number", [str(self.subject.number)]))
        return conditions + [Condition(each.subject, each.wanted) for each in self.predicates]


class _FromField(Strict, frozen=True, tag_field="source", tag="field"):
    field: str


class _Literal(Strict, frozen=True, tag_field="source", tag="literal"):
    value: Raw


class _Binding(Binding, frozen=True, kw_only=True):
    selector: _Selector
    input_mapping: dict[str, _FromField | _Literal]

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.input_mapping:
            check_input_name("inputMapping", name)
        self.selector.check_fields(list(self._mapped_fields().values()))

    def matcher(self) -> Matcher:
        """A literal is the operator's own value, so it joins the inputs of the launch."""
        mapping = self.input_mapping.items()
        literals = {name: each.value for name, each in mapping if isinstance(each, _Literal)}
        launch = replace(self.launch, inputs=self.launch.inputs | literals)
        binding = replace(self.plain(), launch=launch)
        return Matcher(binding, self.selector.conditions(), self._mapped_fields())

    def _mapped_fields(self) -> dict[str, str]:
        mapping = self.input_mapping.items()
        return {name: each.field for name, each in mapping if isinstance(each, _FromField)}


class _Settings(Strict, frozen=True):
    version: Literal[1]
    host: Literal["github.com"]
    webhook_secret_env: str
    bindings: list[_Binding]
    missed: Missed | None = None

    def __post_init__(self) -> None:
        check_unique(self.bindings)


class GitHub:
    def __init__(self, context: SourceContext) -> None:
        settings = context.settings(_Settings)
        self._source = context.source_id
        self._authenticator = Authenticator(
            SCHEMES["github"], lambda: context.secrets(settings.webhook_secret_env)
        )
        self._authenticator.check()
        self._matchers = [binding.matcher() for binding in settings.bindings]
        self.missed = settings.missed

    def receive(self, delivery: Delivery) -> Signal:
        self._authenticator.authenticate(delivery)
        return self.read_unsigned(delivery)

    def read_unsigned(self, delivery: Delivery) -> Signal:
        sent_id = id_in_headers(SCHEMES["github"], delivery.headers)
        identity = self._source, sent_id, delivery.digest()
        document = read_body(delivery.headers, delivery.body)
        try:
            event = read_event(delivery.headers.get("x-github-event", ""), document)
        except Malformed as error:
            return Signal(*identity, "malformed", str(error))
        except Unsupported as error:
            return Signal(*identity, "unsupported", str(error))

        def lookup(name: str) -> Raw | None:
            value = event.fields.get(name)
            return None if value is None else document.exact(as_value(value))

        results = [matcher.match(lookup) for matcher in self._matchers]
        actor = SourceActor(self._source, event.sender_id) if event.sender_id else None
        return signal_of(*identity, results, event.occurred_at, actor)


create_source = GitHub


def _check_among(given: list[str], known: list[str], what: str) -> None:
    for word in given:
        if word not in known:
            raise ValueError(f"{word!r} is no {what}: choose from {', '.join(known)}")
