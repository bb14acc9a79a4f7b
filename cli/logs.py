"""`archon logs`."""

import asyncclick as click

from archond.coroutines import without_loop
from archond.model.user import OPERATOR
from archond.operations.base import Context
from archond.operations.triggers.logs import ReadLogs, open_logs
from cli.support.calls import cold
from cli.support.commands import command
from cli.support.pieces import show


@command()
@click.argument("name")
@click.option("--follow", "-f", is_flag=True, help="Go on printing until the run ends.")
@click.option("--failed", is_flag=True, help="Only runs that failed.")
@click.option("--since", metavar="DURATION", help="Each run within 2h, 1d or so, oldest first.")
@click.option("--step", help="Only this step.")
def logs(name: str, follow: bool, failed: bool, since: str | None, step: str | None) -> None:
    """Print the output of a trigger's latest run. NAME may also be a run's id."""
    request = ReadLogs(name, failed, since, step, follow)
    show(without_loop(open_logs(Context(cold(), OPERATOR), request)))
