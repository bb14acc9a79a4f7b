"""Making a view, and sharing it among the turns that overlap in one run. Blocking."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from archond.errors import Invalid
from archond.model.base import Record, new_id
from archond.system.folders import discard, locked
from archond.text import some
from archond.workflow.sandbox import saving
from archond.workflow.sandbox.access import Access, Loan, within
from archond.workflow.sandbox.git import config, index
from archond.workflow.sandbox.git.carrying import CHECKOUT_FILE, UNFINISHED, CarryOver
from archond.workflow.sandbox.git.folders import SYMBOLIC, GitFolders, GitSettings
from archond.workflow.sandbox.git.held import HeldPaths
from archond.workflow.sandbox.git.ignoring import OWN_EXCLUDES, IgnoreRules, own_excludes_of
from archond.workflow.sandbox.git.objects import bring_objects
from archond.workflow.sandbox.git.reading import Files, files_in, read_files, refs_in

_BORROWED = Path("/run/archon-git")
_NOT_FOR_THE_VIEW = ("extensions.refstorage", "extensions.worktreeconfig")
_OF_ONE_CHECKOUT = ("refs/bisect/", "refs/rewritten/", "refs/worktree/")


class GitView(Record, frozen=True):
    real: GitFolders
    folder: Path
    obeyed: list[Path] = []
    """Its hooks and included settings. The agent can stage even those that it can't write."""

    @classmethod
    def join(
        cls,
        real: GitFolders,
        settings: GitSettings,
        obeyed: list[Path],
        turn: Path,
        *,
        rules: IgnoreRules,
        unskipped: list[str],
    ) -> "GitView":
        """Agents that work side by side in a checkout must see each other's commits.

        `turn` is the turn's own folder. `unskipped` are stale files that the agent sees up to date.
        """
        parent, user = turn.parent, turn.name
        with locked(parent):
            refs = real.refs()
            name = f"git-{hashlib.sha256(bytes(real.own)).hexdigest()[:8]}"
            views = (cls(real, users.parent, obeyed) for users in parent.glob(f"{name}-*/users"))
            view = next((each for each in views if each._is_current(refs)), None)
            if view is None:
                view = cls(real, parent / f"{name}-{new_id()[:8]}", obeyed)
                view._make(refs, settings, rules, unskipped)
            (view.folder / "users" / user).touch()
        return view

    def mount(self, access: Access) -> None:
        real = self.real
        access.loans.append(Loan(self.files, real.common, writable=True))
        # Git LFS looks beside the borrowed objects.
        borrowed = [(real.common / name, self._borrowed / name) for name in ("objects", "lfs")]
        # One that is checked out gets a view of its own over this.
        modules = [(each, each) for each in real.modules() if not within(each, access.opened)]
        for source, target in (*borrowed, *modules):
            if source.is_dir():
                access.loans.append(Loan(source, target, writable=False))
        with suppress(FileNotFoundError):
            lines = os.fsdecode((real.common / "objects/info/alternates").read_bytes()).split("\n")
            access.readable += [Path(line) for line in lines if line.startswith("/")]

    def leave(self, user: str, held: HeldPaths) -> CarryOver:
        """Carry over what has changed. If that fails the view stays, with all that is in it."""
        held = held._replace(paths=[*held.paths, *self.obeyed])
        with locked(self.folder.parent):
            carried = CarryOver(self.real, self._own, held)
            if not (mark := self.folder / "users" / user).exists():
                return carried
            is_shared = [mark] != list(mark.parent.iterdir())
            try:
                # Objects last: git writes them before whatever refers to them.
                files, index_time = read_files(self.files, self._own)
                bring_objects(self.files, self.real)
                index.bring_shared_halves(self.real, files, self._own)
                before = self._carried()
                withheld = self._withhold_gitlinks(before, files, mark)
                if files != before or not self._has_same_tables():
                    rules = saving.load(IgnoreRules, self.folder / "rules")
                    carried.apply(before, files, index_time, rules)
            except (Invalid, OSError) as error:
                shutil.rmtree(mark.parent)
                carried.problems.append(f"{error}. The agent's git folder is kept in {self.files}")
                return carried
            if withheld and not is_shared:  # Else the last to leave this view stages them.
                carried.problems.append(
                    f"The new submodule {some(withheld)} is not staged, since another turn is at"
                    f" work in {self.real.top} (`git add` it once that has ended)"
                )
            if is_shared:
                self._note_carried(files)
                mark.unlink()
            else:
                shutil.rmtree(mark.parent)
                discard(self.folder)
        return carried

    @property
    def files(self) -> Path:
        return self.folder / "git"

    @property
    def _borrowed(self) -> Path:
        return _BORROWED / self.folder.name

    @property
    def _own(self) -> str:
        """What the paths of this checkout's own files begin with."""
        return "" if self.real.own == self.real.common else f"worktrees/{self.real.own.name}/"

    def _withhold_gitlinks(self, before: Files, files: Files, mark: Path) -> set[str]:
        """Take the new ones out of the index in `files`, if any other turn is in this checkout.

        That turn can write there, and git would obey a `.git` of its making.
        """
        staged, name = f"{self._own}index", self.folder.name.rpartition("-")[0]
        if files.get(staged) == before.get(staged):
            return set()
        new = index.new_gitlinks(self.real, files.get(staged))
        marks = self.folder.parents[1].glob(f"*/{name}-*/users/*")  # Of all the project's runs.
        if not new or all(each == mark for each in marks):
            return set()
        files[staged] = index.edited(self.real, files[staged], dict.fromkeys(new, ()))
        return new

    def _carried(self) -> Files:
        """The files as they were when the repository last agreed with them."""
        saved = msgspec.msgpack.decode((self.folder / "carried").read_bytes())
        return {os.fsdecode(path): content for path, content in saved}

    def _note_carried(self, files: Files) -> None:
        saved = [(os.fsencode(path), content) for path, content in files.items()]
        (self.folder / "carried.new").write_bytes(msgspec.msgpack.encode(saved))
        (self.folder / "carried.new").replace(self.folder / "carried")

    def _tables(self) -> bytes:
        return (self.real.own / "reftable/tables.list").read_bytes()

    def _has_same_tables(self) -> bool:
        """With a reftable, even a look at HEAD takes a run of git."""
        with suppress(FileNotFoundError):
            return (self.folder / "tables").read_bytes() == self._tables()
        return False

    def _is_current(self, refs: dict[str, str]) -> bool:
        """Whether nothing else has moved the checkout since."""
        files = self._carried()
        known = refs_in(files, self._own)
        names = ("HEAD", refs["HEAD"].removeprefix(SYMBOLIC))
        return all(known.get(name) == refs.get(name) for name in names) and not index.changes(
            self.real, index.of(self.real), files.get(f"{self._own}index")
        )

    def _make(
        self, refs: dict[str, str], settings: GitSettings, rules: IgnoreRules, unskipped: list[str]
    ) -> None:
        real, own = self.real, self._own
        for name in ("refs/heads", "refs/tags", "objects/pack", "hooks", "info"):
            (self.files / name).mkdir(parents=True)
        for path in self._to_copy(refs["HEAD"].removeprefix(f"{SYMBOLIC}refs/heads/")):
            with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                status = (source := real.common / path).lstat()
                (target := self.files / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target, follow_symlinks=False)
                if not target.is_symlink():
                    target.chmod(status.st_mode | 0o600)
                    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
        kept = [each for each in settings.repositorys if each.key not in _NOT_FOR_THE_VIEW]
        written = self._out_of_reftable(refs) if real.has_reftable else {}
        written |= {"config": config.as_file(kept), **_ref_files(refs, own)}
        written["objects/info/alternates"] = bytes(self._borrowed / "objects") + b"\n"
        if excludes := own_excludes_of(real):  # It may be a link into the home.
            written[OWN_EXCLUDES] = excludes
        for path, content in written.items():
            (self.files / path).parent.mkdir(parents=True, exist_ok=True)
            (self.files / path).write_bytes(content)
        self._note_carried(read_files(self.files, own)[0])
        if unskipped:  # As if by the agent, so that they are looked at again after the turn.
            status = (file := self.files / f"{own}index").stat()
            file.write_bytes(index.unskipped(real, file.read_bytes(), unskipped))
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        if real.has_reftable:
            (self.folder / "tables").write_bytes(self._tables())
        saving.save(rules, self.folder / "rules")
        (self.folder / "users").mkdir()

    def _out_of_reftable(self, refs: dict[str, str]) -> Files:
        """What would otherwise be copied: the other checkouts' HEADs, and the list of stashes."""
        real, heads = self.real, self.real.heads()
        texts = {"HEAD": next(iter(heads.values()))}
        for link in self.files.glob("worktrees/*/gitdir"):
            checkout = Path(os.fsdecode(link.read_bytes()).removesuffix("\n")).parent
            texts[f"worktrees/{link.parent.name}/HEAD"] = heads.get(checkout, "")
        if "refs/stash" in refs:
            entries = real.git("stash", "list", "--format=%H %cn <%ce> %ct +0000%x09%gs")
            none = "0" * len(refs["refs/stash"])
            oldest_first = reversed(entries.split("\n")[:-1])
            texts["logs/refs/stash"] = "\n".join(f"{none} {entry}" for entry in oldest_first)
        return {path: os.fsencode(f"{text}\n") for path, text in texts.items() if text}

    def _to_copy(self, branch: str) -> Iterator[str]:
        real, own = self.real, self._own
        for path, _ in files_in(real.own, lambda folder: folder in (*UNFINISHED, "info")):
            is_needed = path.startswith((*UNFINISHED, "info/")) or index.SHARED_HALF.fullmatch(path)
            if is_needed or CHECKOUT_FILE.fullmatch(path):
                yield own + path
        yield from (f"{own}index", f"{own}logs/HEAD", "shallow", "logs/refs/stash")
        if own:
            yield from ("HEAD", "info/attributes")
        # Only the reflogs that `git pull --rebase` and `@{1}` read, as there may be thousands.
        yield f"logs/refs/heads/{branch}"
        yield from (
            f"logs/refs/remotes/{n}/{branch}" for n in _in(real.common / "logs/refs/remotes")
        )
        yield from (f"hooks/{n}" for n in _in(real.common / "hooks") if not n.endswith(".sample"))
        # So that git knows which branches are checked out elsewhere.
        for name in _in(real.common / "worktrees"):
            yield from (f"worktrees/{name}/{file}" for file in ("HEAD", "commondir", "gitdir"))


def _ref_files(refs: dict[str, str], own: str) -> Files:
    files, packed = {}, []
    for name, value in refs.items():
        is_own = name == "HEAD" or name.startswith(_OF_ONE_CHECKOUT)
        if is_own or value.startswith(SYMBOLIC):
            files[own + name if is_own else name] = os.fsencode(f"{value}\n")
        else:
            packed.append(f"{value} {name}\n")
    return files | {"packed-refs": os.fsencode("".join(packed))}


def _in(folder: Path) -> list[str]:
    return [entry.name for entry in folder.iterdir()] if folder.is_dir() else []
