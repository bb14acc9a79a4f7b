"""Instruments an archon process from outside: Python imports this when it is on PYTHONPATH.

With ARCHON_TEST_TRIPWIRE, each commit, spawn, message to the keeper and entry in its record is a
point that is listed in `passed`. A process kills itself at any point that is listed in `armed`.
With ARCHON_TEST_CENSUS, SIGUSR1 makes it count its tasks and objects into that file.
With ARCHON_TEST_LOOP, a daemon lists in that file whatever blocks its event loop.
"""

import gc
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path


def lay_tripwire(folder):
    from archond.journal import store
    from archond.journal.transaction import Transaction, named_sql
    from archond.keeper.links import SocketLink
    from archond.keeper.logs import RunLog
    from archond.keeper.records import RecordFile

    def reach(kind):
        passed = (folder / "passed").read_text().splitlines()
        point = f"{kind} #{sum(line.startswith(f'{kind} #') for line in passed) + 1}"
        with (folder / "passed").open("a") as file:
            print(point, file=file)
        if point in (folder / "armed").read_text().splitlines():
            os.kill(os.getpid(), signal.SIGKILL)

    def execute(tx, query, parameters, original=Transaction._execute):
        rows = original(tx, query, parameters)
        writes = re.search(r"^(INSERT|UPDATE|DELETE)", named_sql(query), re.MULTILINE)
        if writes and rows.rowcount and query != "hosts.seen":
            tx.wrote = True
        return rows

    def apply_group(database, works, original=store.apply_group):
        kinds = vars(database).setdefault("kinds", [])  # A group's sequel adds its own.

        def watched(work):
            def run(tx):
                result = work(tx)
                if hasattr(tx, "wrote"):
                    kinds.append(getattr(work, "func", work).__qualname__.replace("<locals>.", ""))
                return result

            return run

        def commit(changes):
            for kind in kinds:
                reach(f"before commit {kind}")
            type(database).commit(database, changes)
            while kinds:
                reach(f"after commit {kinds.pop(0)}")

        database.commit = commit
        return original(database, [watched(work) for work in works])

    def spawn(process, argv, *args, original=subprocess.Popen.__init__, **options):
        kind = Path(os.fsdecode(argv[0])).name
        kind = "owner" if "execute" in argv else "keeper" if "archond.keeper" in argv else kind
        reach(f"before spawn {kind}")
        original(process, argv, *args, **options)
        reach(f"after spawn {kind}")

    def send(link, request, *, now=True, original=SocketLink.send):
        reach(f"before sending {type(request).__name__}")
        original(link, request, now=now)
        reach(f"after sending {type(request).__name__}")

    def record(file, entry, original=RecordFile.add):
        reach(f"before recording {type(entry).__name__}")
        original(file, entry)
        reach(f"after recording {type(entry).__name__}")

    def add_row(log, row, original=RunLog.add):
        reach(f"before recording row {row.type}")
        original(log, row)

    SocketLink.send, RecordFile.add, RunLog.add = send, record, add_row
    Transaction.run = Transaction.changed
    Transaction._execute, store.apply_group, subprocess.Popen.__init__ = execute, apply_group, spawn


def take_census(*_):
    from trio.lowlevel import Task

    gc.collect()
    objects = gc.get_objects()
    counts = {"tasks": sum(type(each) is Task for each in objects), "objects": len(objects)}
    with Path(os.environ["ARCHON_TEST_CENSUS"]).open("a") as file:
        print(json.dumps(counts), file=file)


def watch_the_loop(report):
    from archond.blocking import at_hand

    def guard_this_thread(home, original=at_hand.guard_this_thread):
        from loop_watch import LoopWatch

        original(home)
        LoopWatch(home, report).install()

    at_hand.guard_this_thread = guard_this_thread


# One at a time: the first two use files on the loop, which the third would report.
if "ARCHON_TEST_TRIPWIRE" in os.environ:
    lay_tripwire(Path(os.environ["ARCHON_TEST_TRIPWIRE"]))
elif "ARCHON_TEST_CENSUS" in os.environ:
    signal.signal(signal.SIGUSR1, take_census)
elif "ARCHON_TEST_LOOP" in os.environ and "serve" in sys.orig_argv:
    watch_the_loop(os.environ["ARCHON_TEST_LOOP"])
