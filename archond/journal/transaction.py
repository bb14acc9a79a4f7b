"""Named SQL in, structs out.

`"runs.by_id"` is the query under `-- name: by_id` in `queries/runs.sql`. A line that ends in
`-- optional` is left out when its parameter is None. Structs, lists and dicts are stored as JSON.
`-- usually none` and `-- usually one` spare a server's round trip (see `postgres_batches.py`).
A run comes with its paths as they are today (see `paths.py`).
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Generic, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Struct

from archond import clock
from archond.errors import Invalid
from archond.journal import paths
from archond.journal.database import Database, Rows
from archond.model.changes import Change
from archond.model.run import Run

T = TypeVar("T")
S = TypeVar("S", bound=Struct)

_SCALARS = {str, int, float, bytes, NoneType}
_OPTIONAL = re.compile(r"^.*:(\w+).* -- optional\n", re.MULTILINE)


class Transaction:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.now = clock.now()
        self.changes: list[Change] = []

    def announce(self, change: Change) -> None:
        """Tell whoever cares, if and when this transaction commits."""
        self.changes.append(change)

    def run(self, query: str, /, **parameters: object) -> None:
        """It may travel with the next statement, which then raises its error."""
        self.database.send(_sql_for(query, parameters), parameters)

    def changed(self, query: str, /, **parameters: object) -> int:
        """Run it, and give the number of rows changed."""
        return self._execute(query, parameters).rowcount

    def rows(self, query: str, /, **parameters: object) -> Sequence[Any]:
        return self._execute(query, parameters).fetchall()

    def value(self, query: str, /, **parameters: object) -> Any:
        """The first column of the first row, or None without a row."""
        rows = self._execute(query, parameters).fetchall()
        return rows[0][0] if rows else None

    def all(self, kind: type[S], query: str, /, **parameters: object) -> list[S]:
        """Rows as structs. Columns that are no field of `kind` are ignored."""
        cursor = self._execute(query, parameters)
        if not (rows := cursor.fetchall()):
            return []
        if (read := _readers.get((kind, query))) is None:
            read = _readers[kind, query] = _reader(kind, [c[0] for c in cursor.description])
        found = [read(row) for row in rows]
        if kind is Run:
            found = [paths.of_run(run, self.database.home) for run in found]
        return found

    def one(self, kind: type[S], query: str, /, **parameters: object) -> S | None:
        found = self.all(kind, query, **parameters)
        return found[0] if found else None

    def by_prefix(self, kind: type[S], query: str, prefix: str) -> S | None:
        """The one row whose id starts so."""
        near: list[Any] = self.all(kind, query, prefix=prefix.lower()) if prefix else []
        found: list[S] = [row for row in near if row.id.startswith(prefix.lower())]
        if len(found) > 1:
            raise Invalid(f"Several ids start with {prefix!r}", hint="give more of the id")
        return found[0] if found else None

    def _execute(self, query: str, parameters: dict[str, object]) -> Rows:
        return self.database.execute(_sql_for(query, parameters), parameters)


def _sql_for(query: str, parameters: dict[str, object]) -> str:
    """It also turns the parameters that are documents into JSON."""
    sql = named_sql(query)
    if "-- optional" in sql:
        sql = _OPTIONAL.sub(lambda line: "" if parameters[line[1]] is None else line[0], sql)
    for name, value in parameters.items():
        if type(value) not in _SCALARS:
            parameters[name] = msgspec.json.encode(value).decode()
    return sql


class Lengthy(Generic[T]):
    """Marks work whose few statements may each take long, so that a daemon does it in a thread.

    Work of many short statements must go in pages instead: a thread waits for the interpreter after
    each one.
    """

    def __init__(self, work: Callable[[Transaction], T]) -> None:
        self._work = work

    def __call__(self, tx: Transaction) -> T:
        return self._work(tx)


@cache
def named_sql(query: str) -> str:
    file, name = query.split(".")
    return queries_in(file)[name]


@cache
def queries_in(file: str) -> dict[str, str]:
    text = (Path(__file__).with_name("queries") / f"{file}.sql").read_text("utf-8")
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


_readers: dict[tuple[type, str], Callable[[Sequence[Any]], Any]] = {}


def _reader(kind: type[S], columns: list[str]) -> Callable[[Sequence[Any]], S]:
    fields = [field for field in msgspec.structs.fields(kind) if field.name in columns]
    places = [(field.name, columns.index(field.name)) for field in fields]
    documents = [(f.name, msgspec.json.Decoder(f.type)) for f in fields if _is_document(f.type)]

    def read(row: Sequence[Any]) -> S:
        values = {name: row[place] for name, place in places}
        for name, decoder in documents:
            if values[name] is not None:
                values[name] = decoder.decode(values[name])
        return kind(**values)

    return read


def _is_document(annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    if origin in (Union, UnionType):
        return any(_is_document(member) for member in get_args(annotation))
    return isinstance(origin, type) and issubclass(origin, Struct | list | dict)
