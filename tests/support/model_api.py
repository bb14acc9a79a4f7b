"""A stand-in for the model APIs that the real `claude` and `codex` programs talk to.

It streams Anthropic's Messages and OpenAI's Responses, and plays a script: one entry a request.
"""

import json
from dataclasses import dataclass
from pathlib import Path

from tests.support.programs import need
from tests.support.services import Service


@dataclass
class Use:
    """The model calls a tool."""

    tool: str
    arguments: dict
    namespace: str | None = None


@dataclass
class Refuse:
    status: int
    message: str


class ModelApi(Service):
    def __init__(self):
        super().__init__()
        self.script = []

    @property
    def requests(self):
        return [call.data for call in self.seen("model")]

    def environment(self, user_home: Path, program: str):
        """A whole environment for a program that talks to this server and to nothing else."""
        tools = [need(program), need("node"), need("bwrap"), need("git")]
        (user_home / ".codex").mkdir(parents=True, exist_ok=True)
        (user_home / ".codex/config.toml").write_text(
            'model_provider = "stand-in"\n'
            "check_for_update_on_startup = false\n"
            "analytics.enabled = false\n"
            "feedback.enabled = false\n"
            "features = { plugins = false, apps = false }\n"
            "[model_providers.stand-in]\n"
            'name = "stand-in"\n'
            f'base_url = "{self.url}/v1"\n'
            "requires_openai_auth = true\n"
            "request_max_retries = 0\n"
            "stream_max_retries = 0\n"
        )
        return {
            "HOME": str(user_home),
            "PATH": ":".join([*(str(Path(tool).parent) for tool in tools), "/usr/bin", "/bin"]),
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CODEX_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
            # Whatever else they try comes here too, and is turned away.
            "HTTPS_PROXY": self.url,
            "HTTP_PROXY": self.url,
            "NO_PROXY": "127.0.0.1",
        }

    def respond(self, path, headers, body):
        stream = {"/v1/messages": _message, "/v1/responses": _response}.get(path.split("?")[0])
        if stream is None:
            return 404, {}, {}
        request = json.loads(body)
        self.record("model", request, headers)
        entry = self.script.pop(0) if self.script else Refuse(400, "The script has ended")
        if isinstance(entry, Refuse):
            error = {"type": "api_error", "message": entry.message}
            return entry.status, {}, {"type": "error", "error": error}
        events = stream(entry, request, len(self.calls))
        text = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
        return 200, {"Content-Type": "text/event-stream"}, text.encode()


def shell(program, command):
    """The model has its program run a command, and waits for its end."""
    if program == "claude":
        return Use("Bash", {"command": command})
    return Use("exec_command", {"cmd": command, "yield_time_ms": 30_000})


def _message(entry, request, number):
    if isinstance(entry, dict):
        entry = Use("StructuredOutput", entry)
    if isinstance(entry, Use):
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": entry.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(entry.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": entry}
    message = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [],
        "usage": {"input_tokens": 1000, "output_tokens": 1},
    }
    stop = {"stop_reason": "tool_use" if isinstance(entry, Use) else "end_turn"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 100}},
        {"type": "message_stop"},
    ]


def _response(entry, _request, number):
    if isinstance(entry, Use):
        item = {
            "type": "function_call",
            "call_id": f"call_{number}",
            "name": entry.tool,
            "namespace": entry.namespace,
            "arguments": json.dumps(entry.arguments),
        }
    else:
        text = entry if isinstance(entry, str) else json.dumps(entry)
        content = [{"type": "output_text", "text": text}]
        item = {"type": "message", "role": "assistant", "id": f"msg_{number}", "content": content}
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]
