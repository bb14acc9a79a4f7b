"""Sending several statements to PostgreSQL in one round trip, for a daemon's writer.

The writer is a thread beside a busy event loop, so each time that it lets go of the interpreter it
has to queue to get it back. psycopg lets go several times for each statement, in a pipeline too.
Here each statement is prepared once, and a batch is one text of `EXECUTE name(values)` commands,
which libpq sends and waits for in a single call. psycopg quotes the values and reads the rows.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

PARAMETER = re.compile(r"(?<![:\w]):([a-z_]+)")

_TYPES = psycopg.postgres.types
_OIDS = {int: _TYPES["int4"].oid, float: _TYPES["float8"].oid, bytes: _TYPES["bytea"].oid}
_BIGINT, _INFERRED = _TYPES["int8"].oid, 0


class Batch:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        connection.prepare_threshold = None  # It would drop all that is prepared at each rollback.
        self._connection = connection.pgconn
        self._transformer = Transformer(connection)
        self._prepared: dict[tuple[str, tuple[int, ...]], bytes] = {}
        self._commands: list[bytes] = []

    def __len__(self) -> int:
        return len(self._commands)

    def add(self, sql: str, parameters: Mapping[str, object]) -> None:
        numbered, names = _numbered(sql)
        if not names:
            self._commands.append(numbered)
            return
        values = [parameters[name] for name in names]
        types = tuple(map(_type_of, values))
        if (name := self._prepared.get((sql, types))) is None:
            name = b"archond_%d" % len(self._prepared)
            self._checked(self._connection.prepare(name, numbered, types))
            self._prepared[sql, types] = name
        literals = b", ".join(map(self._transformer.as_literal, values))
        self._commands.append(b"EXECUTE %b(%b)" % (name, literals))

    def send(self) -> "_Rows":
        """Gives the last command's rows. If one fails, those after it are not run."""
        text = b"\n;".join(self._commands)
        self.clear()
        return _Rows(self._checked(self._connection.exec_(text)), self._transformer)

    def clear(self) -> None:
        self._commands.clear()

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


@cache
def _numbered(sql: str) -> tuple[bytes, list[str]]:
    """The statement with `$1` for its first parameter, and the parameters' names in order."""
    names = list(dict.fromkeys(PARAMETER.findall(sql)))
    return PARAMETER.sub(lambda found: f"${names.index(found[1]) + 1}", sql).encode(), names


def _type_of(value: object) -> int:
    if isinstance(value, int) and abs(value) >= 2**31:
        return _BIGINT
    return _OIDS.get(type(value), _INFERRED)
