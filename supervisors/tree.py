"""The daemon's actors, in the order in which they start. They stop in reverse."""

from collections.abc import Mapping
from functools import partial

from actors.hosts import host
from actors.hosts.retention import keep_history_short
from actors.journal import relay
from actors.listeners import http
from actors.listeners.console.front import Front
from actors.listeners.console.port import serve_console
from actors.listeners.control import serve_control_socket
from actors.listeners.webhooks.port import serve_webhooks
from actors.notices import watchers
from actors.notices.host_watcher import watch_hosts
from actors.notices.manager import NoticeManager
from actors.notices.route import FINISH_SECONDS
from actors.notices.route_watcher import watch_routes
from actors.notices.trigger_watcher import watch_triggers
from actors.resources.manager import ResourceManager
from actors.runs.manager import start_runs
from actors.runtime.live import Live
from actors.systemd import report_to_systemd
from actors.triggers.manager import TriggerManager
from archond.keeper import stopping
from archond.notices import process
from archond.sources.interface import WebhookSource
from supervisors.supervisor import Branch, ManagedBranch, Worker

ADMISSION = ("hosts/preparation", "hosts/timers", "resources")
"""Without these nothing starts, while signals are still recorded."""
_POLL_STOP_SECONDS = stopping.GRACE_SECONDS + 1
"""A poll's command has its time to heed SIGTERM."""


def daemon_tree(runtime: Live, sources: Mapping[str, WebhookSource] | None) -> Branch:
    app = Front(runtime)
    journal = [
        Worker("writer", runtime.journal.write),
        Worker("sweep", partial(relay.sweep, runtime)),
    ]
    watching = [
        Worker("triggers", partial(watch_triggers, runtime)),
        Worker("hosts", partial(watch_hosts, runtime)),
        Worker("routes", partial(watch_routes, runtime)),
        Worker("standstills", partial(watchers.watch_standstills, runtime)),
        Worker("reminders", partial(watchers.remind, runtime)),
        Worker("failures", partial(watchers.forget_old_failures, runtime)),
    ]
    hosts = [
        Worker("recovery", partial(host.recover_from_deaths, runtime)),
        Worker("timers", partial(host.wake_paused_runs, runtime)),
        Worker("preparation", partial(host.take_up_host, runtime)),
        Worker("retention", partial(keep_history_short, runtime)),
    ]
    if runtime.journal.shared:
        journal.append(Worker("notifications", partial(relay.listen_to_postgres, runtime)))
        hosts.append(Worker("cancellations", partial(host.pass_on_cancellations, runtime)))
    listener = partial(Worker, says_ready=True, stop_within=http.FINISH_SECONDS + 1)
    listeners = [
        listener("control", partial(serve_control_socket, runtime, app)),
        listener("console", partial(serve_console, runtime, app)),
        listener("webhooks", partial(serve_webhooks, runtime, sources)),
    ]
    return Branch(
        "root",
        [
            Branch("journal", journal),
            _notices(runtime, watching),
            Worker("keeper", runtime.keeper.run, says_ready=True),
            ManagedBranch("runs", partial(start_runs, runtime)),
            ManagedBranch("resources", ResourceManager(runtime).run),
            Branch("hosts", hosts),
            ManagedBranch(
                "triggers", TriggerManager(runtime, sources).run, stop_within=_POLL_STOP_SECONDS
            ),
            Branch("listeners", listeners),
            Worker("systemd", partial(report_to_systemd, runtime)),
        ],
    )


def _notices(runtime: Live, watching: list[Worker]) -> Branch:
    plugins = ManagedBranch("plugins", stop_within=process.GRACE_SECONDS + 1)
    routes = ManagedBranch("routes", stop_within=FINISH_SECONDS + 1)
    monitors = ManagedBranch("monitors")
    manager = NoticeManager(runtime, plugins=plugins, routes=routes, monitors=monitors)
    return Branch(
        "notices",
        [
            plugins,
            routes,
            monitors,
            Worker("manager", manager.run, says_ready=True),
            Branch("watchers", watching),
        ],
    )
