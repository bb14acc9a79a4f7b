import os
import select
import shutil
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archond.errors import ConfigError
from archond.triggers.watch import Watch
from archond.triggers.watch.file_events import Watchfiles, open_events
from archond.triggers.watch.tree import Tree


def write(path, text="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


class Watched:
    """A tree that is listed again only where the kernel says so."""

    def __init__(self, path, opener=open_events, **keys):
        trigger = Watch(name="w", binding="b", path=str(path), **keys)
        self.tree = Tree(trigger, path / "home")
        self.events = opener(self.tree)
        self.tree.refresh([""], self.events)
        self.tree.take_changes()

    def changes(self):
        self.tree.refresh(self.events.take(), self.events)
        event = self.tree.describe(self.tree.take_changes())
        return {
            os.path.relpath(path, event["root"]): kind
            for kind in ("added", "modified", "removed")
            for path in event[kind]
        }

    def soon(self):
        while not (changes := self.changes()):
            select.select([self.events], [], [])
        return changes

    def close(self):
        self.events.close()


linux = pytest.mark.skipif(os.uname().sysname != "Linux", reason="reads inotify synchronously")


@linux
@pytest.mark.parametrize("single_file", [False, True])
def test_each_editors_way_of_saving_is_one_modification(tmp_path, single_file):
    write(note := tmp_path / "note.md")
    with closing(Watched(note if single_file else tmp_path)) as watched:
        for _ in range(3):
            write(tmp_path / ".note.md.swp")
            write(tmp_path / "4913")
            watched.tree.refresh(watched.events.take(), watched.events)
            (tmp_path / "4913").unlink()
            text = note.rename(tmp_path / "note.md~").read_text()
            watched.tree.refresh(watched.events.take(), watched.events)
            write(tmp_path / "sedX1", text + "y")
            (tmp_path / "sedX1").replace(note)
            assert watched.changes() == {"note.md": "modified"}
        note.read_text()
        assert watched.changes() == {}


@linux
def test_patterns_choose_the_files_and_ignored_folders_are_not_entered(tmp_path):
    with closing(Watched(tmp_path, include=["*.csv"], ignore=["node_modules", "/old"])) as watched:
        for path in ("a.csv", "a.txt", "x/old/b.csv", "old/c.csv", "x/node_modules/d/e.csv"):
            write(tmp_path / path)
        write(tmp_path / ".git/f.csv")
        write(tmp_path / "home/logs/g.csv")
        assert watched.changes() == {"a.csv": "added", "x/old/b.csv": "added"}
        assert sorted(watched.tree.folders()) == ["", "x/", "x/old/"]


@linux
def test_odd_names_and_links_do_no_harm(tmp_path):
    with closing(Watched(tmp_path, recursive=False)) as watched:
        write(tmp_path / os.fsdecode(b"caf\xe9\n$(x)"))
        write(tmp_path / "below/file")
        (tmp_path / "loop").symlink_to(tmp_path)
        assert watched.changes() == {"caf\\xe9\n$(x)": "added", "loop": "added"}


@linux
def test_a_root_that_vanishes_is_a_problem_and_not_a_change(tmp_path):
    write(tmp_path / "in/a")
    with closing(Watched(tmp_path / "in")) as watched:
        shutil.rmtree(tmp_path / "in")
        with pytest.raises(ConfigError, match="does not exist"):
            watched.changes()


def test_the_recursive_watcher_of_other_systems(tmp_path):
    write(tmp_path / "deep/er/a")
    with closing(Watched(tmp_path, Watchfiles)) as watched:
        write(tmp_path / "deep/er/a")
        assert watched.soon() == {"deep/er/a": "modified"}
        write(tmp_path / "b")
        assert watched.soon() == {"b": "added"}


folders = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map("/".join)


@linux
@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from("wwmmrl"), folders, folders), max_size=25))
def test_events_alone_keep_the_tree_true(tmp_path_factory, steps):
    root = tmp_path_factory.mktemp("tree")

    def on_disk():
        return {
            str(f.relative_to(root)): (f.stat().st_size, f.stat().st_mtime_ns)
            for f in root.rglob("f")
        }

    with closing(Watched(root)) as watched:
        before = {}
        for number, (verb, one, other) in enumerate([*steps, ("l", "", "")]):
            source, target = root / one, root / other
            if verb == "w":
                write(source / "f", "x" * 2 ** (number % 12))
            elif verb == "r":
                shutil.rmtree(source, ignore_errors=True)
            elif verb == "m" and source.exists() and not target.is_relative_to(source):
                aside = source.rename(root / "aside")
                shutil.rmtree(target, ignore_errors=True)
                target.parent.mkdir(parents=True, exist_ok=True)
                aside.rename(target)
            elif verb == "l":
                after = on_disk()
                differing = {path for path in before | after if before.get(path) != after.get(path)}
                assert set(watched.changes()) == differing
                before = after


def test_the_home_itself_is_refused_under_any_name(tmp_path):
    write(tmp_path / "home/archond.db")
    (tmp_path / "link").symlink_to(tmp_path / "home")
    with pytest.raises(ConfigError, match="is ARCHON_HOME"):
        Tree(Watch(name="w", binding="b", path=str(tmp_path / "link")), tmp_path / "home")
