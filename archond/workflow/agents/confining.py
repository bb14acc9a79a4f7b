"""Starting a provider's program: in our sandbox, in its own, or in none. Blocking."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from archond import clock
from archond.config.environment import given_names, operator_environment, step_environment
from archond.config.home import Home
from archond.config.settings import Settings, run_settings
from archond.errors import Invalid
from archond.model.run import Run
from archond.workflow.agents.check import check_agent, confines_itself, find_program, provider_named
from archond.workflow.agents.choice import choose
from archond.workflow.agents.lacks import lacks_in
from archond.workflow.agents.mcp_servers import Server, is_operators, read_servers
from archond.workflow.agents.provider import Agent, Invocation, OwnSandbox
from archond.workflow.agents.turn import Say, Turn
from archond.workflow.sandbox.access import made, spelled_out
from archond.workflow.sandbox.aftermath import note_for_later
from archond.workflow.sandbox.command import ProgramCall
from archond.workflow.sandbox.confinement import Confinement
from archond.workflow.sandbox.network import HostPort
from archond.workflow.sandbox.variables import narrowed
from archond.workflow.sandbox.warden.login import Login, replace_file


class Configured(NamedTuple):
    turn: Turn
    """With its options resolved."""
    operator: Settings
    program: Path
    servers: dict[str, Server]
    hosts: list[HostPort]
    """Its provider's and its servers'."""
    trusted: dict[str, str]
    env: dict[str, str]
    withheld: set[str]

    @property
    def name(self) -> str:
        return str(self.turn.options.provider)


class TurnStart(NamedTuple):
    agent: Agent
    command: ProgramCall
    secrets: dict[str, str] = {}


def configure(
    turn: Turn, home: Home, run: Run, env: dict[str, str], inherited: Mapping[str, str]
) -> Configured:
    plan = run.plan
    settings = run_settings(home, plan.project, plan.run_config)
    operator = settings.operator.within(plan.container)
    # Which program runs, and what it may reach, must not depend on a repository's variables.
    trusted = operator_environment(home, plan, run.user_id)
    path = trusted.get("PATH")
    # The configuration may have changed since preparation asked the same.
    for objection in check_agent(turn.options, settings, path=path):
        if objection.level != "warning":
            raise Invalid(objection.message, hint=objection.hint)
    options = choose(turn.options, settings)
    name = str(options.provider)
    provider, program = provider_named(name), find_program(name, operator, path)
    if confines_itself(operator):
        # The program starts outside its sandbox, where NODE_OPTIONS and the like would be code.
        layered = step_environment(home, plan, run.user_id)
        env = {key: value for key, value in env.items() if key not in layered} | trusted
        inherited = trusted
    own = env
    if operator.agents.confine:
        lent = [*provider.variables(name, operator, trusted), *operator.agents.variables]
        own = narrowed(env, inherited, given_names(home, plan, run.user_id), lent)
    servers, hosts = {}, provider.endpoints(name, operator, trusted)
    if options.mcp:
        # A file that an agent may have written opens no host, and names no variable, for the next.
        is_trusted = is_operators(options.mcp, plan, clock.seconds(run.started_at))
        servers = read_servers(
            options.mcp,
            plan,
            env if is_trusted else own,
            follows_links=is_trusted or not operator.agents.confine,
        )
        urls = [server.url for server in servers.values() if server.url and is_trusted]
        hosts += filter(None, map(HostPort.of_url, urls))
    turn = structs.replace(turn, options=options)
    return Configured(
        turn, operator, program, servers, hosts, trusted, own, env.keys() - own.keys()
    )


def prepare_start(
    configured: Configured, home: Home, run: Run, folder: Path, say: Say, *, has_started: bool
) -> TurnStart:
    """`folder` is the turn's own. For a turn that is taken over, only its follower is made."""
    turn, operator, program, servers, hosts, trusted, env, withheld = configured
    provider = provider_named(configured.name)
    working, files = Path(run.plan.working_path), made(folder / "files")
    invocation = partial(Invocation, turn, operator, env, trusted, servers, working, files, say)
    if has_started or not operator.agents.confine:
        agent = provider(invocation())
        return TurnStart(agent, ProgramCall([str(program), *agent.arguments()], env, {}))

    confinement = Confinement(
        home, run, operator.agents, trusted=trusted, folder=folder, programs=[program], needed=hosts
    )
    confinement.access.readable.append(files)
    lacks = lacks_in(turn.prompt, operator.agents, confinement.remotes, env, withheld)
    note_for_later(folder, lacks)
    if confines_itself(operator):
        if own := provider.own_folder:
            confinement.access.readable += [
                own.real(trusted) / name for name in own.read_by_commands
            ]
        confinement.guard_checkout()
        own_sandbox = OwnSandbox(confinement.access, confinement.network)
        agent = provider(invocation(own_sandbox))
        command = ProgramCall([str(program), *agent.arguments()], env | confinement.env, {})
    else:
        # The program's own sandbox, inside ours, is made of them.
        confinement.access.has_namespaces |= "sandbox" in turn.options.limits()
        login = _give_state(confinement, configured, run)
        confinement.guard_checkout()
        agent = provider(invocation())
        command = confinement.command([str(program), *agent.arguments()], env, login)
    return TurnStart(agent, command, confinement.secrets)


def _give_state(confinement: Confinement, configured: Configured, run: Run) -> Login | None:
    """Let the program keep its state."""
    name, trusted, access = configured.name, configured.trusted, confinement.access
    provider = provider_named(name)
    if not (own := provider.own_folder):
        places = spelled_out(configured.operator.providers[name].state)
        access.writable += [path if path.exists() else made(path) for path in places]
        return None
    state = made(Path(run.agents_path, name))
    own.lend(access, state, trusted)
    for file, content in provider.own_files(state, trusted).items():
        replace_file(state / file, content)
    confinement.env[own.variable] = str(state)
    return own.login_for(name, configured.program, state, configured.env, trusted)
