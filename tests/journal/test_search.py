"""Searches, time bounds and periods give what reading every row would, without doing so."""

import random
import re
from contextlib import closing
from itertools import pairwise

import pytest

from archond import clock
from archond.journal import activity, listing, search
from archond.journal.listing import ReceiptCriteria, RunCriteria
from archond.journal.transaction import Transaction, named_sql
from tests.support.site import Site

NAMES = ["nightly-backup", "Backup-Photos", "deploy", "50%_done!", "größe", "rare"]
SOURCES = [None, "orders", "trigger:lab/nas-backup", "trigger:lab/push", "trigger:backup-box/tick"]
STATUSES = ["completed"] * 6 + ["failed", "cancelled"]
START = 1_700_000_000


def copy(database, table, original=1, **changed):
    described = database.execute(f"SELECT * FROM {table} LIMIT 0").description
    columns = [column[0] for column in described]
    values = ", ".join(f":{column}" if column in changed else column for column in columns)
    rows = f"SELECT {values} FROM {table} WHERE seq = {original}"
    database.execute(f"INSERT INTO {table} {rows}", changed)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def history(request, tmp_path_factory):
    """A transaction, and its runs as dictionaries, newest first. Each has a receipt of its id."""
    with closing(Site(tmp_path_factory.mktemp("search"))) as site:
        if request.param == "postgresql":
            site.env["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
        site.workflow("first", "mutates_checkout: false\nnodes: [{id: a, bash: 'true'}]")
        site.wait_for_runs(site.fire("first") and 1)
        chance, runs = random.Random(1), []
        with closing(site.connect()) as database:
            database.begin_write()
            for seq in sorted(chance.sample(range(2, 900), 500)):
                run = {
                    "seq": seq,
                    "id": f"{chance.getrandbits(128):032x}",
                    "workflow_name": chance.choice(NAMES if seq < 100 else NAMES[:-1]),
                    "source": chance.choice(SOURCES),
                    "status": chance.choice(STATUSES),
                    "started_at": clock.stamp(START + seq // 2),
                }
                copy(database, "runs", **run)
                own = {"seq": seq, "id": run["id"], "received_at": run["started_at"]}
                copy(database, "receipts", **own, source=run["source"] or "orders")
                runs.insert(0, run)
            for table in ("runs", "receipts"):
                database.execute(f"DELETE FROM {table} WHERE seq = 1")
            yield Transaction(database), runs


def has(word, *names):
    return any(word.casefold() in (name or "").rpartition("/")[2].casefold() for name in names)


@pytest.mark.parametrize("many", [1, 16], ids=["newest rows first", "name by name"])
def test_a_search_finds_the_newest_that_fit(history, monkeypatch, many):
    tx, runs = history
    monkeypatch.setattr(search, "MANY_NAMES", many)
    monkeypatch.setattr(search, "_NEWEST_LOOKED_AT", 60)
    chance = random.Random(2)
    words = [
        "backup",
        "BACK",
        "p",
        "%",
        "_",
        "!",
        "ÖSS",
        "rare",
        "lab",
        "trigger",
        "ord",
        "no such",
    ]
    for word in [*words * 12, *(run["id"][:6].upper() for run in runs[::50])]:
        criteria = RunCriteria(
            source=chance.choice([None, None, None, "orders"]),
            status=chance.choice([None, None, "completed", "failed", "cancelled"]),
            from_seq=chance.choice([0, 0, 300]),
            to_seq=chance.choice([1000, 1000, 500]),
        )
        limit = chance.choice([1, 7, 31])
        in_range = [run for run in runs if criteria.from_seq <= run["seq"] < criteria.to_seq]
        wanted = [
            run["id"]
            for run in in_range
            if has(word, run["workflow_name"], run["source"]) or run["id"].startswith(word.lower())
            if criteria.status in (None, run["status"]) and criteria.source in (None, run["source"])
        ]
        assert [run.id for run in search.runs(tx, word, criteria, limit)] == wanted[:limit]

        wanted = [
            run["id"]
            for run in in_range
            if has(word, run["source"] or "orders") or run["id"].startswith(word.lower())
        ]
        among = ReceiptCriteria(None, criteria.from_seq, criteria.to_seq)
        assert [each.id for each in search.receipts(tx, word, among, limit)] == wanted[:limit]


def test_a_name_is_found_as_soon_as_a_run_has_it(history):
    tx, runs = history
    execute, newest = tx.database.execute, runs[0]["seq"]

    def found(word):
        return [run.id for run in search.runs(tx, word, RunCriteria(), 5)]

    assert found("fresh") == []
    execute("SAVEPOINT before")
    copy(tx.database, "runs", newest, seq=newest + 1, id="a", workflow_name="fresh")
    assert found("fresh") == ["a"]
    execute("DELETE FROM runs WHERE id = 'a'")
    copy(tx.database, "runs", newest, seq=newest + 1, id="b", workflow_name="same-number")
    assert found("same") == ["b"]
    execute("INSERT INTO triggers (source, binding) VALUES ('trigger:lab/renamed', 'x')")
    execute("UPDATE runs SET source = 'trigger:lab/renamed' WHERE id = :id", {"id": runs[9]["id"]})
    assert found("rena") == [runs[9]["id"]]
    execute("ROLLBACK TO before")


@pytest.mark.parametrize("table", ["runs", "receipts"])
def test_a_time_becomes_the_number_from_which_rows_are_that_late(history, table):
    tx, runs = history
    for second in range(-2, 455, 3):
        since = clock.stamp(START + second)
        first = listing.first_since(tx, since, listing.seqs(tx, table), table)
        assert all((run["seq"] >= first) == (run["started_at"] >= since) for run in runs)


@pytest.mark.parametrize("source", [None, "orders", "unknown"])
def test_each_period_has_its_last_run_and_any_failure(history, source):
    tx, runs = history
    edges = [0, 0, *sorted(random.Random(3).sample(range(900), 120)), 1000]
    wanted = [
        (period, within[0]["id"], len(within) > 1, any(r["status"] == "failed" for r in within))
        for period, (low, high) in enumerate(pairwise(edges))
        if (within := [r for r in runs if low <= r["seq"] < high and source in (None, r["source"])])
    ]
    found = activity.busy_periods(tx, source, edges)
    assert [(each.period, each.id, each.has_others, each.has_failure) for each in found] == wanted


@pytest.mark.parametrize("history", ["sqlite"], indirect=True)
def test_each_query_uses_the_index_that_keeps_it_short(history, monkeypatch):
    tx, runs = history
    execute, steps = tx.database.execute, []

    def explaining(sql, parameters):
        if sql != named_sql("runs.first_from") and "lower(workflow_name" not in sql:
            steps.extend(
                row[3] for row in execute(f"EXPLAIN QUERY PLAN {sql}", parameters).fetchall()
            )
        return execute(sql, parameters)

    def indexes_of(work, *arguments):
        steps.clear()
        work(tx, *arguments)
        assert not [step for step in steps if re.match(r"SCAN (runs|receipts|newest|failed)", step)]
        return set(re.findall(r"INDEX (?!triggers)(\w+)", " ".join(steps)))

    search.runs(tx, "first", RunCriteria(), 1)
    monkeypatch.setattr(tx.database, "execute", explaining)
    by_name = {"runs_by_workflow", "runs_by_source"}
    failed = {"runs_failed_by_workflow", "runs_failed_by_source"}
    assert indexes_of(search.runs, "backup", RunCriteria(), 400) == by_name
    assert indexes_of(search.runs, "backup", RunCriteria(status="failed"), 400) == failed
    assert "sqlite_autoindex_runs_1" in indexes_of(search.runs, runs[0]["id"], RunCriteria(), 9)
    assert indexes_of(search.receipts, "push", ReceiptCriteria(), 9) == {"receipts_by_source"}
    of_source = {"runs_by_source", "runs_failed_by_source"}
    assert indexes_of(activity.busy_periods, "orders", [0, 9]) == of_source
    assert indexes_of(activity.busy_periods, None, [0, 9]) == {"runs_by_status"}
