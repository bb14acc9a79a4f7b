"""A class's name means one thing in all of the project."""

import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_two_public_classes_have_one_name():
    homes = defaultdict(list)
    for package in ("archond", "actors", "supervisors", "cli"):
        for path in (ROOT / package).rglob("*.py"):
            for name in re.findall(r"^class ([A-Z]\w*)", path.read_text(), re.MULTILINE):
                homes[name].append(str(path.relative_to(ROOT)))
    assert homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
