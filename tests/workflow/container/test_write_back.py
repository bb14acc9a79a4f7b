"""Comparing and writing back, on layers that the kernel's overlay wrote."""

import os
import random
import stat
import subprocess

import pytest

from archond.model.masking.masker import Masker
from archond.workflow.container import baseline, write_back
from archond.workflow.container.choosing import chosen, pending_changes
from archond.workflow.container.review import review, summary
from archond.workflow.container.write_back import ChangedMeanwhile
from archond.workflow.sandbox.access import made
from tests.support.programs import need

ROUNDS = int(os.environ.get("ARCHON_TEST_SIZE", 6))


class Box:
    def __init__(self, top, before=":"):
        self.folder, self.layer, self.work = (made(top / n) for n in ("folder", "layer", "work"))
        self.outside(before)
        self.baseline = baseline.take(self.folder)

    def outside(self, script):
        bash(script, self.folder)

    def inside(self, script):
        overlay = "--overlay-src", self.folder, "--overlay", self.layer, self.work, self.folder
        walls = "--unshare-user", "--dev-bind", "/", "/", *overlay, "--chdir", self.folder
        bash(script, "/", need("bwrap"), *walls)

    def changes(self):
        return pending_changes(self.folder, self.layer, self.baseline)

    def write_back(self, changes=None, *, overwrite=True):
        changes = changes or chosen(self.changes(), overwrite=overwrite)
        write_back.write_back(self.folder, self.layer, changes)

    def texts(self):
        return {path: text for path, (_, text) in tree(self.folder).items() if text}

    def review(self, secrets=()):
        return review(self.folder, self.layer, self.changes(), Masker(secrets))

    def lines(self):
        return summary(self.review()).splitlines()[1:]


def bash(script, cwd, *wrapper):
    subprocess.run([*wrapper, "bash", "-c", f"umask 022; {script}"], cwd=cwd, check=True)


def tree(folder):
    def content(path):
        return path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()

    return {
        path: (stat.filemode(stamp.mode), content(folder / path))
        for path, stamp in baseline.take(folder).items()
    }


def any_edits(dice, count):
    """On so few names that they meet. A link leads nowhere, so that all edits stay plain."""

    def edit():
        a, b = ("/".join(dice.choices("abc", k=dice.randint(1, 3))) for _ in "ab")
        return dice.choice(
            [
                f"mkdir -p $(dirname {a}) && echo {dice.random()} > {a}",
                f"mkdir -p $(dirname {a}) && echo more >> {a}",
                f"mkdir -p {a}",
                f"rm -rf {a}",
                f"rm -rf {a} && mkdir {a}",
                f"rm -rf {a} && echo file > {a}",
                f"ln -sfT no/where {a}",
                f"chmod 750 {a}",
                f"test ! -e {b} && mv -T {a} {b}",
            ]
        )

    return "exec 2>/dev/null; " + "; ".join(edit() for _ in range(count)) + "; true"


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_the_folder_ends_as_if_edited_in_place_wherever_write_back_stops(tmp_path, seed):
    dice = random.Random(seed)
    before, edits = any_edits(dice, 25), any_edits(dice, 15)
    box, direct = Box(tmp_path, before), made(tmp_path / "direct")
    bash(before, direct)
    untouched = tree(direct)
    bash(edits, direct)
    box.inside(edits)
    assert tree(box.folder) == untouched

    for _ in range(100):
        if not (changes := box.changes()):
            break
        assert not any(each.conflict or each.left_out for each in changes)
        box.write_back(changes[: dice.randint(1, len(changes))])
    assert tree(box.folder) == tree(direct)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_keeping_conflicts_loses_nothing_that_both_sides_still_have(tmp_path, seed):
    dice = random.Random(seed)
    names = [f"{folder}{name}" for folder in ("", "x/", "y/") for name in "abc"]
    box = Box(tmp_path, "mkdir x y; " + "; ".join(f"echo {n} > {n}" for n in dice.sample(names, 5)))
    box.inside(
        "".join("mv -n {} {} 2>&-; ".format(*dice.sample(names, 2)) for _ in range(15)) + ":"
    )
    box.outside("; ".join(f"echo mine {name} >> {name}" for name in dice.sample(names, 3)))
    before = set(box.texts().values())
    box.write_back(overwrite=False)
    assert before <= set(box.texts().values())


def test_moves_are_shown_as_such_after_what_is_deleted(tmp_path):
    box = Box(tmp_path, "mkdir in; for n in a b c z; do echo $n > in/$n; done; touch in/empty e")
    box.outside("echo late > in/late")
    box.inside("mv in/a A; mv in/b in/c; rm in/z e; mv in out; touch f")
    assert summary(box.review()).splitlines() == [
        "1 added, 3 deleted, 4 moved:",
        *("- e", "- in/c", "- in/z", "+ f"),
        *("> in/a → A", "> in/b → out/c", "> in/empty → out/empty", "> in/late → out/late"),
    ]


def test_a_moved_file_stays_if_it_does_not_arrive(tmp_path):
    box = Box(tmp_path, "mkdir -p in app/.git/hooks; echo bill > in/a; echo b > b; ln -s /etc far")
    box.outside("echo remote > app/.git/config; echo lint > app/.git/hooks/pre-commit")
    box.baseline = baseline.take(box.folder)
    before = box.texts()
    box.inside("mkdir out; mv in/a b app far out; rmdir in")
    box.outside("mkdir out; echo mine > out/a")
    box.write_back(overwrite=False)
    assert box.texts() == {"out/b": before.pop("b"), "out/a": b"mine\n", **before}


