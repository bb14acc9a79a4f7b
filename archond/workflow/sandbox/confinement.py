"""Putting together what an agent gets for one turn. Blocking."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from archond.config.home import Home
from archond.config.settings import Agents
from archond.model.run import Run
from archond.system import platform
from archond.workflow.sandbox import bubblewrap, grants, new_repositories, private_home
from archond.workflow.sandbox.access import Overlay, made, within
from archond.workflow.sandbox.aftermath import NOTES, Aftermath
from archond.workflow.sandbox.command import ProgramCall, confined, proxy_port
from archond.workflow.sandbox.git import config
from archond.workflow.sandbox.git.config import Setting
from archond.workflow.sandbox.git.folders import GitFolders, GitSettings
from archond.workflow.sandbox.git.view import GitView
from archond.workflow.sandbox.network import HostPort, Network
from archond.workflow.sandbox.traps import TrapGuard
from archond.workflow.sandbox.walls import access_for, put_in_container, show_unless_home
from archond.workflow.sandbox.warden.login import Login

_CACHE_VARIABLES = ("XDG_CACHE_HOME", "npm_config_cache", "CARGO_HOME", "GOCACHE", "GOMODCACHE")


class Confinement:
    def __init__(
        self,
        home: Home,
        run: Run,
        agents: Agents,
        *,
        trusted: Mapping[str, str],
        folder: Path,
        programs: Iterable[Path] = (),
        needed: Iterable[HostPort] = (),
    ) -> None:
        """`needed` are the hosts that it reaches under any policy. See `access_for`."""
        self.access = access_for(
            home, run, agents, trusted=trusted, folder=folder, programs=programs
        )
        self.env = {"HOME": trusted.get("HOME") or str(Path.home())}
        """What is set over the program's other variables."""
        self.secrets: dict[str, str] = {}
        """Those among them that the run's log does not know yet."""
        self._run, self._agents, self._trusted, self._folder = run, agents, trusted, folder
        self._working, self._user = Path(run.plan.working_path), private_home.user_home(trusted)
        self._tools = made(folder / "tools")
        self.access.writable.append(self._tools)
        self._settings = GitSettings.of(self._working)
        self.remotes = self._settings.remotes()
        ssh_hosts = grants.ssh_hosts(self.remotes, self._user, trusted)
        hosts = [remote.host for remote in self.remotes if remote.host and not remote.uses_ssh]
        hosts += [each.host for each in ssh_hosts]
        hosts += grants.gh_hosts(trusted) if "gh" in agents.allow else []
        self.network = Network.of(
            agents.network, [*needed, *(hosts if agents.network != "none" else ())]
        )
        self._give_git_settings()
        self._give_ssh(ssh_hosts)
        if not platform.HAS_NAMESPACES:
            self.env |= {name: str(self._tools / name.lower()) for name in _CACHE_VARIABLES}

    def guard_checkout(self) -> Aftermath:
        """Let git work and nothing be planted. What is to do afterwards is saved."""
        run, access, working = self._run, self.access, self._working
        if run.plan.container:  # Its write-back decides what may come out.
            put_in_container(access, run.plan)
            return self._saved(TrapGuard.before(working, access), [], [], None)
        # An agent that is at work here may have made a `.git`, which must not count as the user's.
        beside = next(Aftermath.all_in(self._folder.parent), None)
        real = beside.views[0].real if beside and beside.views else GitFolders.of(working)
        if real and beside and within(real.top, [working]):
            real = real if real.top / ".git" in beside.guard.repositories else None
        if real and not show_unless_home(access, real.top, self._trusted):
            real = None
        project = Path(run.plan.project)
        archon = project / ".archon" if project.is_relative_to(working) else None
        checkouts = [(real, self._settings), *real.submodules()] if real else []
        # `.archon` holds the variables and the workflows of later runs.
        obeyed = [*filter(None, [archon]), *(p for c in checkouts for p in self._run_by_git(*c))]
        held = self._hold([path for path in obeyed if not within(path, access.opened)])
        views = self._open_git(checkouts) if real else []
        guard = TrapGuard.before(working, access)
        for path in new_repositories.of_the_run(self._folder.parent):
            guard.repositories.pop(path, None)
        if beside:
            guard.repositories.clear()
            guard.repositories.update(beside.guard.repositories)
        is_open = [*access.opened, *(each.target for each in held)]
        access.guard(working, [path for path in guard.repositories if not within(path, is_open)])
        return self._saved(guard, views, held, archon)

    def _saved(
        self, guard: TrapGuard, views: list[GitView], held: list[Overlay], archon: Path | None
    ) -> Aftermath:
        aftermath = Aftermath(
            folder=self._folder,
            execution=self._run.execution_name,
            agents=self._agents,
            access=self.access,
            user_home=self._user,
            artifacts=made(self._run.artifacts_path),
            guard=guard,
            views=views,
            held=held,
            archon=archon,
        )
        aftermath.save()
        return aftermath

    def command(
        self, argv: Sequence[str], env: Mapping[str, str], login: Login | None = None
    ) -> ProgramCall:
        return confined(
            argv,
            self.access,
            cwd=str(self._working),
            env={**env, **self.env},
            network=self.network,
            notes=self._folder / NOTES,
            trusted=self._trusted,
            login=login,
        )

    def _run_by_git(self, real: GitFolders, settings: GitSettings) -> list[Path]:
        """The files in the checkout that the operator's git runs, or takes settings from."""
        # Husky's hooks are in `.husky/_`, and each runs its namesake in `.husky`.
        hooks = real.hooks.parent if real.hooks.name == "_" else real.hooks
        linked = [hook for hook in real.hooks.glob("*") if hook.is_symlink()]
        paths = (Path(os.path.realpath(each)) for each in (hooks, *linked, *settings.files))
        return [p for p in paths if self._working in p.parents and not within(p, [real.common])]

    def _hold(self, paths: list[Path]) -> list[Overlay]:
        access = self.access
        access.trusted += paths
        folders = [path for path in paths if path.is_dir() and not path.is_symlink()]
        folders = [f for f in folders if not within(f.parent, folders) and access.shows(f)]
        if not folders or not self._has_overlays():
            return []
        held = [Overlay(folder, self._folder / f"held-{n}") for n, folder in enumerate(folders)]
        access.overlays += held
        return held

    def _has_overlays(self) -> bool:
        return platform.HAS_NAMESPACES and bubblewrap.has_overlays(self._folder.parent.parent)

    def _open_git(self, checkouts: list[tuple[GitFolders, GitSettings]]) -> list[GitView]:
        """The first is the run's repository, and the others are its submodules."""
        access, (real, _) = self.access, checkouts[0]
        for remote in self.remotes:
            path = Path(os.path.normpath(real.top / remote.url.removeprefix("file://")))
            if not remote.host and not within(path, access.all_writable()) and path.is_dir():
                show_unless_home(access, path.resolve(), self._trusted)
        if within(real.common, access.opened):
            return []
        if platform.HAS_NAMESPACES:
            views = [
                GitView.join(each, settings, self._folder.parent, self._folder.name)
                for each, settings in checkouts
                if each is real
                or (self._working in each.top.parents and not within(each.common, access.opened))
            ]
            for view in views:
                view.mount(access)
            return views
        # Without mounts there is no view. A worktree's own files are apart from the config.
        access.readable.append(real.common)
        if real.own != real.common:
            made(real.common / "logs")
            (real.own / "config.worktree").touch()
            stores = [real.common / name for name in ("objects", "refs", "reftable", "logs", "lfs")]
            needed = [real.own, *filter(Path.is_dir, stores)]
            access.writable += needed
            access.shared += needed
            access.trusted += [real.own / n for n in ("modules", "rebase-merge", "sequencer")]
            kept = ("commondir", "gitdir", "config.worktree", "modules")
            access.readable += [real.own / name for name in kept]
        return []

    def _give_git_settings(self) -> None:
        settings = config.lendable(self._settings.operators)
        for key, value in settings:
            if key in ("core.excludesfile", "core.attributesfile", "core.hookspath"):
                path = self._user / value[2:] if value.startswith("~/") else Path(value)
                if path.is_absolute() and path.exists():
                    show_unless_home(self.access, path, self._trusted)
        if self.access.shows(own := self._user / ".gitconfig"):
            settings.append(Setting("include.path", str(own)))
        if "gh" in self._agents.allow:
            login = grants.gh_login(self._trusted)
            self.env |= login
            self.secrets |= {name: login[name] for name in grants.GH_VARIABLES if name in login}
            settings += grants.gh_settings(login)
        (file := self._tools / "gitconfig").write_bytes(config.as_file(settings))
        self.env["GIT_CONFIG_GLOBAL"] = str(file)

    def _give_ssh(self, hosts: list[grants.SshHost]) -> None:
        known = self._user / ".ssh/known_hosts"
        is_lent = "ssh-agent" in self._agents.allow
        if not is_lent and not hosts:
            return
        if is_lent:
            socket = grants.ssh_agent(self._agents, self._trusted).resolve()
            self.access.readable += [socket, known]
            self.env["SSH_AUTH_SOCK"] = str(socket)
        port = proxy_port(self.network) if self.network and platform.HAS_NAMESPACES else None
        (file := self._tools / "ssh_config").write_text(grants.ssh_config(hosts, known, port))
        file.chmod(0o600)
        self.env["GIT_SSH_COMMAND"] = f"ssh -F {shlex.quote(str(file))}"
        if (private := self._folder / "home").is_dir() and not self.access.shows(
            known.with_name("config")
        ):
            (made(private / ".ssh") / "config").symlink_to(file)
