import json

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from actors.listeners.console.mcp import TOOLS
from tests.support.console import Console
from tests.support.site import ARCHON


async def look_around(client, run_id):
    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        text = result.content[0].text
        return text if result.is_error else json.loads(text)

    tools = (await client.list_tools()).tools
    assert {tool.name for tool in tools if tool.annotations.read_only_hint} == set(TOOLS)
    assert (await call("list_attention", runId=run_id))["items"][0]["message"] == "Ship it?"
    assert (await call("list_runs", limit=1))["runs"][0]["id"] == run_id
    assert (await call("read_run_log", id=run_id))["rows"][0]["type"] == "workflow_start"
    assert (await call("list_triggers"))["triggers"] == []
    assert "No run has the id" in await call("get_run", id="nothing")
    assert "limit" in await call("list_runs", limit=0)
    assert "No tool" in await call("approve")


def test_every_tool_only_reads():
    assert {operation.access for operation in TOOLS.values()} == {"read"}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_over_http_with_a_read_only_token(console, mode):
    run_id, reader = console.paused()["id"], console.with_token(mode, "--read-only")
    headers = {"Authorization": reader.headers["authorization"]}
    async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http:
        transport = streamable_http_client(f"{console.url}/mcp", http_client=http)
        async with Client(transport, mode=mode) as client:
            await look_around(client, run_id)
    assert reader.post("/mcp", content=b"{").status_code in range(400, 500)


async def test_over_stdio_with_and_without_a_daemon(site):
    console = Console(site)
    run_id = console.paused()["id"]
    command = StdioServerParameters(command=ARCHON, args=["mcp"], env=console.site.env)
    async with Client(command) as client:
        await look_around(client, run_id)
        console.daemon.stop()
        await look_around(client, run_id)
