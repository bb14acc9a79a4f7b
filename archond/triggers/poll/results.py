"""Reading a poll's result into signals."""

import hashlib
from typing import TypeGuard

from msgspec.structs import replace

from archond.errors import Invalid
from archond.model.base import Record
from archond.model.binding import Binding
from archond.model.signal import Match, Miss, Signal
from archond.model.values import as_text, as_value, digest
from archond.sources.document import Document, Inexact, Malformed, decode_text
from archond.sources.matching import Condition, Matcher, signal_of
from archond.sources.verifier import delivery_id
from archond.triggers.poll.settings import PollSettings

MAX_RESULT_BYTES = 4 * 2**20
MAX_ITEMS = 10_000


class Look(Record, frozen=True):
    seen: str
    """A digest of what was compared, to give to the next look."""
    signals: list[Signal] = []
    passed_over: list[Miss] = []
    """Items that `match` left out. They get no receipt, so each still fires once it matches."""
    problem: str | None = None
    """Why an item was unusable. The other items are still good."""


class ResultReader:
    def __init__(self, source: str, trigger: PollSettings, binding: Binding) -> None:
        conditions = [Condition(subject, wanted) for subject, wanted in trigger.wanted().items()]
        self._source = source
        self._trigger = trigger
        self._matcher = Matcher(binding, conditions, trigger.inputs)

    def read(self, result: bytes, *, baseline: bool) -> Look:
        """All that a result asks for, old or new. Raises Invalid if it is garbage."""
        try:
            document = self._document(result)
            if self._trigger.items is not None:
                return self._read_items(document, self._trigger.items, baseline)
            compared = self._id_of(document).encode() if self._trigger.id_pointers else result
        except Malformed as error:
            hint = 'fix the command or URL, or set format = "text"'
            raise Invalid(f"The result is not JSON: {error}", hint=hint) from error
        except Inexact as error:
            raise Invalid(f"The result's id {error}") from error
        content, matched = hashlib.sha256(compared).hexdigest(), self._matcher.match(document.get)
        # A result may come to pass its rules under the same id, as a build does when it ends.
        seen = f"{content}:unmatched" if _fails_rules(matched) else content
        return Look(seen, [self._signal(None, content, matched, baseline)])

    def _document(self, result: bytes) -> Document:
        if not self._trigger.reads_result:
            return Document(b"null")
        if self._trigger.format == "text":
            return Document.of(decode_text(result).rstrip("\r\n"))
        document = Document(result)
        document.check()
        return document

    def _read_items(self, document: Document, pointer: str, baseline: bool) -> Look:
        items = document.items(pointer)
        if items is None:
            raise Invalid(f"The result has no array at {pointer!r}", hint="check `items`")
        if len(items) > MAX_ITEMS:
            raise Invalid(f"The result has more than {MAX_ITEMS} items", hint="ask for fewer")
        signals: dict[str, Signal] = {}
        passed_over, problem = [], None
        for index, item in enumerate(items):
            try:
                item_id = self._id_of(item)
            except Inexact as error:
                problem = problem or f"The id of item {index} {error}"
                continue
            result = self._matcher.match(item.get)
            if _fails_rules(result):
                passed_over.append(result)
            elif item_id not in signals:
                # Only the id is digested: an item whose other fields change is no new item.
                signal = self._signal(delivery_id(item_id), digest(item_id), result, baseline)
                signals[item_id] = replace(signal, item=signal.delivery_id)
        return Look(digest(list(signals)), list(signals.values()), passed_over, problem)

    def _id_of(self, item: Document) -> str:
        parts = []
        for pointer in self._trigger.id_pointers:
            part = item.get(pointer)
            if part is None or part in (as_value(None), as_value("")):
                raise Inexact(f"is missing: nothing is at {pointer!r}")
            parts.append(part)
        return as_text(parts[0] if len(parts) == 1 else as_value(parts))

    def _signal(self, key: str | None, seen: str, result: Match | Miss, baseline: bool) -> Signal:
        if baseline:
            return Signal(self._source, key, seen, "unmatched", "baseline")
        return signal_of(self._source, key, seen, [result])


def _fails_rules(result: Match | Miss) -> TypeGuard[Miss]:
    return isinstance(result, Miss) and result.status == "unmatched"
