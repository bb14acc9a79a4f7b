"""Finding runs and receipts by part of a name, or by the start of an id.

No index can find part of a name, and reading a million rows would take seconds. But there are few
different names, and each has its rows in order in an index. So a search finds the names that fit,
and merges the newest rows of each. If many names fit, it first tries the newest rows of all, which
then usually fill its page.

Listing a thousand names takes as long as the rest of a page, and a table of them would cost each
run a statement. So each connection remembers them, and reads only the rows that have come since.
A name that has gone is harmless: it has no rows.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial
from weakref import WeakKeyDictionary

from msgspec.structs import asdict, replace

from archond.journal import listing
from archond.journal.database import Database
from archond.journal.listing import Numbered, ReceiptCriteria, RunCriteria
from archond.journal.transaction import Transaction
from archond.model.receipt import Receipt
from archond.model.run import Run
from archond.model.signal import trigger_of

MANY_NAMES = 16
_NEWEST_LOOKED_AT = 2000
_MOST_CAUGHT_UP = 500
_MOST_WITH_ONE_ID = 1000
_ID = re.compile(r"[0-9a-f]{4}[0-9a-f-]{0,32}")

_NumbersFrom = Callable[[int], list[int]]
"""Gives one name's newest numbers that are no lower than this one."""


class _Names:
    """Those of one table, each with its text as searches compare it."""

    def __init__(self, table: Numbered) -> None:
        self.workflows: dict[str, str] = {}
        self.sources: dict[str, str] = {}
        self._table = table
        self._newest: tuple[int, str] | None = None

    def bring_up_to_date(self, tx: Transaction) -> None:
        """If the newest row that it knew has gone, its number may have been given out again."""
        rows_from = "search.runs_from" if self._table == "runs" else "search.receipts_from"
        known = self._newest
        rows = tx.rows(rows_from, seq=known[0], limit=_MOST_CAUGHT_UP) if known else []
        if not (0 < len(rows) < _MOST_CAUGHT_UP and tuple(rows[0][:2]) == known):
            self._list_all(tx)
            rows = tx.rows(rows_from, seq=listing.seqs(tx, self._table).stop - 1, limit=1)
        self._add((row[2] for row in rows), (row[3] for row in rows))
        self._newest = tuple(rows[-1][:2]) if rows else None

    def _list_all(self, tx: Transaction) -> None:
        self.workflows, self.sources = {}, {}
        is_of_runs = self._table == "runs"
        workflows = tx.rows("search.workflows") if is_of_runs else []
        sources = tx.rows("search.sources" if is_of_runs else "search.sources_of_receipts")
        self._add((name for (name,) in workflows), (name for (name,) in sources))

    def _add(self, workflows: Iterable[str | None], sources: Iterable[str | None]) -> None:
        self.workflows |= {name: name.casefold() for name in workflows if name}
        self.sources |= {name: _own_name(name).casefold() for name in sources if name}


_remembered: WeakKeyDictionary[Database, dict[Numbered, _Names]] = WeakKeyDictionary()


def _fitting(tx: Transaction, table: Numbered, word: str) -> tuple[list[str], set[str]]:
    """Workflows and sources. A trigger's new name comes to old rows, so that is looked up too."""
    names = _remembered.setdefault(tx.database, {}).setdefault(table, _Names(table))
    names.bring_up_to_date(tx)
    wanted = word.casefold()
    return (
        [name for name, text in names.workflows.items() if wanted in text],
        {name for name, text in names.sources.items() if wanted in text}
        | {name for (name,) in tx.rows("search.triggers", **_patterns(word))},
    )


def runs(tx: Transaction, word: str, criteria: RunCriteria, limit: int) -> list[Run]:
    """The newest runs whose workflow or source has this in its name, or whose id starts so."""

    def numbers(narrowed: RunCriteria, lowest: int, **more: object) -> list[int]:
        narrowed = replace(narrowed, from_seq=max(narrowed.from_seq, lowest))
        return [row[0] for row in tx.rows("runs.page", **narrowed.parameters() | more, limit=limit)]

    workflows, sources = _fitting(tx, "runs", word)
    narrowed = [
        *(
            replace(criteria, workflow=each)
            for each in workflows
            if criteria.workflow in (None, each)
        ),
        *(replace(criteria, source=each) for each in sources if criteria.source in (None, each)),
    ]
    found: list[int] = []
    is_whole = False
    if len(narrowed) > MANY_NAMES and word.isascii():  # SQLite knows the case of no other letter.
        is_rare = criteria.status not in (None, "completed")
        lowest = 0 if is_rare else _lowest_looked_at(tx, "runs", criteria)
        found = numbers(criteria, lowest, **_patterns(word))
        is_whole = len(found) == limit or lowest <= criteria.from_seq
    if not is_whole:
        found = _merged([partial(numbers, each) for each in narrowed], found, limit)
    if _ID.fullmatch(prefix := word.lower()):
        rows = tx.rows(
            "search.runs_by_id", **asdict(criteria), prefix=prefix, limit=_MOST_WITH_ONE_ID
        )
        found = _newest([*found, *(number for (number,) in rows)], limit)
    return [run for number in found for run in tx.all(Run, "runs.first_from", seq=number)]


def receipts(tx: Transaction, word: str, criteria: ReceiptCriteria, limit: int) -> list[Receipt]:
    """The same for receipts, which are also found by the id of a request or a run."""

    def numbers(source: str, lowest: int) -> list[int]:
        among = {"from_seq": max(criteria.from_seq, lowest), "to_seq": criteria.to_seq}
        return [row[0] for row in tx.rows("receipts.page", source=source, **among, limit=limit)]

    sources = [
        each for each in _fitting(tx, "receipts", word)[1] if criteria.source in (None, each)
    ]
    found: list[int] = []
    if len(sources) > MANY_NAMES and word.isascii():
        among = {"from_seq": _lowest_looked_at(tx, "receipts", criteria), "to_seq": criteria.to_seq}
        rows = tx.rows("search.receipts_like", **_patterns(word), **among, limit=limit)
        found = [number for (number,) in rows]
    if len(found) < limit:
        found = _merged([partial(numbers, each) for each in sources], found, limit)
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


def _own_name(source: str) -> str:
    """A named trigger's source starts with its host, which is no part of its name."""
    return named[1] if (named := trigger_of(source)) else source


def _patterns(word: str) -> dict[str, str]:
    like = "%" + re.sub(r"[!%_]", r"!\g<0>", word.lower()) + "%"
    return {"like": like, "like_trigger": f"%/{like}"}


def _lowest_looked_at(
    tx: Transaction, table: Numbered, criteria: RunCriteria | ReceiptCriteria
) -> int:
    end = min(criteria.to_seq, listing.seqs(tx, table).stop)
    return max(criteria.from_seq, end - _NEWEST_LOOKED_AT)


def _merged(names: Iterable[_NumbersFrom], found: list[int], limit: int) -> list[int]:
    """Once the page is full, each further name is asked only for what is newer than its end."""
    for numbers_from in names:
        found = _newest([*found, *numbers_from(found[-1] + 1 if len(found) == limit else 0)], limit)
    return found


def _newest(numbers: list[int], limit: int) -> list[int]:
    return sorted(set(numbers), reverse=True)[:limit]
