"""Taking one turn: choose the program, confine it, follow it, and clear up after it."""

import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec import structs

from archond.blocking.jobs import Reach
from archond.blocking.waiting import in_thread, look_at
from archond.config.environment import environment_place, operator_environment, step_environment
from archond.config.home import Home
from archond.config.settings import Settings, run_settings
from archond.errors import Invalid
from archond.keeper.processes import Processes
from archond.model.run import Run
from archond.workflow.agents.check import check_agent, confines_itself, find_program, provider_named
from archond.workflow.agents.choice import choose
from archond.workflow.agents.mcp_servers import Server, read_servers
from archond.workflow.agents.provider import Agent, Invocation
from archond.workflow.agents.turn import AgentFailed, Reply, Say, Turn
from archond.workflow.language.agent_options import AgentOptions
from archond.workflow.sandbox import bubblewrap
from archond.workflow.sandbox.access import Access, access_for, made, spelled_out
from archond.workflow.sandbox.traps import TrapGuard

DEFAULT_IDLE_TIMEOUT_MS = 30 * 60 * 1000
MAX_STREAM_BYTES = 2**30
"""Of all that a turn prints, its tools' results included."""


async def take_turn(
    turn: Turn,
    *,
    home: Home,
    run: Run,
    env: Mapping[str, str],
    processes: Processes,
    attempt: str,
    step: str,
    say: Say,
) -> Reply:
    try:
        reply = await _take_turn(turn, home, run, dict(env), processes, attempt, step, say)
    except (Invalid, OSError, RecursionError) as error:
        raise AgentFailed(str(error), "fatal") from error
    if not reply.text.strip():
        raise AgentFailed("The agent's reply is empty", "unknown", reply.cost_usd)
    return reply


async def _take_turn(
    turn: Turn,
    home: Home,
    run: Run,
    env: dict[str, str],
    processes: Processes,
    attempt: str,
    step: str,
    say: Say,
) -> Reply:
    plan = run.plan
    place = environment_place(plan, run.user_id)
    operator, options, program, servers, trusted, env = await look_at(
        Reach(place.path, (place.detail, str(turn.options.mcp))),
        partial(_configure, turn, home, run, env),
    )
    name, path = str(options.provider), trusted.get("PATH")
    idle_seconds = (options.idle_timeout or DEFAULT_IDLE_TIMEOUT_MS) / 1000

    files = _TurnFiles(run, attempt)
    async with _turn_set_up(home, run, operator, files, processes, say) as access:
        call = Invocation(
            turn=structs.replace(turn, options=options),
            settings=operator,
            env=env,
            servers=servers,
            scratch=files.scratch,
            own_sandbox=access if confines_itself(operator) else None,
            say=say,
        )

        def command() -> tuple[Agent, list[str], dict[str, str], dict[int, bytes]]:
            if access:
                access.readable += [files.scratch, program.resolve()]
            agent = provider_named(name)(call)
            argv = [str(program), *agent.arguments()]
            if not access or call.own_sandbox:
                return agent, argv, env, {}
            inside = env | _give_state(access, name, run, operator, trusted)
            handed = {2: bubblewrap.options(access, plan.working_path, inside, path=path or "")}
            return agent, [bubblewrap.program(), "--args", "", "--", *argv], {}, handed

        agent, argv, outside, handed = await in_thread(command)
        exit = await processes.run(
            argv,
            cwd=plan.working_path,
            env=outside,
            attempt=attempt,
            stdin=agent.prompt().encode(errors="replace"),
            files=handed,
            idle_timeout=idle_seconds,
            keep=0,
            spool=files.stream,
            spool_limit=MAX_STREAM_BYTES,
            follow=agent.hear,
            logged_as=step if agent.prints_text else None,
            stdout_as="assistant",
            prints_data=not agent.prints_text,
        )
    if exit.timed_out:
        raise AgentFailed(f"{name} timed out: it was silent for {idle_seconds:g} s", "transient")
    return agent.reply(exit)


class _Configured(NamedTuple):
    operator: Settings
    options: AgentOptions
    program: Path
    servers: dict[str, Server]
    trusted: dict[str, str]
    env: dict[str, str]


def _configure(turn: Turn, home: Home, run: Run, env: dict[str, str]) -> _Configured:
    plan = run.plan
    settings = run_settings(home, plan.project, plan.run_config)
    operator = settings.operator
    # Which program runs, and what it may reach, must not depend on a repository's variables.
    trusted = operator_environment(home, plan, run.user_id)
    path = trusted.get("PATH")
    # The configuration may have changed since preparation asked the same.
    for objection in check_agent(turn.options, settings, path=path):
        if objection.level != "warning":
            raise Invalid(objection.message, hint=objection.hint)
    options = choose(turn.options, settings)
    program = find_program(str(options.provider), operator, path)
    servers = read_servers(options.mcp, plan.working_path, env) if options.mcp else {}
    if confines_itself(operator):
        # The program starts outside its sandbox, where NODE_OPTIONS and the like would be code.
        layered = step_environment(home, plan, run.user_id)
        env = {key: value for key, value in env.items() if key not in layered} | trusted
    return _Configured(operator, options, program, servers, trusted, env)


class _TurnFiles:
    """Named after the attempt, so that a daemon which takes the turn over finds them."""

    def __init__(self, run: Run, attempt: str) -> None:
        self.attempt = attempt
        self.scratch = Path(run.agents_path, attempt)
        self.stream = Path(run.files_path, f"{attempt}.spool")
        self.before = Path(run.files_path, f"{attempt}.before")

    def remove(self) -> None:
        """The stream is the keeper's."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.before.unlink(missing_ok=True)


@asynccontextmanager
async def _turn_set_up(
    home: Home, run: Run, operator: Settings, files: _TurnFiles, processes: Processes, say: Say
) -> AsyncIterator[Access | None]:
    """The turn's files and its confinement, which stay as they are for a turn that is let go."""

    def set_up() -> tuple[Access | None, TrapGuard | None]:
        if files.attempt not in processes.started:
            files.remove()
        made(files.scratch)
        if not operator.agents.confine:
            return None, None
        access = access_for(home, run, operator.agents)
        made(files.before.parent)
        return access, TrapGuard(Path(run.plan.working_path), access, files.before)

    def clear_up() -> list[str]:
        notes = guard.disarm() if guard else []
        files.remove()
        return notes

    access, guard = await in_thread(set_up)
    try:
        yield access
    finally:
        if not processes.were_let_go:
            with trio.CancelScope(shield=True):
                for note in await in_thread(clear_up):
                    say("note", note)


def _give_state(
    access: Access, name: str, run: Run, operator: Settings, trusted: Mapping[str, str]
) -> dict[str, str]:
    """Let the program keep its state, and give the variables that tell it where."""
    if folder := provider_named(name).own_folder:
        state = made(Path(run.agents_path, name))
        access.lend(folder, state, trusted)
        return {folder.variable: str(state)}
    access.writable += [
        path if path.exists() else made(path)
        for path in spelled_out(operator.providers[name].state)
    ]
    return {}
