"""Taking one turn: start the program, follow it, and clear up after it."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NoReturn

import trio

from archond.blocking.jobs import Reach
from archond.blocking.waiting import in_thread, look_at
from archond.config.environment import environment_place
from archond.config.home import Home
from archond.errors import Invalid
from archond.keeper.processes import Processes
from archond.model.run import Run
from archond.racing import first_of
from archond.workflow.agents.confining import TurnStart, configure, prepare_start
from archond.workflow.agents.turn import AgentFailed, Reply, Say, Turn
from archond.workflow.sandbox.access import made
from archond.workflow.sandbox.aftermath import Aftermath, clear_up, clear_up_lost, note_for_later
from archond.workflow.sandbox.lapses import Lookout
from archond.workflow.sandbox.refusals import Errors

DEFAULT_IDLE_TIMEOUT_MS = 30 * 60 * 1000
MAX_STREAM_BYTES = 2**30
"""Of all that a turn prints, its tools' results included."""
_LOOK_SECONDS = 0.2


class _GuardLapsed(Exception):
    """The sandbox no longer guards what it should."""


async def take_turn(
    turn: Turn,
    *,
    home: Home,
    run: Run,
    env: Mapping[str, str],
    inherited: Mapping[str, str],
    processes: Processes,
    attempt: str,
    step: str,
    say: Say,
) -> Reply:
    """`env` is the step's, and `inherited` the part of it that all of the run's steps have."""
    problems: list[str] = []
    place, errors = environment_place(run.plan, run.user_id), Errors()
    # Named after the attempt, so that a daemon which takes the turn over finds it.
    folder, has_started = Path(run.agents_path, attempt), attempt in processes.started

    def set_up() -> TurnStart:
        made(run.files_path)
        if not has_started:
            clear_up(folder, Errors())
            if notes := clear_up_lost(folder.parent, but_of=run.execution_name):
                note_for_later(made(folder), notes)
        return prepare_start(configured, home, run, made(folder), say, has_started=has_started)

    try:
        try:
            configured = await look_at(
                Reach(place.path, (place.detail, str(turn.options.mcp))),
                partial(configure, turn, home, run, dict(env), inherited),
            )
            start = await in_thread(set_up)
            processes.mask([(name, os.fsencode(value)) for name, value in start.secrets.items()])
            reply = await first_of(
                partial(_follow, start, errors, run, processes, attempt, step),
                partial(_watch_guards, folder),
            )
        finally:
            if not processes.were_let_go:  # Then the turn goes on, and needs its files.
                with trio.CancelScope(shield=True):
                    notes, problems = await in_thread(partial(clear_up, folder, errors))
                for note in (*notes, *problems):
                    say("note", note)
    except (Invalid, OSError, RecursionError) as error:
        raise AgentFailed(str(error), "fatal") from error
    except _GuardLapsed as lapse:  # A retry gets guards that fit.
        stopped = ". ".join([f"The agent was stopped: {lapse}", *problems])
        raise AgentFailed(stopped, "fatal" if problems else "transient") from lapse
    if problems:
        raise AgentFailed(". ".join(problems), "fatal", reply.cost_usd)
    if not reply.text.strip():
        raise AgentFailed("The agent's reply is empty", "unknown", reply.cost_usd)
    return reply


async def _watch_guards(folder: Path) -> NoReturn:
    await trio.sleep(_LOOK_SECONDS)
    if not (saved := await in_thread(partial(Aftermath.load, folder))):
        await trio.sleep_forever()  # It is not confined.
    lookout = Lookout(saved.premises, saved.guard.working, saved.access)
    while not (lapse := await in_thread(lookout.lapse)):  # noqa: ASYNC110
        await trio.sleep(_LOOK_SECONDS)
    raise _GuardLapsed(lapse)


async def _follow(
    start: TurnStart, errors: Errors, run: Run, processes: Processes, attempt: str, step: str
) -> Reply:
    agent, command = start.agent, start.command
    idle_seconds = (agent.options.idle_timeout or DEFAULT_IDLE_TIMEOUT_MS) / 1000

    def hear(chunk: bytes) -> None:
        errors.hear(chunk)
        agent.hear(chunk)

    exit = await processes.run(
        command.argv,
        cwd=run.plan.working_path,
        env=command.env,
        attempt=attempt,
        stdin=agent.prompt().encode(errors="replace"),
        files=command.files,
        idle_timeout=idle_seconds,
        keep=0,
        spool=Path(run.files_path, f"{attempt}.spool"),
        spool_limit=MAX_STREAM_BYTES,
        follow=hear,
        logged_as=step if agent.prints_text else None,
        stdout_as="assistant",
        prints_data=not agent.prints_text,
    )
    errors.hear(f"\n{exit.last_words}".encode(errors="replace"))
    if exit.timed_out:
        name = agent.options.provider
        raise AgentFailed(f"{name} timed out: it was silent for {idle_seconds:g} s", "transient")
    return agent.reply(exit)
