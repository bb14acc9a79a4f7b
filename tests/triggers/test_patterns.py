import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from archond.errors import ConfigError
from archond.triggers.watch.patterns import compile_patterns


def joined(parts, by, most):
    return st.lists(parts, min_size=1, max_size=most).map(by.join)


globs = joined(st.sampled_from([*"ab-***?", "[ab]", r"\*"]), "", 5) | st.just("**")
patterns = st.tuples(
    st.sampled_from(["", "", "!", "/"]), joined(globs, "/", 5), st.sampled_from(["", "", "/"])
).map("".join)
paths = joined(joined(st.sampled_from("aab-*"), "", 4), "/", 6)


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(st.lists(patterns, min_size=1, max_size=3), st.lists(paths, min_size=5, max_size=10))
def test_the_same_files_match_as_with_backtracking(lines, files):
    ours, theirs = compile_patterns("ignore", lines), GitIgnoreSpec.from_lines(lines)
    for path in (*files, *(f"{file}/" for file in files)):
        assert ours.match_file(path) == theirs.match_file(path), path


@pytest.mark.parametrize(
    ("pattern", "start", "end"),
    [
        ("*-" * 30 + "*.bak", "-" * 250, ".bak"),
        ("*?" * 30 + "*.bak", "-" * 250, ".bak"),
        ("**/a*a*a/" * 15 + "b", "aaaaa/" * 600, "b"),
    ],
    ids=["stars", "any", "folders"],
)
def test_a_name_that_backtracking_would_never_finish_with(pattern, start, end):
    spec = compile_patterns("ignore", [pattern])
    assert spec.match_file(start + end) and not spec.match_file(start + "x")


def test_a_wrong_pattern_names_its_key():
    with pytest.raises(ConfigError, match="include: "):
        compile_patterns("include", ["a\\"])
