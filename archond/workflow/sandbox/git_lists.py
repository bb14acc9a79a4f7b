"""Showing an agent the files of ignore rules and attributes that git's settings name. Blocking.

They are usually in the hidden home. Without them, its `git add -A` would take what the operator's
git ignores.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from archond.model.plan import Plan
from archond.workflow.sandbox import private_home
from archond.workflow.sandbox.access import Access, within
from archond.workflow.sandbox.git.config import Setting
from archond.workflow.sandbox.git.folders import GitSettings
from archond.workflow.sandbox.git.ignoring import EXCLUDES
from archond.workflow.sandbox.obeyed import Obeyed

_USUAL_NAMES = {EXCLUDES: "ignore", "core.attributesfile": "attributes"}


class GitLists:
    def __init__(self, access: Access, plan: Plan, trusted: Mapping[str, str]) -> None:
        self._access, self._user = access, private_home.user_home(trusted)
        self._usual = Path(trusted.get("XDG_CONFIG_HOME") or self._user / ".config", "git")
        self._secret = set(access.hidden) - private_home.homes(trusted)
        self._exposed = [Path(plan.project), Path(plan.working_path)]

    def lend(self, settings: GitSettings) -> list[Setting]:
        """Show those that hold in every repository, and give the settings that name them."""
        shared = dict(settings.machines + settings.operators)
        lent = [Setting(key, shared.get(key, self._usual_for(key))) for key in _USUAL_NAMES]
        for _, value in lent:
            self._show(self._place(value, self._exposed[-1]))
        return lent

    def show(self, settings: GitSettings, top: Path) -> Path | None:
        """Those of a repository whose settings are no agent's.

        Give its excludes file, or None if the agent can't be shown that.
        """
        values = {key: settings.value(key, self._usual_for(key)) for key in _USUAL_NAMES}
        places = {key: self._place(value, top) for key, value in values.items()}
        shown = {key: place for key, place in places.items() if self._show(place)}
        return shown.get(EXCLUDES)

    def _usual_for(self, key: str) -> str:
        return str(self._usual / _USUAL_NAMES[key])

    def _place(self, value: str, top: Path) -> Path:
        path = self._user / value[2:] if value.startswith("~/") else os.path.expanduser(value)  # noqa: PTH111
        return Path(os.path.normpath(top / path))

    def _show(self, name: Path) -> bool:
        """Say whether the agent finds there what git finds outside."""
        if not os.path.isfile(name):  # noqa: PTH113 (it never raises)
            return True
        access, (_, file, links) = self._access, Obeyed.at(name)
        # Where an agent can write, it could leave a link that brings anything into sight.
        exposed = [*self._exposed, *access.all_writable()]
        is_safe = not (within(file, self._secret) or any(within(each, exposed) for each in links))
        if is_safe and not access.shows(name):
            access.readable.append(name)
            return access.shows(name)
        if is_safe and not access.shows(file):
            access.readable.append(file)
        return all(map(access.shows, (name, file, *links)))
