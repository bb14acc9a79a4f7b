"""A command that runs the `finally` commands which are owed while no daemon serves."""

import trio

from actors.runs.finally_commands import run_finally
from archond.coroutines import without_loop
from archond.model.changes import LaneChanged
from archond.model.finally_command import FinallyCommand
from archond.operations.cold import Cold
from archond.operations.runs import dispatch
from archond.operations.runs.finally_commands import AT_ONCE, claim_startable
from supervisors.foreground import with_actors


def run_owed_finally(cold: Cold, host: str | None) -> None:
    """Run each `finally` whose turn comes, and then start what has waited for them."""
    for each_host, lane in trio.run(_run_owed_finally, cold, host):
        without_loop(dispatch.admit(cold, each_host, [lane]))


async def _run_owed_finally(cold: Cold, host: str | None) -> set[tuple[str, LaneChanged]]:
    cold.home.records.mkdir(mode=0o700, exist_ok=True)
    done: list[FinallyCommand] = []
    async with with_actors(cold) as (runtime, _):
        while claimed := await claim_startable(runtime, host, (), AT_ONCE):
            async with trio.open_nursery() as nursery:
                for command in claimed:
                    nursery.start_soon(run_finally, runtime, command)
            done += claimed
    return {(each.host, LaneChanged(each.resource, each.lane)) for each in done}
