"""Taking one turn: start the program, follow it, and clear up after it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

import trio

from archond.blocking.jobs import BRIEF_SECONDS, Reach
from archond.blocking.waiting import in_thread, look_at
from archond.config.environment import environment_place
from archond.config.home import Home
from archond.errors import Invalid
from archond.keeper.processes import Processes
from archond.model.run import Run
from archond.racing import first_of
from archond.workflow.agents.check import confines_itself
from archond.workflow.agents.confining import TurnStart, configure, prepare_start
from archond.workflow.agents.turn import AgentFailed, Reply, Say, Turn
from archond.workflow.sandbox import lapses, presence
from archond.workflow.sandbox.access import made
from archond.workflow.sandbox.aftermath import TurnNotes, clear_up, clear_up_lost, note_for_later
from archond.workflow.sandbox.refusals import Errors
from archond.workflow.sandbox.warden.watch import LOOK_SECONDS

DEFAULT_IDLE_TIMEOUT_MS = 30 * 60 * 1000
MAX_STREAM_BYTES = 2**30
"""Of all that a turn prints, its tools' results included."""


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
    found = TurnNotes([], [])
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
            follow = partial(_follow, start, errors, run, processes, attempt, step)
            if confines_itself(configured.operator):  # Then it has no warden to watch it.
                reply = await first_of(follow, partial(_watch_guards, folder))
            else:
                reply = await follow()
        finally:
            if processes.were_let_go:  # Then the turn goes on, and needs its files.
                with trio.move_on_after(BRIEF_SECONDS, shield=True), suppress(OSError):
                    await in_thread(partial(presence.leave_unattended, folder))
            else:
                with trio.CancelScope(shield=True):
                    found = await in_thread(partial(clear_up, folder, errors))
                for note in (*found.notes, *found.problems):
                    say("note", note)
    except (Invalid, OSError, RecursionError) as error:
        raise AgentFailed(str(error), "fatal") from error
    except AgentFailed as failed:
        if not found.lapses:
            raise
        raise _failure(found, failed.cost_usd) from failed
    if found.problems or found.lapses:
        raise _failure(found, reply.cost_usd)
    if not reply.text.strip():
        raise AgentFailed("The agent's reply is empty", "unknown", reply.cost_usd)
    return reply


def _failure(found: TurnNotes, cost_usd: float | None) -> AgentFailed:
    """After a mere lapse, a retry gets guards that fit."""
    why = ". ".join([*found.lapses, *found.problems])
    return AgentFailed(why, "fatal" if found.problems else "transient", cost_usd)


async def _watch_guards(folder: Path) -> NoReturn:
    await trio.sleep(LOOK_SECONDS)
    if not await in_thread(partial(lapses.needs_lookout, folder)):
        await trio.sleep_forever()
    lookout = await in_thread(partial(lapses.Lookout, folder))
    while not (lapse := await in_thread(lookout.lapse)):  # noqa: ASYNC110
        await trio.sleep(LOOK_SECONDS)
    await in_thread(partial(lapses.record_stop, folder, lapse))
    raise AgentFailed(lapse)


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
