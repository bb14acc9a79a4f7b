"""The REST API as one table. A route only translates to an operation, which decides who may."""

from typing import Any, Literal, NamedTuple

from actors.listeners.console import shapes
from archond.operations.base import Operation, operation_named


class Endpoint(NamedTuple):
    method: Literal["GET", "POST", "PUT", "DELETE"]
    path: str
    """Each `{name}` is a field of the request. The others come from the query or the body."""
    target: Operation[Any, Any] | str
    """A name is imported on first use, which keeps an idle daemon small."""

    @property
    def operation(self) -> Operation[Any, Any]:
        return operation_named(self.target) if isinstance(self.target, str) else self.target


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
        Endpoint("POST", f"{RUN}/cancel", shapes.cancel),
        Endpoint("POST", f"{RUN}/abandon", shapes.abandon),
        Endpoint("GET", "/api/runs/attention", shapes.list_attention),
        Endpoint("GET", "/api/runs/{id}/log", "runs.files.read_log"),
        Endpoint("GET", "/api/runs/{id}/artifacts", "runs.files.list_artifacts"),
        Endpoint("GET", "/api/runs/{id}/graph", "runs.graph.run_graph"),
        Endpoint("GET", "/api/workflows", "runs.workflows.list_workflows"),
        Endpoint("POST", "/api/workflows/{name}/run", shapes.start_run),
    ],
    "Triggers": [
        Endpoint("GET", "/api/triggers", "triggers.status.trigger_status"),
        Endpoint("GET", "/api/triggers/{name}", "triggers.status.trigger_status"),
        Endpoint("PUT", "/api/triggers/{name}", "triggers.definitions.set_trigger"),
        Endpoint("DELETE", "/api/triggers/{name}", "triggers.definitions.remove_trigger"),
        Endpoint("POST", "/api/triggers/{name}/enable", "triggers.definitions.enable_trigger"),
        Endpoint("POST", "/api/triggers/{name}/disable", "triggers.definitions.disable_trigger"),
        Endpoint("POST", "/api/triggers/{name}/fire", "triggers.firing.fire_trigger"),
        Endpoint("POST", "/api/reload", "triggers.definitions.reload_triggers"),
    ],
    "Receipts": [
        Endpoint("GET", "/api/receipts", "triggers.receipts.list_receipts"),
        Endpoint("GET", "/api/receipts/{id}", "triggers.receipts.inspect"),
        Endpoint("POST", "/api/receipts/{id}/replay", shapes.replay),
        Endpoint("POST", "/api/requests/{id}/withdraw", "triggers.receipts.withdraw"),
        Endpoint("GET", "/api/resources", "runs.resources.list_resources"),
    ],
    "Notices": [
        Endpoint("GET", "/api/web-push/key", "notices.routes.push_key"),
        Endpoint("POST", "/api/web-push/subscriptions", shapes.subscribe),
        Endpoint("DELETE", "/api/web-push/subscriptions", shapes.unsubscribe),
        Endpoint("GET", "/api/notices/routes", "notices.routes.list_routes"),
        Endpoint("POST", "/api/notices/test", "notices.routes.try_route"),
        Endpoint("GET", "/api/alerts", "notices.routes.list_alerts"),
    ],
    "Daemon": [
        Endpoint("GET", "/api/me", "admin.access.me"),
        Endpoint("GET", "/api/status", "admin.daemon.status"),
    ],
}
