"""No query on a hot path reads a growing table from end to end."""

import re
from contextlib import closing
from pathlib import Path

import pytest

import archond.journal
from archond.config.home import Home
from archond.journal import store
from archond.journal.postgres_batches import with_numbers
from archond.journal.schema import apply_missing
from archond.journal.transaction import named_sql, queries_in

FILES = sorted(path.stem for path in Path(archond.journal.__file__).with_name("queries").iterdir())
QUERIES = [f"{file}.{name}" for file in FILES for name in queries_in(file)]
GROWING = {"deliveries", "receipts", "requests", "line", "runs", "steps", "resources", "notices"}
COLD = {
    "large_inputs.long_requests",
    "large_inputs.long_runs",
    "homes.drop_routes",
    "homes.latest_run",
    "homes.take_runs",
    "homes.waiting_for_checkouts",
    "backup.census",
    "health.resources",
    "health.waiting",
    "routes.delete_of_credential",
    "routes.delete_unserved",
}
"""For backups, metrics of what waits now, removing a route, moving a home, and upgrading."""
AS_GOOD_ON_POSTGRESQL = {
    "line.stalls_of_binding",
    "line.unstall_binding",
    "spending.held_ahead",
    "timers.retries_by_source",
}
"""There they take another index, which also has only what waits or has failed."""


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with closing(store.open_journal(Home(tmp_path_factory.mktemp("home")))) as database:
        yield database


def variants(sql):
    """With no optional line, and with each alone. `|| ''` marks one that only narrows another."""
    optional = [line for line in sql.splitlines(True) if line.endswith("-- optional\n")]
    for kept in (None, *(line for line in optional if "|| ''" not in line)):
        yield "".join(line for line in sql.splitlines(True) if line not in optional or line == kept)


def scans(database, sql):
    parameters = dict.fromkeys(re.findall(r"(?<![:\w]):([a-z_]+)", sql))
    plan = [row[3] for row in database.execute(f"EXPLAIN QUERY PLAN {sql}", parameters).fetchall()]
    indexes = database.execute("SELECT name FROM sqlite_master WHERE sql LIKE '%INDEX%WHERE%'")
    of_live_rows = {name for (name,) in indexes.fetchall()}
    is_sorted = any("B-TREE FOR ORDER BY" in step for step in plan)
    # Walking a table in order, unfiltered, up to a limit, stops early.
    is_a_page = re.search(r"WHERE TRUE\s+ORDER BY .* LIMIT", sql) and not is_sorted
    return [
        step
        for step in plan
        if (found := re.match(r"SCAN (\w+)(?: USING (?:COVERING )?INDEX (\w+))?", step))
        and found[1] in GROWING
        and f"CO-ROUTINE {found[1]}" not in plan
        and found[2] not in of_live_rows
        and not is_a_page
    ]


def test_no_hot_query_scans(database):
    found = {
        query: scanned
        for query in QUERIES
        for sql in variants(named_sql(query))
        if (scanned := scans(database, sql))
    }
    assert found.keys() == COLD, found


def test_postgresql_takes_the_same_indexes_though_it_plans_on_empty_tables(database, postgres):
    def indexes(connection, explain, sql, parameters):
        plan = " ".join(row[-1] for row in connection.execute(explain + sql, parameters).fetchall())
        found = re.findall(r"(?:INDEX|using) (\w+?)_(\w+)", plan)
        return {(table, name) for table, name in found if table in GROWING and name[-3:] != "key"}

    others = set()
    with closing(store.connect_to(postgres.new_database())) as server:
        store.commit(server, apply_missing)
        server.connection.prepare_threshold = None
        server.execute("SET plan_cache_mode = force_generic_plan")
        for query in set(QUERIES) - COLD - {"schema.create"}:
            sql, *_ = variants(named_sql(query))
            numbered, names = with_numbers(sql)
            server.execute(f"DEALLOCATE ALL; PREPARE query AS {numbered.decode()}")
            values = f"({', '.join(['NULL'] * len(names))})" if names else ""
            ours = indexes(database, "EXPLAIN QUERY PLAN ", sql, dict.fromkeys(names))
            if indexes(server, "EXPLAIN EXECUTE query", values, {}) - ours:
                others.add(query)
    assert others == AS_GOOD_ON_POSTGRESQL


def test_the_check_sees_a_scan(database):
    assert scans(database, "SELECT * FROM runs WHERE error = :error") == ["SCAN runs"]


def test_a_trigger_s_failures_are_found_without_passing_over_its_successes(database):
    for sql in variants(named_sql("runs.failed_of_source")):
        parameters = dict.fromkeys(re.findall(r":([a-z]+)", sql))
        ((*_, step),) = database.execute(f"EXPLAIN QUERY PLAN {sql}", parameters).fetchall()
        assert step.startswith("SEARCH runs USING INDEX runs_failed_by_source")
