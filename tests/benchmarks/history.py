"""A long history, made by copying the rows of one real run in bulk."""

import time
from contextlib import closing

from archond import clock
from archond.model.base import new_id, new_ordered_id
from tests.support.site import HOST, until

DAYS = 30


def fill(site, *, runs, queued=0, resources=0, triggers=()):
    """Add finished runs with their receipts and steps, and requests that wait for a busy host.

    The requests wait on the resource `backlog`, for the host `away`. With the names of `triggers`,
    the runs are theirs in turn, lie evenly over the last days, and some have failed.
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
        _number_ids(database, max(runs + queued, resources), triggers or ["history"], runs)
        source = {"source": f"'trigger:{HOST}/' || new_name"} if triggers else {}
        times = {"started_at": "new_time", "completed_at": "new_time"}
        of_triggers = {"workflow_name": "new_name", "status": "new_status", **times, **source}
        received = {**source, "received_at": "new_time"} if triggers else {}
        _copy_requests(database, template, runs + queued, received)
        _copy(
            database,
            "runs",
            f"id = '{template}' AND n < {runs}",
            id="new_id",
            receipt_id="new_receipt",
            **(of_triggers if triggers else {}),
        )
        _copy(database, "steps", f"run_id = '{template}' AND n < {runs}", run_id="new_id")
        if triggers:  # The real run is the first, so it must be the oldest.
            for table, column in (("runs", "started_at"), ("receipts", "received_at")):
                oldest = "(SELECT min(new_time) FROM ids)"
                database.execute(f"UPDATE {table} SET {column} = {oldest} WHERE seq = 1")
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


def fill_with_jobs(site, count, **sizes):
    """The runs are those of enabled schedules, `job-0` and so on."""
    names = [f"job-{n}" for n in range(count)]
    fill(site, triggers=names, **sizes)
    tables = [
        f'[[bindings]]\nname = "{name}"\ncwd = "{site.project}"\nrun = "true"\n'
        f'[[triggers]]\nname = "{name}"\nbinding = "{name}"\ntype = "schedule"\n'
        'every = "3h"\nenabled = true\n'
        for name in names
    ]
    site.write(site.home / "triggers.toml", f'host = "{HOST}"\n' + "".join(tables))


def _number_ids(database, count, names, runs):
    columns = (
        "n INTEGER, new_id TEXT, new_receipt TEXT, new_name TEXT, new_status TEXT, new_time TEXT"
    )
    database.execute(f"CREATE TEMPORARY TABLE ids ({columns})")
    ids = sorted(new_id() for _ in range(count))  # In order, so that indexes fill quickly.
    now, apart = time.time(), min(900, DAYS * 86400 / runs)
    fails_every = min(53, runs // 33)  # So that a short history fills a page with them too.

    def row(n):
        status = "completed" if n % fails_every else "failed"
        at = clock.stamp(now - apart * max(0, runs - n))
        return str((n, ids[n], new_ordered_id(), names[n % len(names)], status, at))

    for first in range(0, count, 500):
        rows = ",".join(map(row, range(first, min(count, first + 500))))
        database.connection.execute(f"INSERT INTO ids VALUES {rows}")


def _copy_requests(database, template, count, received):
    receipt = f"id = (SELECT receipt_id FROM requests WHERE id = '{template}')"
    _copy(
        database,
        "receipts",
        f"{receipt} AND n < {count}",
        id="new_receipt",
        delivery_id="new_id",
        **received,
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
