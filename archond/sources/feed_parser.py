"""The process that reads one feed. `feeds.py` starts it, and shows its last line if it fails."""

import calendar
import re
import signal
import sys
from contextlib import suppress
from io import BytesIO
from itertools import accumulate
from typing import Any
from urllib.parse import urljoin
from xml.parsers import expat

import feedparser
import msgspec
from feedparser.encodings import convert_to_utf8

from archond import clock
from archond.clock import Timestamp
from archond.errors import Invalid
from archond.sources.feeds import Entry, Feed, FeedToParse

_NUMBERED = re.compile(r"([0-9]{1,18})(:|$)")
_ROOT_END = re.compile(rb"</(\w+:)?(rss|feed|RDF)\s*>")


def main() -> None:
    request, seconds = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=tuple[FeedToParse, int])
    signal.setitimer(signal.ITIMER_PROF, seconds)  # Its signal ends this process.
    try:
        sys.stdout.buffer.write(msgspec.msgpack.encode(parse_feed(request)))
    except Invalid as error:
        sys.exit(str(error))


def parse_feed(request: FeedToParse) -> Feed:
    parsed = _parse(request.body, request.content_type)
    entries = [_entry(each, request.base) for each in parsed.entries]
    links = parsed.feed.get("links", [])
    next_link = next((each.get("href") for each in links if each.get("rel") == "next"), None)
    return Feed(_newest_first(entries), next_link)


def _newest_first(entries: list[Entry]) -> list[Entry]:
    """One with no date that can be read counts as of the same second as the one above it.

    Those of one second go by their numbers, which Gitea gives them, or else by their places.
    """
    first = next((each.date for each in entries if each.date), "")
    dates = list(accumulate(entries, lambda above, each: each.date or above, initial=first))[1:]
    numbers = [int(found[1]) for each in entries if (found := _NUMBERED.match(each.id))]
    if len(numbers) != len(entries) or not first:
        rises = bool(dates) and dates[0] < dates[-1]
        numbers = [place if rises else -place for place in range(len(entries))]
    places = sorted(range(len(entries)), key=lambda at: (dates[at], numbers[at]), reverse=True)
    return [entries[at] for at in places]


def _parse(body: bytes, content_type: str) -> Any:
    # With no charset in the header, the feed's own declaration counts.
    headers = {"content-type": content_type} if "charset" in content_type.lower() else {}
    xml = convert_to_utf8(headers, body, {})
    _refuse_entities(xml)
    # feedparser would take bytes for a file's name. HTML is data here, so it is left alone.
    parsed = feedparser.parse(BytesIO(xml), sanitize_html=False, resolve_relative_uris=False)
    if not parsed.get("version"):
        raise Invalid("it is neither RSS nor Atom", hint="give the feed's own address")
    if parsed.bozo and not _ROOT_END.search(xml):
        raise Invalid("it is cut short")
    return parsed


def _refuse_entities(xml: bytes) -> None:
    def refuse(*_: object) -> None:
        raise Invalid("it declares entities, which could grow without limit or name files")

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = refuse
    try:
        parser.Parse(xml, True)
    except expat.ExpatError:
        # Many feeds are sloppy, and feedparser then goes by patterns, which see more than XML does.
        if b"<!ENTITY" in xml:
            refuse()


def _entry(parsed: Any, base: str) -> Entry:
    # As a plain dict, it no longer gives one key's value for another that is missing.
    entry = dict(parsed)
    enclosures = [each.get("href", "") for each in parsed.get("enclosures", [])]
    link, enclosure = entry.get("link", ""), next(iter(enclosures), "")
    return Entry(
        id=entry.get("id") or link or enclosure or entry.get("title") or entry.get("summary", ""),
        title=entry.get("title", ""),
        link=_absolute(base, link),
        author=entry.get("author", ""),
        summary=entry.get("summary", ""),
        content="".join(each.value for each in entry.get("content", [])),
        published=_stamp(entry.get("published_parsed")),
        updated=_stamp(entry.get("updated_parsed")),
        tags=[each.term for each in entry.get("tags", []) if each.term],
        enclosure=_absolute(base, enclosure),
    )


def _absolute(base: str, link: str) -> str:
    with suppress(ValueError):
        return link and urljoin(base, link)
    return link


def _stamp(moment: tuple[int, ...] | None) -> Timestamp | None:
    with suppress(ValueError, OverflowError):
        return clock.stamp(calendar.timegm(moment)) if moment else None
    return None


if __name__ == "__main__":
    main()
