"""The daemon's actors, in the order in which they start. They stop in reverse."""

from collections.abc import Mapping
from functools import partial

from actors import alerts, host, relay
from actors.control import serve_control_socket
from actors.notices import keep_routes
from actors.resource import route_to_resources
from actors.retention import keep_history_short
from actors.runs import start_runs
from actors.runtime import Live
from actors.systemd import report_to_systemd
from actors.triggers import keep_triggers
from actors.web.app import create_app
from actors.web.listener import serve_console
from actors.webhooks import serve_webhooks
from archond.sources.interface import WebhookSource
from supervisors.supervisor import Branch, Worker

INTAKE = ("listeners/webhooks", "triggers", "hosts", "resources")
"""What stops at the first SIGTERM, while running steps get their grace."""


def daemon_tree(runtime: Live, sources: Mapping[str, WebhookSource] | None) -> Branch:
    app = create_app(runtime)
    journal = [
        Worker("writer", runtime.journal.write),
        Worker("sweep", partial(relay.sweep, runtime)),
    ]
    watchers = [
        Worker("triggers", partial(alerts.watch_triggers, runtime)),
        Worker("queues", partial(alerts.watch_queues, runtime)),
        Worker("failures", partial(alerts.forget_old_failures, runtime)),
    ]
    hosts = [
        Worker("recovery", partial(host.recover_from_deaths, runtime)),
        Worker("timers", partial(host.wake_paused_runs, runtime)),
        Worker("retention", partial(keep_history_short, runtime)),
    ]
    if runtime.journal.shared:
        journal.append(Worker("notifications", partial(relay.listen_to_postgres, runtime)))
        hosts.append(Worker("cancellations", partial(host.pass_on_cancellations, runtime)))

    return Branch(
        "root",
        [
            Branch("journal", journal),
            Branch("notices", watchers, manager=partial(keep_routes, runtime)),
            Branch("runs", manager=partial(start_runs, runtime)),
            Branch("resources", manager=partial(route_to_resources, runtime)),
            Branch("hosts", hosts, manager=partial(host.take_up_host, runtime)),
            Branch("triggers", manager=partial(keep_triggers, runtime)),
            Branch(
                "listeners",
                [
                    Worker("control", partial(serve_control_socket, runtime, app)),
                    Worker("console", partial(serve_console, runtime, app)),
                    Worker("webhooks", partial(serve_webhooks, runtime, sources)),
                ],
            ),
            Worker("systemd", partial(report_to_systemd, runtime)),
        ],
    )
