"""Only `archond/journal/` names a query, and it names each one that its SQL files have."""

import ast
from pathlib import Path

from tests.journal.test_query_plans import QUERIES

ROOT = Path(__file__).parents[2]
JOURNAL = ROOT / "archond/journal"


def queries_named_in(path):
    nodes = ast.walk(ast.parse(path.read_text()))
    return {node.value for node in nodes if isinstance(node, ast.Constant)}.intersection(QUERIES)


def test_no_other_folder_names_a_query():
    named = {
        str(path.relative_to(ROOT)): queries
        for package in ("archond", "actors", "supervisors", "cli")
        for path in (ROOT / package).rglob("*.py")
        if JOURNAL not in path.parents and (queries := queries_named_in(path))
    }
    assert not named, "call a typed function of archond/journal/ instead"


def test_the_journal_uses_every_query():
    assert set().union(*map(queries_named_in, JOURNAL.rglob("*.py"))) == set(QUERIES)
