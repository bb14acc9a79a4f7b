"""A home and a backup as the release 95ff32c wrote them, byte for byte. `record.py` makes them.

The journal holds digests of absolute paths, such as the one by which requests coalesce, so paths
can't be rewritten without spoiling what is being checked. The files are therefore always unpacked
at `FOLDER`, where they were written, by one test at a time.
"""

import fcntl
import json
import os
import shutil
import tarfile
from contextlib import closing, contextmanager
from pathlib import Path

from archond.journal import schema, store
from archond.journal.sqlite import SQLite
from tests.support.site import Site

ARCHIVE = Path(__file__).with_name("site.tar.xz")
FOLDER = Path("/tmp/archond-release")
SCHEMA_VERSION = 5


@contextmanager
def empty_site():
    with FOLDER.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(FOLDER, ignore_errors=True)
        with closing(Site(FOLDER)) as site:
            yield site
        shutil.rmtree(FOLDER)


@contextmanager
def stored_site():
    """`site.facts` has the ids that the release gave out, and what its commands printed."""
    with empty_site() as site, tarfile.open(ARCHIVE) as archive:
        for member in archive:
            member.uid, member.gid = os.getuid(), os.getgid()
        archive.extraction_filter = lambda member, _: member
        archive.extractall(FOLDER)
        site.facts = json.loads((FOLDER / "facts.json").read_text())
        yield site


def move_to_postgres(site, url):
    """As the release's `store move` would: the same rows, still under the release's schema."""
    with closing(SQLite(site.home / "archond.db")) as old, closing(store.connect_to(url)) as new:

        def copy(tx):
            schema.apply_missing(tx, SCHEMA_VERSION)
            new.execute("DELETE FROM migrations")
            for table, columns in old.tables().items():
                new.fill(table, columns, old.scan(table, columns))
            return schema.schema_of(tx).journal_id

        journal_id, _ = store.commit(new, copy)
        site.write(site.home / "store", store.store_name(new, journal_id))
    (site.home / "archond.db").unlink()
    site.env["DATABASE_URL"] = url
