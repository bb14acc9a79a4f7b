"""Sending several statements to PostgreSQL in one round trip, for a daemon.

It asks from threads beside a busy event loop, so each time that one lets go of the interpreter it
has to queue to get it back. psycopg lets go several times for each statement, in a pipeline too.
Here each statement is prepared once, and a batch is one text of `EXECUTE name(values)` commands,
which libpq sends and waits for in a single call.

A batch would end at each statement whose result is needed. But most only make sure that nothing is
out of the ordinary, and say so in their SQL:

    -- usually none     it finds no row
    -- usually one      it changes one row, or it is a `SELECT 1` that finds one

While guessing, such a statement gives that result at once, and goes with the batch. Its real result
is compared afterwards. If any differs, the caller undoes its work and does it again without
guessing. So a whole group of deliveries takes one round trip.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.generators import execute
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

PARAMETER = re.compile(r"(?<![:\w]):([a-z_]+)")

_TYPES = psycopg.postgres.types
_OIDS = {int: _TYPES["int4"].oid, float: _TYPES["float8"].oid, bytes: _TYPES["bytea"].oid}
_BIGINT, _INFERRED = _TYPES["int8"].oid, 0
_LONGEST = 256
_ASKED_AFTER_A_MISS = 50
"""So many times, since what was unusual once may be the rule in this home."""


class WrongGuess(Exception):
    pass


class _Guess(NamedTuple):
    rowcount: int
    description: None = None

    def fetchall(self) -> Sequence[Any]:
        return [(1,)] * self.rowcount


class Batch:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        connection.prepare_threshold = None  # It would drop all that is prepared at each rollback.
        self._wait, self._connection = connection.wait, connection.pgconn
        self._transformer = Transformer(connection)
        self._prepared: dict[tuple[str, tuple[int, ...]], bytes] = {}
        self._commands: list[bytes] = []
        self._guessed: dict[int, str] = {}
        """By their place among the commands."""
        self._to_ask: dict[str, int] = {}
        self._is_guessing = self._has_missed = False

    def __len__(self) -> int:
        return len(self._commands)

    @property
    def is_full(self) -> bool:
        return len(self._commands) >= _LONGEST

    @contextmanager
    def guessing(self) -> Iterator[None]:
        self._is_guessing, self._has_missed = True, False
        try:
            yield
        finally:
            self._is_guessing = False
            if self._commands:  # Also after an error, since the caller's savepoint may be here.
                self.send()
        if self._has_missed:
            raise WrongGuess

    def add(self, sql: str, parameters: Mapping[str, object]) -> _Guess | None:
        self._commands.append(self._command(sql, parameters))
        if not (self._is_guessing and (guess := _guess_for(sql))):
            return None
        if self._to_ask.get(sql):
            self._to_ask[sql] -= 1
            return None
        self._guessed[len(self._commands) - 1] = sql
        return guess

    def send(self) -> "_Rows":
        """Gives the last command's rows. If one fails, those after it are not run."""
        text, guessed = b"\n;".join(self._commands), self._guessed
        self.clear()
        if not guessed:
            return _Rows(self._checked(self._connection.exec_(text)), self._transformer)
        self._connection.send_query(text)
        results = self._wait(execute(self._connection))
        for at, result in enumerate(results):
            self._checked(result)
            if (sql := guessed.get(at)) and _Guess(result.command_tuples or 0) != _guess_for(sql):
                self._has_missed, self._to_ask[sql] = True, _ASKED_AFTER_A_MISS
        return _Rows(results[-1], self._transformer)

    def clear(self) -> None:
        self._commands, self._guessed = [], {}

    def _command(self, sql: str, parameters: Mapping[str, object]) -> bytes:
        numbered, names = with_numbers(sql)
        if not names:
            return numbered
        values = [parameters[name] for name in names]
        types = tuple(map(_type_of, values))
        if (name := self._prepared.get((sql, types))) is None:
            name = b"archond_%d" % len(self._prepared)
            self._checked(self._connection.prepare(name, numbered, types))
            self._prepared[sql, types] = name
        return b"EXECUTE %b(%b)" % (name, b", ".join(map(self._literal, values)))

    def _literal(self, value: object) -> bytes:
        """psycopg takes five times as long over text, which is most of what the writer sends."""
        if type(value) is str:  # The connection has `standard_conforming_strings`, and UTF-8.
            return b"'%b'" % stored_text(value).replace(b"'", b"''")
        return b"NULL" if value is None else self._transformer.as_literal(value)

    def _checked(self, result: PGresult) -> PGresult:
        if result.status == ExecStatus.FATAL_ERROR:
            if not result.error_field(DiagnosticField.SQLSTATE):
                # It is libpq's own. After a failed write, that still calls the connection good.
                self._connection.finish()
                raise psycopg.OperationalError(result.get_error_message())
            raise error_from_result(result)
        return result


class _Rows:
    def __init__(self, result: PGresult, transformer: psycopg.abc.Transformer) -> None:
        self._result, self._transformer = result, transformer

    @property
    def rowcount(self) -> int:
        return self._result.command_tuples or 0

    @property
    def description(self) -> list[tuple[str]]:
        return [((self._result.fname(at) or b"").decode(),) for at in range(self._result.nfields)]

    def fetchall(self) -> Sequence[Any]:
        if not (count := self._result.ntuples):
            return []
        self._transformer.set_pgresult(self._result)
        return self._transformer.load_rows(0, count, tuple)


def stored_text(text: str) -> bytes:
    """PostgreSQL's can't hold NUL, and a step's output may. It travels behind a non-character."""
    return text.replace("\uffff", "\uffff1").replace("\0", "\uffff0").encode()


def loaded_text(data: Buffer) -> str:
    return str(data, "utf-8").replace("\uffff0", "\0").replace("\uffff1", "\uffff")


@cache
def _guess_for(sql: str) -> _Guess | None:
    usual = re.search(r"^-- usually (none|one)$", sql, re.MULTILINE)
    return usual and _Guess(int(usual[1] == "one"))


@cache
def with_numbers(sql: str) -> tuple[bytes, list[str]]:
    """The statement with `$1` for its first parameter, and the parameters' names in order."""
    names = list(dict.fromkeys(PARAMETER.findall(sql)))
    return PARAMETER.sub(lambda found: f"${names.index(found[1]) + 1}", sql).encode(), names


def _type_of(value: object) -> int:
    if isinstance(value, int) and abs(value) >= 2**31:
        return _BIGINT
    return _OIDS.get(type(value), _INFERRED)
