"""Clients are generated from these names, so renaming a struct must not change one."""

from actors.listeners.console import mcp, openapi

SCHEMAS = """
    ActorState Alert Approve Artifact Artifacts AskStatus AttentionQuery BindingView Blocker
    Browser BrowserKeys ById Concurrency DefaultIsolation Destination Disable Disabled
    Disposition Done Environment ExpectedGate FireTrigger Firing GiveAnswer GiveSignal Graph
    GraphNode Health Holder Host InPlace Input Inspection Intent Launch ListReceipts
    ListResources Listed Listing Log Me Named Node Nothing OpenAlert PushKey Questions ReadLog
    ReceiptSummary ReceiptView Recovery Reject Removed RequestView ResourceView Respond
    RouteView Row Rule RunPointer RunQuery RunView RunWithEvents Runs Selection SetTrigger
    SourceActor Start Started Status Subscription Trial TriggerList TriggerView TryRoute
    Unlisted Unsubscribe Waiter WholeRun Withdrawn Worktree archond.control.Refusal
    archond.model.refusals.Refusal
"""
TOOLS = """
    list_triggers list_runs get_run read_run_log list_attention list_receipts inspect_receipt
    list_resources
"""


def test_the_openapi_document_keeps_the_names_of_its_schemas():
    assert set(SCHEMAS.split()) - openapi.document("")["components"]["schemas"].keys() == set()


def test_mcp_keeps_the_names_of_its_tools():
    assert set(TOOLS.split()) - mcp.TOOLS.keys() == set()
