"""Slack's Web API and Socket Mode, as far as the plugin uses them, with Block Kit's limits."""

import html
import json
import socket
from contextlib import suppress
from itertools import count

from wsproto import ConnectionType, WSConnection, events

from tests.support.services import Service

BOT_TOKEN, APP_TOKEN = "xoxb-dummy-token", "xapp-dummy-token"
CHANNEL = "C0123456789"


def _valid(blocks):
    elements = [e for block in blocks if block["type"] == "actions" for e in block["elements"]]
    options = [o for block in blocks for o in block.get("element", {}).get("options", [])]
    return (
        len(blocks) <= 50
        and all(0 < len(b["text"]["text"]) <= 3000 for b in blocks if b["type"] == "section")
        and all(0 < len(b["elements"]) <= 25 for b in blocks if b["type"] == "actions")
        and all(0 < len(item["text"]["text"]) <= 75 for item in elements + options)
        and len({element["action_id"] for element in elements}) == len(elements)
        and len(options) <= 100
    )


def _echoed(sent):
    """Slack gives each plain text back with `&`, `<` and `>` escaped."""
    if isinstance(sent, list):
        return [_echoed(each) for each in sent]
    if not isinstance(sent, dict):
        return sent
    if sent.get("type") == "plain_text":
        return sent | {"text": html.escape(sent["text"], quote=False)}
    return {key: _echoed(value) for key, value in sent.items()}


class Slack(Service):
    def __init__(self):
        super().__init__()
        self.environment = {
            "SLACK_API_URL": f"{self.url}/api",
            "SLACK_BOT_TOKEN": BOT_TOKEN,
            "SLACK_APP_TOKEN": APP_TOKEN,
        }
        self.messages = {}
        self.rate_limits = []
        """Each `chat.postMessage` is refused with the next of these, until none is left."""
        self.refuses_sockets = False
        self._ids = count(1)
        self._socket = None

    def buttons(self, ts):
        blocks = [block for block in self.messages[ts]["blocks"] if block["type"] == "actions"]
        return {e["text"]["text"]: e for block in blocks for e in block["elements"]}

    def press(self, ts, label, user="U7", text=None, choose=(), button=None):
        """Fill in the message's fields and press a button, as Slack reports it."""
        values = {}
        for block in self.messages[ts]["blocks"]:
            if element := block.get("element"):
                picked = [o for o in element.get("options", []) if o["text"]["text"] in choose]
                state = {"selected_options": picked} if "options" in element else {"value": text}
                values[block["block_id"]] = {
                    element["action_id"]: {"type": element["type"], **state}
                }
        payload = {
            "type": "block_actions",
            "user": {"id": user, "username": f"name-{user}", "name": f"name-{user}"},
            "channel": {"id": CHANNEL},
            "message": self.messages[ts],
            "state": {"values": values},
            "actions": [button or self.buttons(ts)[label]],
        }
        self.wait_for("connected")
        echo = _echoed(payload)
        self.emit({"type": "interactive", "envelope_id": str(next(self._ids)), "payload": echo})

    def emit(self, message):
        with self.changed:
            connection, protocol = self._socket
            connection.sendall(protocol.send(events.TextMessage(json.dumps(message))))

    def respond(self, path, headers, body):
        method = path.removeprefix("/api/")
        params = json.loads(body) if "json" in headers.get("Content-Type", "") and body else {}
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        if method == "chat.postMessage" and self.rate_limits:
            self.record("refused", {"error": "ratelimited"})
            wait = {"Retry-After": self.rate_limits.pop(0)}
            return 429, wait, {"ok": False, "error": "ratelimited"}
        for error, applies in {
            "invalid_auth": headers["Authorization"] != f"Bearer {token}",
            "channel_not_found": params.get("channel", CHANNEL) != CHANNEL,
            "invalid_blocks": not _valid(params.get("blocks", [])),
        }.items():
            if applies:
                self.record("refused", {"error": error})
                return 200, {}, {"ok": False, "error": error}
        if method in ("chat.postMessage", "chat.update"):
            params.setdefault("ts", f"1700000000.{next(self._ids):06}")
            self.messages[params["ts"]] = params
        self.record(method, params)
        link = f"ws://127.0.0.1:{self.port}/link/?ticket=1"
        return 200, {}, {"ok": True, "url": link, "channel": CHANNEL, "ts": params.get("ts")}

    def get(self, handler):
        """Socket Mode: a WebSocket that greets, carries envelopes and takes acknowledgements."""
        if self.refuses_sockets:
            handler.send_error(403)
            return
        connection, protocol = handler.connection, WSConnection(ConnectionType.SERVER)
        headers = [(name.encode(), value.encode()) for name, value in handler.headers.items()]
        protocol.initiate_upgrade_connection(headers, handler.path)
        connection.sendall(protocol.send(events.AcceptConnection()))
        self._socket = connection, protocol
        self.emit({"type": "hello", "num_connections": 1})
        self.record("connected", {})
        handler.close_connection = True
        with suppress(OSError):
            while data := connection.recv(65536):
                with self.changed:
                    protocol.receive_data(data)
                    for event in protocol.events():
                        if isinstance(event, events.Ping):
                            connection.sendall(protocol.send(event.response()))
                        elif isinstance(event, events.TextMessage):
                            self.record("acknowledged", json.loads(event.data))
            connection.shutdown(socket.SHUT_RDWR)
