"""Putting together what an agent gets for one turn. Blocking."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from archond.config.home import Home
from archond.config.settings import Agents
from archond.model.run import Run
from archond.system import platform
from archond.workflow.sandbox import grants, lapses, private_home, putting_back, sockets
from archond.workflow.sandbox.access import made
from archond.workflow.sandbox.aftermath import NOTES, Aftermath, note_for_later
from archond.workflow.sandbox.checkout import Checkout, users_settings
from archond.workflow.sandbox.command import ProgramCall, confined, proxy_port
from archond.workflow.sandbox.git import config
from archond.workflow.sandbox.git.config import Setting
from archond.workflow.sandbox.git_lists import GitLists
from archond.workflow.sandbox.network import HostPort, Network
from archond.workflow.sandbox.walls import access_for, show_unless_home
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
        note_for_later(folder, putting_back.put_back_for_others(folder))
        self.access = access_for(
            home, run, agents, trusted=trusted, folder=folder, programs=programs
        )
        self.env = {"HOME": trusted.get("HOME") or str(Path.home())}
        """What is set over the program's other variables."""
        self.secrets: dict[str, str] = {}
        """Those among them that the run's log does not know yet."""
        self._home = home
        self._run, self._agents, self._trusted, self._folder = run, agents, trusted, folder
        self._working, self._user = Path(run.plan.working_path), private_home.user_home(trusted)
        self._tools = made(folder / "tools")
        self.access.writable.append(self._tools)
        self._settings = users_settings(run.plan, folder)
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

    def guard_checkout(self) -> None:
        """The last thing before the command is made. What is to do afterwards is saved."""
        run, access = self._run, self.access
        if self.network and platform.HAS_NAMESPACES:
            access.hidden += sockets.in_sight(access)
        guarded = Checkout(
            self._home, run.plan, access, self._settings, self._trusted, self._folder
        ).guard()
        Aftermath(
            folder=self._folder,
            execution=run.execution_name,
            agents=self._agents,
            access=access,
            user_home=self._user,
            artifacts=made(run.artifacts_path),
            **guarded._asdict(),
        ).save()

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
            watched=self._folder if lapses.needs_lookout(self._folder) else None,
        )

    def _give_git_settings(self) -> None:
        settings = GitLists(self.access, self._run.plan, self._trusted).lend(self._settings)
        settings += config.lendable(self._settings.operators)
        for key, value in settings:
            if key == "core.hookspath":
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
