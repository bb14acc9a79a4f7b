"""The files that any confined program of a run gets, be it an agent or a step. Blocking."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from archond.config.credentials import credential_files
from archond.config.home import Home
from archond.config.settings import Agents
from archond.errors import Invalid
from archond.model.plan import Plan
from archond.model.run import Run
from archond.system import platform
from archond.workflow.sandbox import bubblewrap, private_home
from archond.workflow.sandbox.access import Access, Loan, Overlay, made, spelled_out, within
from archond.workflow.sandbox.installations import installations
from archond.workflow.sandbox.variables import CERTIFICATES


def access_for(
    home: Home,
    run: Run,
    agents: Agents,
    *,
    trusted: Mapping[str, str],
    folder: Path,
    programs: Iterable[Path] = (),
) -> Access:
    """A run's own folders, the tools, a private home, and what the operator adds.

    `trusted` has the operator's variables, without a repository's. `folder` is for this one
    program's private files, in the run's `agents_path`.
    """
    plan = run.plan
    working, project = Path(plan.working_path), Path(plan.project)
    artifacts, user = made(run.artifacts_path), private_home.user_home(trusted)
    opened = [path for path in spelled_out(agents.writable) if _is_there_or_made(path)]
    shown = spelled_out(agents.readable)
    homes = private_home.homes(trusted) - {*opened, *shown}
    require_apart(working, agents, trusted)
    secret = [*_secret_places(home, plan), *spelled_out(agents.hidden)]
    access = Access(
        writable=[working, artifacts, made(f"{plan.output_root}/state")],
        readable=[Path(run.files_path).resolve(), *shown],
        hidden=[*secret, *homes],
        opened=opened,
        shared=[artifacts],
        has_namespaces="namespaces" in agents.allow,
    )
    if project != working:
        show_unless_home(access, project, trusted)

    def is_hidden(path: Path) -> bool:
        return not access.shows(path) and not within(path, secret) and path not in homes

    # Where an agent can write, it could leave a link that brings anything into sight.
    on_path = [Path(each) for each in trusted.get("PATH", "").split(":") if each.startswith("/")]
    on_path = [each for each in on_path if not within(each, [working, project, *opened])]
    tools = installations(on_path, programs, is_hidden)
    certificates = spelled_out(filter(None, map(trusted.get, CERTIFICATES)))
    harmless = [*certificates, *private_home.harmless_files(user)]
    access.readable += [*tools, *filter(is_hidden, harmless)]
    # The operator's word goes first, and what holds programs must stay in sight.
    caches = [c for c in private_home.caches(trusted) if not within(c, [*secret, *opened, working])]
    if not platform.HAS_NAMESPACES:
        access.readable += caches
        return access
    # Real folders, so that we can tell afterwards what was written there and is lost.
    for number, place in enumerate(filter(Path.is_dir, dict.fromkeys(access.hidden))):
        name = "home" if place == user else f"hidden-{number}"
        access.loans.append(Loan(made(folder / name), place, writable=True))
    # In the stand-in, the way to each of the run's folders would be made on the disk for each turn.
    if not access.shows(workspaces := home.workspaces.resolve()):
        access.bare.append(workspaces)
    if caches and bubblewrap.has_overlays(made(Path(run.agents_path).parent)):
        access.overlays += [Overlay(c, folder / f"cache-{n}") for n, c in enumerate(caches)]
        access.readable = [path for path in access.readable if not within(path, caches)]
    return access


def container_overlay(plan: Plan) -> Overlay:
    return Overlay(Path(plan.working_path), Path(plan.container_path), is_locked=True)


def put_in_container(access: Access, plan: Plan) -> None:
    """Whatever else was mounted within the folder would show the folder itself, and so goes."""
    overlay = container_overlay(plan)
    for paths in (access.writable, access.readable, access.opened):
        paths[:] = [path for path in paths if not path.is_relative_to(overlay.target)]
    access.overlays.append(replace(overlay, folder=overlay.folder.resolve()))


def require_apart(working: Path, agents: Agents, trusted: Mapping[str, str]) -> None:
    if working in private_home.homes(trusted) - set(spelled_out(agents.writable)):
        raise Invalid(
            f"An agent can't be kept from your keys while it works in your home folder, {working}",
            hint="run it in a project's folder, or add ~/ to agents.writable",
        )


def show_unless_home(access: Access, folder: Path, trusted: Mapping[str, str]) -> bool:
    """Say whether it is shown. A home may be a repository, of dotfiles, and must stay hidden."""
    if folder in private_home.homes(trusted) and not access.shows(folder):
        return False
    if not access.shows(folder):
        access.readable.append(folder)
    return True


def _is_there_or_made(path: Path) -> bool:
    """Only what exists can be mounted. In the place of anything else, writes would be lost."""
    with suppress(OSError):
        path.mkdir(parents=True)
    return path.exists()


def _secret_places(home: Home, plan: Plan) -> list[Path]:
    """The home, and the files of secrets that its configuration keeps elsewhere."""
    files = [*credential_files(home), home.dotenv]
    if plan.environment:
        files += [plan.cwd / Path(each).expanduser() for each in plan.environment.env_files]
    root = home.path.resolve()
    return [root, *(file.resolve() for file in files if not within(file.resolve(), [root]))]
