"""The REST API as one table. A route only translates to an operation, which decides who may."""

from typing import Any, Literal, NamedTuple

from actors.web import shapes
from archond.operations.base import Operation, operation_named


class Route(NamedTuple):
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
        Route("GET", "/api/workflows/runs", shapes.list_runs),
        Route("GET", RUN, shapes.get_run),
        Route("DELETE", RUN, shapes.delete_run),
        Route("POST", f"{RUN}/approve", shapes.approve),
        Route("POST", f"{RUN}/reject", shapes.reject),
        Route("POST", f"{RUN}/respond", shapes.respond),
        Route("POST", f"{RUN}/answer", shapes.answer),
        Route("POST", f"{RUN}/signal", shapes.signal),
        Route("POST", f"{RUN}/resume", shapes.resume),
        Route("POST", f"{RUN}/cancel", shapes.cancel),
        Route("POST", f"{RUN}/abandon", shapes.abandon),
        Route("GET", "/api/runs/attention", shapes.list_attention),
        Route("GET", "/api/runs/{id}/log", "run_files.read_log"),
        Route("GET", "/api/runs/{id}/artifacts", "run_files.list_artifacts"),
        Route("GET", "/api/runs/{id}/graph", "run_graph.run_graph"),
        Route("GET", "/api/workflows", "workflows.list_workflows"),
        Route("POST", "/api/workflows/{name}/run", shapes.start_run),
    ],
    "Triggers": [
        Route("GET", "/api/triggers", "trigger_status.trigger_status"),
        Route("GET", "/api/triggers/{name}", "trigger_status.trigger_status"),
        Route("PUT", "/api/triggers/{name}", "triggers.set_trigger"),
        Route("DELETE", "/api/triggers/{name}", "triggers.remove_trigger"),
        Route("POST", "/api/triggers/{name}/enable", "triggers.enable_trigger"),
        Route("POST", "/api/triggers/{name}/disable", "triggers.disable_trigger"),
        Route("POST", "/api/triggers/{name}/fire", "firing.fire_trigger"),
        Route("POST", "/api/reload", "triggers.reload_triggers"),
    ],
    "Receipts": [
        Route("GET", "/api/receipts", "receipts.list_receipts"),
        Route("GET", "/api/receipts/{id}", "receipts.inspect"),
        Route("POST", "/api/receipts/{id}/replay", shapes.replay),
        Route("POST", "/api/requests/{id}/withdraw", "receipts.withdraw"),
        Route("GET", "/api/resources", "resources.list_resources"),
    ],
    "Notices": [
        Route("GET", "/api/web-push/key", "notices.push_key"),
        Route("POST", "/api/web-push/subscriptions", shapes.subscribe),
        Route("DELETE", "/api/web-push/subscriptions", shapes.unsubscribe),
        Route("GET", "/api/notices/routes", "notices.list_routes"),
        Route("POST", "/api/notices/test", "notices.try_route"),
        Route("GET", "/api/alerts", "notices.list_alerts"),
    ],
    "Daemon": [
        Route("GET", "/api/me", "access.me"),
        Route("GET", "/api/status", "daemon.status"),
    ],
}
