"""A long history, made by copying the rows of one real run in bulk."""

from contextlib import closing

from archond.model.base import new_id, new_ordered_id
from tests.support.site import until


def fill(site, *, runs, queued=0, resources=0):
    """Add finished runs with their receipts and steps, and requests that wait for a busy host.

    The requests wait on the resource `backlog`, for the host `away`.
    """
    site.workflow("history", "mutates_checkout: false\nnodes: [{id: a, bash: echo done}]")
    template = site.fire("history", resource="history")["requestId"]
    site.wait_for(template, "completed")
    until(lambda: all("execute" not in each.cmdline() for each in site.processes()))

    with closing(site.connect()) as database:
        database.begin_write()
        if database.shared:
            # Copies of sound rows need no checks of their foreign keys.
            database.execute(
                "SET LOCAL statement_timeout = 0; SET session_replication_role = replica"
            )
            database.execute("SET idle_in_transaction_session_timeout = 0")
        else:
            database.execute("PRAGMA cache_size = -1000000")
        _number_ids(database, max(runs + queued, resources))
        _copy_requests(database, template, runs + queued)
        _copy(
            database,
            "runs",
            f"id = '{template}' AND n < {runs}",
            id="new_id",
            receipt_id="new_receipt",
        )
        _copy(database, "steps", f"run_id = '{template}' AND n < {runs}", run_id="new_id")
        for statement in (
            f"""UPDATE run_counts SET runs = runs + {runs} WHERE status = 'completed'
                AND project = (SELECT project FROM runs WHERE id = '{template}')""",
            f"""INSERT INTO resources SELECT 'resource-' || n, 1, NULL FROM ids
                WHERE n < {resources} ON CONFLICT DO NOTHING""",
            f"""UPDATE requests SET status = 'queued', host = 'away',
                    binding = replace(binding, '"resource":"history"', '"resource":"backlog"')
                WHERE id IN (SELECT new_id FROM ids WHERE n >= {runs} AND n < {runs + queued})""",
            f"""INSERT INTO line (rank, id, resource, lane, kind, host)
                SELECT seq, id, 'backlog', '', 'request', host FROM ids JOIN requests ON id = new_id
                WHERE n >= {runs}""",
            "DROP TABLE ids",
        ):
            database.execute(statement)
        database.commit([])
        database.execute("ANALYZE" if database.shared else "PRAGMA wal_checkpoint(TRUNCATE)")


def _number_ids(database, count):
    database.execute("CREATE TEMPORARY TABLE ids (n INTEGER, new_id TEXT, new_receipt TEXT)")
    ids = sorted(new_id() for _ in range(count))  # In order, so that indexes fill quickly.
    for first in range(0, count, 500):
        numbers = range(first, min(count, first + 500))
        rows = ",".join(f"({n}, '{ids[n]}', '{new_ordered_id()}')" for n in numbers)
        database.connection.execute(f"INSERT INTO ids VALUES {rows}")


def _copy_requests(database, template, count):
    receipt = f"id = (SELECT receipt_id FROM requests WHERE id = '{template}')"
    _copy(
        database, "receipts", f"{receipt} AND n < {count}", id="new_receipt", delivery_id="new_id"
    )
    _copy(
        database,
        "requests",
        f"id = '{template}' AND n < {count}",
        id="new_id",
        receipt_id="new_receipt",
    )
    database.execute(
        "INSERT INTO deliveries SELECT 'orders', new_id, '', new_receipt"
        f" FROM ids WHERE n < {count}"
    )


def _copy(database, table, where, **changed):
    described = database.execute(f"SELECT * FROM {table} LIMIT 0").description
    columns = [column[0] for column in described if column[0] != "seq"]
    values = ", ".join(changed.get(column, column) for column in columns)
    database.execute(
        f"INSERT INTO {table} ({', '.join(columns)})"
        f" SELECT {values} FROM {table}, ids WHERE {where}"
    )
