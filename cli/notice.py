"""`archon notice`."""

import sys

import asyncclick as click

from archond.operations.base import Nothing
from archond.operations.notices import routes, trials
from archond.system.owners import daemon_of
from archond.text import gist
from cli.support.calls import call, call_here_on_trio, home
from cli.support.commands import Group
from cli.support.invocation import flags
from cli.support.output import ago, print_json, print_table, say

notice = Group("notice", "Try the routes that notices take.")


@notice.command()
@click.argument("route", required=False)
def test(route: str | None) -> None:
    """Send a test notice to ROUTE (slack:C0123, slack, web-push), or to every route."""
    send = call if daemon_of(home()) else call_here_on_trio
    tried = send(trials.try_route, trials.TryRoute(route))
    if flags.json:
        print_json(tried)
    else:
        for trial in tried:
            say(f"{trial.route}: {trial.error or 'sent'}")
    sys.exit(any(trial.error for trial in tried))


@notice.command()
def status() -> None:
    """Show each route's state, and the alerts that have not recovered."""
    found, alerts = call(routes.list_routes, Nothing()), call(routes.list_alerts, Nothing())
    if flags.json:
        print_json({"routes": found, "alerts": alerts})
        return
    print_table(
        ("ROUTE", "STATE", "WAITING", "LAST SENT", "DETAIL"),
        [
            (r.id, r.state, r.waiting, r.last_sent_at and ago(r.last_sent_at), r.detail)
            for r in found
        ],
    )
    if alerts:
        say("")
        rows = [
            (
                each.alert.title + " (flapping)" * each.flapping,
                ago(each.since),
                gist(each.alert.detail),
            )
            for each in alerts
        ]
        print_table(("ALERT", "RAISED", "DETAIL"), rows)
