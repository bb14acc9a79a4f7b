"""The REST API as one table. A route only translates to an operation, which decides who may."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from actors.listeners.console import shapes
from archond.lazy import Lazy, load
from archond.operations.admin import access, daemon, devices, disk_use, pausing
from archond.operations.base import Operation
from archond.operations.notices import browsers, routes, trials
from archond.operations.runs import files, graph, resources
from archond.operations.runs.changes import run_changes
from archond.operations.triggers import (
    failures,
    fire_named,
    hosts,
    receipt_listing,
    receipts,
    status,
)

if TYPE_CHECKING:
    from archond.operations.runs import workflows
    from archond.operations.triggers import definitions, renaming, upcoming
else:  # These bring in much that an idle daemon has no use for.
    workflows = Lazy("archond.operations.runs.workflows")
    definitions = Lazy("archond.operations.triggers.definitions")
    renaming = Lazy("archond.operations.triggers.renaming")
    upcoming = Lazy("archond.operations.triggers.upcoming")


class Endpoint(NamedTuple):
    method: Literal["GET", "POST", "PUT", "DELETE"]
    path: str
    """Each `{name}` is a field of the request. The others come from the query or the body."""
    target: Operation[Any, Any]

    @property
    def operation(self) -> Operation[Any, Any]:
        return load(self.target)


RUN = "/api/workflows/runs/{id}"

TABLE = {
    "Runs": [
        Endpoint("GET", "/api/workflows/runs", shapes.list_runs),
        Endpoint("GET", RUN, shapes.get_run),
        Endpoint("DELETE", RUN, shapes.delete_run),
        Endpoint("POST", f"{RUN}/approve", shapes.approve),
        Endpoint("POST", f"{RUN}/reject", shapes.reject),
        Endpoint("POST", f"{RUN}/respond", shapes.respond),
        Endpoint("POST", f"{RUN}/answer", shapes.answer),
        Endpoint("POST", f"{RUN}/signal", shapes.signal),
        Endpoint("POST", f"{RUN}/resume", shapes.resume),
        Endpoint("POST", f"{RUN}/again", shapes.start_again),
        Endpoint("POST", f"{RUN}/cancel", shapes.cancel),
        Endpoint("POST", f"{RUN}/abandon", shapes.abandon),
        Endpoint("GET", "/api/runs/attention", shapes.list_attention),
        Endpoint("GET", "/api/runs/{id}/log", files.read_log),
        Endpoint("GET", "/api/runs/{id}/artifacts", files.list_artifacts),
        Endpoint("GET", "/api/runs/{id}/changes", run_changes),
        Endpoint("GET", "/api/runs/{id}/graph", graph.run_graph),
        Endpoint("GET", "/api/workflows", workflows.list_workflows),
        Endpoint("POST", "/api/workflows/{name}/run", shapes.start_run),
    ],
    "Triggers": [
        Endpoint("GET", "/api/triggers", status.trigger_status),
        Endpoint("GET", "/api/triggers/{name}", status.trigger_status),
        Endpoint("PUT", "/api/triggers/{name}", definitions.set_trigger),
        Endpoint("DELETE", "/api/triggers/{name}", definitions.remove_trigger),
        Endpoint("POST", "/api/triggers/{name}/enable", definitions.enable_trigger),
        Endpoint("POST", "/api/triggers/{name}/disable", definitions.disable_trigger),
        Endpoint("POST", "/api/triggers/{name}/fire", fire_named.fire_trigger),
        Endpoint("POST", "/api/triggers/{name}/rename", renaming.rename_trigger),
        Endpoint("GET", "/api/next", upcoming.upcoming),
        Endpoint("POST", "/api/triggers/{name}/retry", failures.retry_failures),
        Endpoint("POST", "/api/triggers/{name}/dismiss", failures.dismiss_failures),
        Endpoint("POST", "/api/reload", definitions.reload_triggers),
    ],
    "Receipts": [
        Endpoint("GET", "/api/receipts", receipt_listing.list_receipts),
        Endpoint("GET", "/api/receipts/{id}", receipts.inspect),
        Endpoint("POST", "/api/receipts/{id}/replay", shapes.replay),
        Endpoint("POST", "/api/requests/{id}/withdraw", receipts.withdraw),
        Endpoint("GET", "/api/resources", resources.list_resources),
    ],
    "Notices": [
        Endpoint("GET", "/api/web-push/key", browsers.push_key),
        Endpoint("POST", "/api/web-push/subscriptions", shapes.subscribe),
        Endpoint("DELETE", "/api/web-push/subscriptions", shapes.unsubscribe),
        Endpoint("POST", "/api/web-push/recognize", browsers.recognize_browser),
        Endpoint("GET", "/api/devices", devices.list_devices),
        Endpoint("DELETE", "/api/devices/{id}", devices.revoke_device),
        Endpoint("GET", "/api/notices/routes", routes.list_routes),
        Endpoint("POST", "/api/notices/test", trials.try_route),
        Endpoint("GET", "/api/alerts", routes.list_alerts),
    ],
    "Daemon": [
        Endpoint("GET", "/api/me", access.me),
        Endpoint("GET", "/api/status", daemon.status),
        Endpoint("POST", "/api/hosts/{host}/dismiss", hosts.dismiss_host),
        Endpoint("GET", "/api/disk", disk_use.disk_use),
        Endpoint("POST", "/api/pause", pausing.pause),
        Endpoint("POST", "/api/unpause", pausing.unpause),
    ],
}
