from hypothesis import given, settings
from hypothesis import strategies as st

from archond.triggers.watch import Watch
from archond.triggers.watch.settling import Settling
from archond.triggers.watch.tree import FileChange


def firings(writes, writer_of=lambda path, now: "none", **keys):
    """`writes` has the seconds at which each file changes. Gives the files fired at each second."""
    settling = Settling(Watch(name="w", binding="b", path="/", **keys))
    changes, fired = {}, {}
    for now in range(200):
        written = {path: FileChange(None, str(now)) for path in writes if now in writes[path]}
        changes |= written
        if written or now >= settling.next_look or now % 5 == 0:
            for path in settling.finished(changes, now, lambda path: writer_of(path, now)):  # noqa: B023
                fired.setdefault(now, []).append(path)
                del changes[path]
    return fired


def test_files_that_change_together_fire_together_unless_each():
    writes = {"a": [0], "b": [1, 2], "c": [3]}
    assert firings(writes) == {5: ["a", "b", "c"]}
    assert firings(writes, each=True) == {2: ["a"], 4: ["b"], 5: ["c"]}


def test_a_burst_without_end_still_fires_its_finished_files():
    fired = firings({f"{second:03}": [second] for second in range(100)})
    assert min(fired) == 20 and fired[20] == [f"{second:03}" for second in range(19)]


def test_a_file_whose_writer_is_unknown_rests_much_longer():
    assert firings({"a": [0, 50]}, lambda path, now: "unknown") == {110: ["a"]}


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.dictionaries(st.sampled_from("abcde"), st.sets(st.integers(0, 90), min_size=1)),
    st.booleans(),
)
def test_a_file_that_is_open_from_its_first_write_to_its_last_fires_once_soon_after(writes, each):
    fired = firings(
        writes, lambda path, now: "open" if now < max(writes[path]) else "none", each=each
    )
    times = [(path, now) for now, paths in fired.items() for path in paths]
    assert sorted(path for path, _ in times) == sorted(writes)
    assert all(2 <= now - max(writes[path]) <= 20 for path, now in times)
