"""The daemon's actors, in the order in which they start. They stop in reverse."""

from collections.abc import Mapping
from functools import partial

from actors.hosts import host
from actors.hosts.retention import keep_history_short
from actors.journal import relay
from actors.listeners.console.app import create_app
from actors.listeners.console.port import serve_console
from actors.listeners.control import serve_control_socket
from actors.listeners.webhooks.port import serve_webhooks
from actors.notices import watchers
from actors.notices.manager import keep_routes
from actors.resources.manager import route_to_resources
from actors.runs.manager import start_runs
from actors.runtime.live import Live
from actors.systemd import report_to_systemd
from actors.triggers.manager import keep_triggers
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
    alerts = [
        Worker("triggers", partial(watchers.watch_triggers, runtime)),
        Worker("queues", partial(watchers.watch_queues, runtime)),
        Worker("failures", partial(watchers.forget_old_failures, runtime)),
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
            Branch("notices", alerts, manager=partial(keep_routes, runtime)),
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
