"""A confined program's own folder, furnished from the operator's. Blocking.

The real one stays out of reach: a hook planted in it would run in the operator's next session.
"""

from collections.abc import Mapping
from pathlib import Path

from archond.model.base import Record
from archond.workflow.sandbox.access import Access, Loan
from archond.workflow.sandbox.private_home import user_home
from archond.workflow.sandbox.warden.login import Login


class OwnFolder(Record, frozen=True):
    """Where a program keeps its settings, its login and its conversations."""

    variable: str
    default: str
    """Below the user's home folder."""
    lent: tuple[str, ...]
    login: str
    renew: tuple[str, ...]
    """Arguments with which the program renews its login if that is due, and calls no model."""
    keys: tuple[str, ...]
    """The variables that it would use in place of that login."""
    read_by_commands: tuple[str, ...] = ()
    """What its own sandbox must show of the real folder."""

    def real(self, trusted: Mapping[str, str]) -> Path:
        moved = trusted.get(self.variable)
        return Path(moved) if moved else user_home(trusted) / self.default

    def lend(self, access: Access, state: Path, trusted: Mapping[str, str]) -> None:
        access.writable.append(state)
        for source in filter(Path.exists, (self.real(trusted) / name for name in self.lent)):
            if (target := state / source.name).is_symlink():
                target.unlink()  # An earlier turn's. The mount would follow it.
            access.loans.append(Loan(source, target, writable=False))
            if source.is_dir():
                # Plugins are known by their full paths, and a skill may be a link into dotfiles.
                links = [entry for entry in source.iterdir() if entry.is_symlink()]
                access.readable += [path.resolve() for path in (source, *links)]

    def login_for(
        self,
        name: str,
        program: Path,
        state: Path,
        env: Mapping[str, str],
        trusted: Mapping[str, str],
    ) -> Login | None:
        real = self.real(trusted) / self.login
        if any(map(env.get, self.keys)) or not real.exists():
            return None
        outside = {key: value for key, value in trusted.items() if key not in self.keys}
        return Login(name, str(real), str(state / self.login), [str(program), *self.renew], outside)
