"""A home and a backup as the release 95ff32c wrote them, on each database. `record.py` makes them.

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

import psycopg

from tests.support.site import ARCHON, Site

FOLDER = Path("/tmp/archond-release")
DUMP = FOLDER / "journal.sql"
SCHEMA_VERSION = 5


def archive_of(url):
    return Path(__file__).with_name("postgresql.tar.xz" if url else "sqlite.tar.xz")


@contextmanager
def empty_site(url, program=ARCHON):
    with FOLDER.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(FOLDER, ignore_errors=True)
        with closing(Site(FOLDER, program)) as site:
            if url:
                site.env["DATABASE_URL"] = url
            yield site
        shutil.rmtree(FOLDER)


@contextmanager
def stored_site(url=None):
    """On SQLite, or in the empty PostgreSQL database at `url`.

    `site.facts` has the ids that the release gave out, and what its commands printed.
    """
    with empty_site(url) as site, tarfile.open(archive_of(url)) as archive:
        for member in archive:
            member.uid, member.gid = os.getuid(), os.getgid()
        archive.extraction_filter = lambda member, _: member
        archive.extractall(FOLDER)
        if url:
            with psycopg.connect(url) as connection:
                connection.execute(DUMP.read_text())
        site.facts = json.loads((FOLDER / "facts.json").read_text())
        yield site
