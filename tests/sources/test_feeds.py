import pytest

from archond.errors import Invalid
from archond.sources.feed_parser import parse_feed
from archond.sources.feeds import Entry, FeedToParse, read_feed

ATOM = """<?xml version="1.0" encoding="{encoding}"?>
<feed xmlns="http://www.w3.org/2005/Atom"><link rel="next" href="?page=2"/>
<entry><id>tag:1</id><title>Café &amp; $(co)</title><link href="/one"/>
<author><name>Ann</name></author><updated>2027-01-04T10:00:00+01:00</updated>
<summary>Short</summary><content type="html"><![CDATA[<p>On <!ENTITY x "y"></p>]]></content>
<category term="news"/><link rel="enclosure" href="one.mp3"/></entry></feed>"""


def rss(*items, prolog=""):
    entries = "".join(f"<item>{item}</item>" for item in items)
    return f'{prolog}<rss version="2.0"><channel>{entries}</channel></rss>'.encode()


def dated(name, date):
    return f"<guid>{name}</guid><pubDate>{date}</pubDate>"


def ids(body):
    feed = parse_feed(FeedToParse(body))
    return [entry.id for entry in feed.entries]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_an_entry_has_one_shape_in_any_encoding(encoding):
    body = ATOM.format(encoding=encoding).encode(encoding)
    feed = parse_feed(FeedToParse(body, "text/xml", "https://blog.example/feeds/all"))
    assert feed.next_link == "?page=2"
    assert feed.entries == [
        Entry(
            id="tag:1",
            title="Café & $(co)",
            link="https://blog.example/one",
            author="Ann",
            summary="Short",
            content='<p>On <!ENTITY x "y"></p>',
            published=None,
            updated="2027-01-04T09:00:00.000Z",
            tags=["news"],
            enclosure="https://blog.example/feeds/one.mp3",
        )
    ]


def test_dates_give_the_order_and_places_break_ties():
    a, b, c, d = (
        dated(name, f"Mon, 04 Jan 2027 {time}")
        for name, time in zip(
            "abcd", ["11:00 +0300", "09:00 GMT", "09:00 GMT", "05:00 EST"], strict=True
        )
    )
    for items in ((d, c, b, a), (a, b, c, d), (c, d, b, a)):
        assert ids(rss(*items)) == list("dcba")
    numbered = [dated(f"{n}: issue", "2027-01-04") for n in (9, 10, 11)]
    assert ids(rss(*numbered)) == ["11: issue", "10: issue", "9: issue"]


@pytest.mark.parametrize("date", ["yesterday", "Mon, 45 Jan 2027 10:00 GMT"])
def test_an_entry_with_a_bad_date_keeps_its_place_among_the_others(date):
    for bad in range(4):
        items = [dated(f"e{n}", date if n == bad else f"2027-01-0{n + 1}") for n in range(4)]
        assert ids(rss(*items)) == ids(rss(*items[::-1])) == ["e3", "e2", "e1", "e0"]
    assert (ids(rss()), ids(rss(dated("1", date), dated("2", date)))) == ([], ["1", "2"])


def test_a_sloppy_feed_is_read():
    body = rss("<link>https://a.example/?x&y</link>", "<title>R&nbsp;&amp; D</title>", prolog="\n ")
    assert ids(body) == ["https://a.example/?x&y", "R\xa0& D"]


ENTITIES = [
    '<!DOCTYPE rss [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;">]>',
    '<!DOCTYPE rss [<!ENTITY b SYSTEM "no-such-file">]>',
    '<!-- <![CDATA[ <x -->\n<!DOCTYPE rss [\n<!ENTITY b "long">\n]>',
    '& <!DOCTYPE rss [\n<!ENTITY b "long">\n]>',
]


@pytest.mark.parametrize("prolog", ENTITIES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_declared_entities_are_refused(prolog, encoding):
    prolog = f'<?xml version="1.0" encoding="{encoding}"?>\n{prolog}'
    with pytest.raises(Invalid, match="declares entities"):
        ids(rss("<title>&b;</title>", prolog=prolog).decode().encode(encoding))


def test_what_is_no_whole_feed_is_refused(tmp_path):
    (file := tmp_path / "feed.xml").write_bytes(rss("<guid>a</guid>"))
    for body in (b"", b"<html><body>Sign in</body></html>", b"{}", bytes(file)):
        with pytest.raises(Invalid, match="neither RSS nor Atom"):
            ids(body)
    with pytest.raises(Invalid, match="cut short"):
        ids(rss("<guid>a</guid>", "<guid>long</guid>")[:-32])


def test_a_feed_that_hangs_or_breaks_its_parser_is_only_an_error(monkeypatch):
    monkeypatch.setattr("archond.sources.feeds.LEAST_CPU_SECONDS", 0)
    with pytest.raises(Invalid, match="takes more than 1 s"):
        read_feed(FeedToParse(rss(f"<author>{'a' * 250_000}</author>")))
    monkeypatch.undo()
    with pytest.raises(Invalid, match="can't be read: OverflowError"):
        read_feed(FeedToParse(rss("<title>&#99999999999;</title>")))
