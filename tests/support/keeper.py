"""A keeper inside the test's own process."""

from contextlib import asynccontextmanager

from archond.keeper.links import own_keeper
from archond.keeper.processes import processes_for
from archond.model.base import new_id


@asynccontextmanager
async def some_processes(run_id=None):
    async with own_keeper() as keeper, processes_for(keeper, run_id or new_id()) as processes:
        yield processes
