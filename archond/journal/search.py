"""Finding runs and receipts by part of a name, or by the start of an id.

No index can find part of a name, and reading a million rows would take seconds. But there are few
different names, and each has its rows in order in an index. So a search lists the names that fit,
each with the number of its newest row, and merges their rows from the newest down. It stops at
the first name whose newest row is older than a full page.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import asdict, replace

from archond.journal import listing
from archond.journal.listing import ReceiptCriteria, RunCriteria
from archond.journal.transaction import Transaction
from archond.model.receipt import Receipt
from archond.model.run import Run

_NEWEST_LOOKED_AT = 200
"""A word that fits most names fills its page from these, with no list of names."""
_MOST_WITH_ONE_ID = 1000
_ID = re.compile(r"[0-9a-f]{4}[0-9a-f-]{0,32}")

_Stream = tuple[int | None, Callable[[int], list[int]]]
"""One name's newest number, and what gives its newest numbers that are no lower than one."""


def runs(tx: Transaction, word: str, criteria: RunCriteria, limit: int) -> list[Run]:
    """The newest runs whose workflow or source has this in its name, or whose id starts so."""
    patterns = _patterns(word)

    def numbers(narrowed: RunCriteria, lowest: int = 0, **more: object) -> list[int]:
        narrowed = replace(narrowed, from_seq=max(narrowed.from_seq, lowest))
        return [row[0] for row in tx.rows("runs.page", **narrowed.parameters() | more, limit=limit)]

    def by_name() -> list[int]:
        if criteria.status not in (None, "completed", "failed"):
            return numbers(criteria, 0, **patterns)  # Few runs have such a status.
        end = min(criteria.to_seq, listing.seqs(tx).stop)
        if len(newest := numbers(criteria, end - _NEWEST_LOOKED_AT, **patterns)) == limit:
            return newest
        is_failed = criteria.status == "failed"
        among = patterns | _bounds(criteria) | {"any_status": 1, "failed": None}
        among |= {"any_status": None, "failed": 1} if is_failed else {}
        streams: list[_Stream] = [
            (number, partial(numbers, replace(criteria, **{field: name})))
            for field, query in (("workflow", "search.workflows"), ("source", "search.sources"))
            for name, number in tx.rows(query, **among)
            if getattr(criteria, field) in (None, name)
        ]
        return _merged(streams, limit)

    found = by_name()
    if _ID.fullmatch(prefix := word.lower()):
        rows = tx.rows(
            "search.runs_by_id", **asdict(criteria), prefix=prefix, limit=_MOST_WITH_ONE_ID
        )
        found = _newest([*found, *(number for (number,) in rows)], limit)
    return [run for number in found for run in tx.all(Run, "runs.first_from", seq=number)]


def receipts(tx: Transaction, word: str, criteria: ReceiptCriteria, limit: int) -> list[Receipt]:
    """The same for receipts, which are also found by the id of a request or a run."""

    def numbers(source: str, lowest: int) -> list[int]:
        among = _bounds(criteria) | {"from_seq": max(criteria.from_seq, lowest)}
        return [row[0] for row in tx.rows("receipts.page", source=source, **among, limit=limit)]

    streams: list[_Stream] = [
        (number, partial(numbers, name))
        for name, number in tx.rows(
            "search.sources_of_receipts", **_patterns(word), **_bounds(criteria)
        )
        if criteria.source in (None, name)
    ]
    found = _merged(streams, limit)
    if _ID.fullmatch(prefix := word.lower()):
        found += [
            number
            for number, source in tx.rows(
                "search.receipts_by_id", prefix=prefix, limit=_MOST_WITH_ONE_ID
            )
            if criteria.source in (None, source) and criteria.from_seq <= number < criteria.to_seq
        ]
    return [
        receipt
        for number in _newest(found, limit)
        for receipt in listing.receipts(tx, ReceiptCriteria(None, number, number + 1), 1)
    ]


def _patterns(word: str) -> dict[str, str]:
    """A named trigger's source starts with its host, which is no part of its name."""
    like = "%" + re.sub(r"[!%_]", r"!\g<0>", word) + "%"
    return {"like": like, "like_trigger": f"%/{like}"}


def _bounds(criteria: RunCriteria | ReceiptCriteria) -> dict[str, object]:
    return {"from_seq": criteria.from_seq, "to_seq": criteria.to_seq}


def _merged(streams: Iterable[_Stream], limit: int) -> list[int]:
    found: list[int] = []
    for newest, numbers_from in sorted(streams, key=lambda each: each[0] or 0, reverse=True):
        lowest = found[-1] + 1 if len(found) == limit else 0
        if newest is None or newest < lowest:
            break
        found = _newest([*found, *numbers_from(lowest)], limit)
    return found


def _newest(numbers: list[int], limit: int) -> list[int]:
    return sorted(set(numbers), reverse=True)[:limit]
