"""A batching connection gives what a plain one does, whatever the values and wherever one fails."""

import random
from contextlib import closing

import psycopg
import pytest

from archond.journal import store

PIECES = [
    "'",
    "''",
    "\\",
    '"',
    "\0",
    "\uffff",
    "\uffff0",
    "$1",
    ":text",
    "%s",
    ";",
    "--",
    "\n",
    "é",
]
INSERT = "INSERT INTO kept VALUES (:id, :text, :number, :real, :data)"
INSERT_IF_NEW = f"-- usually one\n{INSERT} ON CONFLICT DO NOTHING"
KNOWN = "-- usually none\nSELECT 1 FROM kept WHERE id = :id"


@pytest.fixture
def database(postgres):
    with closing(store.connect_to(postgres.new_database())) as database:
        database.execute(
            "CREATE TABLE kept (id INTEGER PRIMARY KEY, text TEXT, number BIGINT,"
            " real DOUBLE PRECISION, data BYTEA)"
        )
        database.use_batches()
        yield database


def row(key, text=None, number=None, real=None, data=None):
    return {"id": key, "text": text, "number": number, "real": real, "data": data}


def kept(database):
    return database.execute("SELECT * FROM kept ORDER BY id").fetchall()


def test_values_stay_values(database):
    chance = random.Random(1)
    rows = [
        row(
            key,
            "".join(chance.choices(PIECES, k=chance.choice([0, 5, 5, 5, 50_000]))),
            chance.choice([None, 0, -1, 2**31 - 1, -(2**31), 2**31, 2**62]),
            chance.choice([None, 0.1, -1e300, 5e-324]),
            chance.choice([None, b"", chance.randbytes(20)]),
        )
        for key in range(150)
    ]
    store.commit(database, lambda _: [database.send(INSERT, each) for each in rows])
    assert kept(database) == [tuple(each.values()) for each in rows]


def test_an_error_that_comes_late_undoes_only_its_own_work(database):
    def insert(*keys, then=lambda: None):
        return lambda _: [*(database.send(INSERT, row(key)) for key in keys), then()]

    works = [insert(1), insert(2, 1), insert(3), insert(4, then=lambda: 1 / 0), insert(5)]
    results, _ = store.commit_group(database, works)
    kinds = [list, psycopg.errors.UniqueViolation, list, ZeroDivisionError, list]
    assert [type(result) for result in results] == kinds
    assert [key for key, *_ in kept(database)] == [1, 3, 5]


def test_guesses_spare_round_trips_and_a_wrong_one_changes_no_result(database):
    def insert_if_new(key):
        def work(_):
            is_known = database.execute(KNOWN, {"id": key}).fetchall()
            tries.append(key)
            return not is_known and database.execute(INSERT_IF_NEW, row(key)).rowcount

        return work

    def commit(*keys):
        tries.clear()
        return store.commit_group(database, [*map(insert_if_new, keys)])[0]

    tries = []
    assert (commit(*range(200)), tries) == ([1] * 200, [*range(200)])
    assert (commit(200, 7, 201, 200), tries) == ([1, False, 1, False], [200, 7, 201, 200] * 2)
    assert (commit(7, 202), tries) == ([False, 1], [7, 202])  # It has learned to ask.
    assert [key for key, *_ in kept(database)] == [*range(203)]


def test_a_work_that_raises_before_it_asks_undoes_nothing_of_an_earlier_group(database):
    database.begin_write()
    store.apply_group(database, [lambda _: database.send(INSERT, row(1))])
    (result,), _ = store.apply_group(database, [lambda _: 1 / 0])
    database.commit([])
    assert (type(result), [key for key, *_ in kept(database)]) == (ZeroDivisionError, [1])


def test_a_connection_that_the_server_has_ended_is_made_anew(database):
    store.commit(database, lambda _: database.send(INSERT, row(1)))
    with psycopg.connect(database.connection.info.dsn, autocommit=True) as other:
        other.execute(
            "SELECT pg_terminate_backend(%s, 9000)", [database.connection.info.backend_pid]
        )
    store.commit(database, lambda _: database.send(INSERT, row(2)))
    assert [key for key, *_ in kept(database)] == [1, 2]