def test_a_crash_within_a_file_leaves_the_old_one_and_in_the_end_no_litter(tmp_path):
    box = Box(tmp_path, "mkdir d; echo old > d/f")
    box.inside("rm -r d; mkdir d; echo new > d/f")
    box.outside(f"echo ne > d/{write_back.STAGED}")
    assert box.lines() == ["~ d/f"]
    box.write_back()
    assert tree(box.folder) == {"d": ("drwxr-xr-x", False), "d/f": ("-rw-r--r--", b"new\n")}


def test_the_review_names_each_change_with_its_diff(tmp_path):
    box = Box(tmp_path, "mkdir gone; echo x > gone/f; seq 9 > n; echo s > same; echo s > mode")
    box.inside(
        "rm -r gone; sed -i s/5/five/ n; touch same; chmod 4755 mode; mkdir empty; ln -s n link; "
        "printf 'a\\0' > bin; printf 'key=hunter2hunter2' > $'two\\n+ lines\\xff'; seq 99999 > long"
    )
    assert box.lines() == [
        "- gone/f",
        "~ mode (mode 644 to 755)",
        "~ n",
        "+ bin (binary, 2 bytes)",
        "+ empty/",
        "+ link (link to n)",
        "+ long (too long to compare, 588,888 bytes)",
        "+ two\\n+ lines\\udcff",
    ]
    found = box.review((("KEY", b"hunter2hunter2"),))
    assert (found.added, found.changed, found.deleted) == (5, 2, 1)
    assert found.files[2].diff == "@@ -2,7 +2,7 @@\n 2\n 3\n 4\n-5\n+five\n 6\n 7\n 8\n"
    assert found.files[-1].diff == "@@ -0,0 +1 @@\n+key=${KEY}\n\\ No newline at end of file\n"
    box.write_back()
    assert tree(box.folder)["mode"][0] == "-rwxr-xr-x"


def test_what_would_act_outside_is_left_out(tmp_path):
    box = Box(tmp_path, "git init -q --template= app; git init -q --bare --template= store")
    before = tree(box.folder)
    box.inside(
        "ln -s ../x up; ln -s /etc far; ln -s . here; ln -s here/.. round; mkfifo pipe; "
        "mkdir -p sub app/.git/hooks store/hooks; echo 'gitdir: ../x' > sub/.GIT; "
        "ln -s ../app sub/fine; echo x | tee -a app/.git/{config,hooks/pre-commit,index} "
        "app/.git/objects/info/alternates store/hooks/update >/dev/null"
    )
    assert box.review().left_out == 9
    box.write_back()
    assert dict(tree(box.folder).items() - before.items()).keys() == {
        *("here", "sub", "sub/fine", "app/.git/index")
    }


def test_no_link_in_the_folder_is_followed(tmp_path):
    (outside := made(tmp_path / "outside")).joinpath("f").write_text("safe")
    box = Box(tmp_path, f"ln -s {outside} was; ln -s {outside}/f file; mkdir will; echo x > will/f")
    box.inside("rm was file; mkdir was; echo new | tee was/f file will/f will/g >/dev/null")
    compared = box.changes()
    box.outside(f"rm -r will; ln -s {outside} will")
    with pytest.raises(ChangedMeanwhile, match="will/g"):
        box.write_back(compared)
    assert "- will (changed in the folder meanwhile)" in box.lines()
    box.write_back()
    assert tree(outside) == {"f": ("-rw-r--r--", b"safe")}
    assert (box.folder / "was/f").read_text() == (box.folder / "will/g").read_text() == "new\n"


def test_what_changed_meanwhile_is_a_conflict_and_can_be_kept(tmp_path):
    box = Box(tmp_path, "mkdir d; echo 0 | tee both gone doomed d/f ours theirs >/dev/null")
    box.inside("echo 1 | tee both gone new ours alike >/dev/null; rm -r doomed d; echo 1 > d")
    box.outside("echo 2 | tee both doomed new theirs d/late >/dev/null; rm gone; echo 1 > alike")
    conflicts = {each.path for each in box.changes() if each.conflict}
    assert conflicts == {"both", "gone", "doomed", "new", "d/late"}
    box.write_back(overwrite=False)
    assert {path: text for path, (_, text) in tree(box.folder).items()} == {
        **dict.fromkeys(["both", "doomed", "new", "theirs", "d/late"], b"2\n"),
        **dict.fromkeys(["ours", "alike"], b"1\n"),
        "d": False,
    }


def test_it_stops_at_a_file_that_changes_after_the_comparison(tmp_path):
    box = Box(tmp_path, "echo 0 | tee a b c >/dev/null; ln a twin")
    box.inside("echo 1 | tee a b c >/dev/null")
    compared = box.changes()
    box.outside("echo mine > b; rm twin")
    with pytest.raises(ChangedMeanwhile, match="b"):
        box.write_back(compared)
    assert {path: text for path, (_, text) in tree(box.folder).items()} == {
        "a": b"1\n",
        "b": b"mine\n",
        "c": b"0\n",
    }


def test_a_replaced_file_keeps_its_own_attributes_and_takes_none_from_the_layer(tmp_path):
    box = Box(tmp_path, "echo old > a")
    os.setxattr(box.folder / "a", "user.tag", b"paid")
    box.baseline = baseline.take(box.folder)
    box.inside("echo new > c; mv c a")
    os.setxattr(box.layer / "a", "user.other", b"x")
    box.write_back()
    assert box.texts() == {"a": b"new\n"} and os.listxattr(box.folder / "a") == ["user.tag"]
