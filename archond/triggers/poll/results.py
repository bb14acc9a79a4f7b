"""Reading a poll's result into signals."""

import hashlib
from contextlib import suppress
from typing import TypeGuard

import msgspec
from msgspec.structs import replace

from archond.clock import Timestamp
from archond.errors import Invalid
from archond.model.base import Record
from archond.model.binding import Binding
from archond.model.signal import Match, Miss, Signal
from archond.model.values import as_text, as_value, digest
from archond.sources.document import Document, Inexact, Malformed, decode_text
from archond.sources.feeds import FeedToParse, read_feed
from archond.sources.matching import Condition, Matcher, signal_of
from archond.sources.verifier import delivery_id
from archond.triggers.poll.next_page import NextPage, linked_in, named_by, sign_of_more
from archond.triggers.poll.settings import PollSettings
from archond.triggers.poll.times import times_in

MAX_ITEMS = 10_000

_PLAIN = msgspec.json.Decoder()


class Result(Record, frozen=True):
    """A command's output, or a server's page."""

    body: bytes
    content_type: str = ""
    base: str = ""
    """Its address, without the parts that hold tokens."""
    next_link: str | None = None
    total: str = ""
    """How many items all pages have, if a header says so."""
    conditions: dict[str, str] = {}
    """The headers that ask whether it has changed since."""

    @property
    def digest(self) -> str:
        return f"{hashlib.sha256(self.body).hexdigest()} {self.next_link} {self.total}"


class Item(Record, frozen=True):
    id: str
    signal: Signal | None
    passed_over: Miss | None = None
    """If `match` left it out. It then gets no receipt, so that it still fires once it matches."""
    times: dict[str, float] = {}

    @property
    def delivery_id(self) -> str:
        return delivery_id(self.id) or self.id

    @property
    def fingerprint(self) -> str:
        return digest(self.id)[:16]


class ItemPage(Record, frozen=True):
    items: list[Item]
    problem: str | None
    """What was wrong with an item. The other items are still good."""
    next: NextPage | None = None
    sign_of_more: str | None = None
    """On a first page with no way to a next: the place that shows that there is one."""
    span: tuple[Timestamp, Timestamp] | None = None
    """The earliest and the latest date of a feed's entries."""


class ResultReader:
    """Gives all that a result asks for, old or new. Raises Invalid if it is garbage."""

    def __init__(self, source: str, trigger: PollSettings, binding: Binding) -> None:
        conditions = [Condition(subject, wanted) for subject, wanted in trigger.wanted().items()]
        self._source = source
        self._trigger = trigger
        self._matcher = Matcher(binding, conditions, trigger.mapping)

    def read_whole(self, result: Result) -> tuple[str, Signal]:
        """A digest of what is compared, and the signal for when that has changed."""
        document, compared = self._document(result.body), result.body
        try:
            compared = self._id_of(document).encode() if self._trigger.id_pointers else compared
        except Inexact as error:
            raise Invalid(f"The result's id {error}") from error
        content, matched = hashlib.sha256(compared).hexdigest(), self._matcher.match(document.get)
        # A result may come to pass its rules under the same id, as a build does when it ends.
        seen = f"{content}:unmatched" if _fails_rules(matched) else content
        return seen, signal_of(self._source, None, content, [matched])

    def read_items(self, result: Result) -> ItemPage:
        if self._trigger.format == "feed":
            return self._entries(result)
        document, pointer = self._document(result.body), self._trigger.items or ""
        if (elements := document.items(pointer)) is None:
            raise Invalid(f"The result has no array at {pointer!r}", hint="check `items`")
        page = self._page_of(elements)
        if not (self._trigger.url and self._trigger.next):
            return page
        around = _plain(document) if pointer else None
        if next_page := self._next_page(result, document, around):
            return replace(page, next=next_page)
        if self._trigger.next is not True:
            return page
        return replace(page, sign_of_more=sign_of_more(around, len(elements), result.total))

    def _entries(self, result: Result) -> ItemPage:
        feed = read_feed(FeedToParse(result.body, result.content_type, result.base))
        page = self._page_of([Document.of(entry) for entry in feed.entries])
        link = self._trigger.next and (feed.next_link or result.next_link)
        dates = [each.date for each in feed.entries if each.date]
        span = (min(dates), max(dates)) if dates else None
        return replace(page, next=NextPage(link) if link else None, span=span)

    def _page_of(self, documents: list[Document]) -> ItemPage:
        if len(documents) > MAX_ITEMS:
            raise Invalid(f"The result has more than {MAX_ITEMS} items", hint="ask for fewer")
        items: dict[str, Item] = {}
        problem = None
        for index, document in enumerate(documents):
            try:
                item = self._item(document)
            except Inexact as error:
                problem = problem or f"The id of item {index} {error}"
                continue
            if self._trigger.url and self._trigger.guesses_order:
                item = replace(item, times=times_in(_plain(document)))
            if item.id not in items or not items[item.id].signal:
                items[item.id] = item
        return ItemPage(list(items.values()), problem)

    def _next_page(self, result: Result, document: Document, around: object) -> NextPage | None:
        if isinstance(at := self._trigger.next, str):
            try:
                return named_by(self._trigger, msgspec.json.decode(document.get(at) or b"null"))
            except (msgspec.ValidationError, Inexact) as error:
                raise Invalid(f"What is at {at!r} can't be read", hint="check `next`") from error
        if self._trigger.next_parameter:
            return NextPage()
        return NextPage(result.next_link) if result.next_link else linked_in(around)

    def _document(self, body: bytes) -> Document:
        if not self._trigger.reads_result:
            return Document(b"null")
        if self._trigger.format == "text":
            return Document.of(decode_text(body).rstrip("\r\n"))
        document = Document(body)
        try:
            document.check()
        except Malformed as error:
            hint = 'fix the command or URL, or set format = "text" or "feed"'
            raise Invalid(f"The result is not JSON: {error}", hint=hint) from error
        return document

    def _item(self, document: Document) -> Item:
        item_id, result = self._id_of(document), self._matcher.match(document.get)
        if _fails_rules(result):
            return Item(item_id, None, result)
        # Only the id is digested: an item whose other fields change is no new item.
        signal = signal_of(self._source, delivery_id(item_id), digest(item_id), [result])
        return Item(item_id, replace(signal, item=signal.delivery_id))

    def _id_of(self, item: Document) -> str:
        parts = []
        for pointer in self._trigger.id_pointers:
            part = item.get(pointer)
            if part is None or part in (as_value(None), as_value("")):
                raise Inexact(f"is missing: nothing is at {pointer!r}")
            parts.append(part)
        return as_text(parts[0] if len(parts) == 1 else as_value(parts))


def as_baseline(signal: Signal) -> Signal:
    """The same, to be recorded without starting anything."""
    return replace(signal, outcome="unmatched", reason="baseline", matches=[], misses=[])


def _fails_rules(result: Match | Miss) -> TypeGuard[Miss]:
    return isinstance(result, Miss) and result.status == "unmatched"


def _plain(document: Document) -> object:
    """Only for clues, so one with a number that is out of range may as well give none."""
    with suppress(Malformed):
        return document.decode(_PLAIN)
    return None
