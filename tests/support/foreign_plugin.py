"""A chat plugin that shares no code with archond, written from the protocol alone.

It appends what it is sent to $PIGEON_LOG. A question's text can make it misbehave, once.
"""

import json
import os
import sys
import time
from pathlib import Path

DESCRIPTOR = {
    "protocol": "archon-chat/1",
    "id": "pigeon",
    "displayName": "Pigeon",
    "version": "1.0.0",
    "capabilities": {"defaultWorkflowDispatch": "foreground", "attentionNotices": True},
    "policy": {"workspaceRetention": "age-based"},
    "allowlist": {"envVar": "PIGEON_FRIENDS"},
}


def write(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def misbehave(how, log):
    done = log.with_name(f"{how}.done")
    if done.exists():
        return
    done.touch()
    if how == "die":
        sys.exit(f"lost my way with {os.environ.get('PIGEON_TOKEN')}")
    if how == "babble":
        print("coo coo", flush=True)
    time.sleep(600)


def serve():
    for message in map(json.loads, sys.stdin):
        method, params = message.get("method"), message.get("params", {})
        if method == "initialize":
            write(id=message["id"], result=DESCRIPTOR)
            continue
        log = Path(os.environ["PIGEON_LOG"])
        notice = params.get("notice", {})
        text = notice.get("message", "")
        if text in ("die", "babble", "hang"):
            misbehave(text, log)
        if method == "chat/start":
            message["environment"] = dict(os.environ)
        with log.open("a") as file:
            file.write(json.dumps(message) + "\n")
        if text == "poison":
            write(id=message["id"], error={"code": -32603, "message": "I will not carry that"})
        elif method == "chat/attention_notice":
            write(id=message["id"], result={"conversationId": f"loft-{notice['runId']}"})
        elif method in ("chat/start", "chat/send"):
            write(id=message["id"], result={})
        elif method:
            write(id=message["id"], error={"code": -32601, "message": "Unsupported method"})
        # A question that is a JSON object holds the action to take on it.
        if text.startswith("{"):
            action = {"runId": notice["runId"], "sender": {"platformUserId": "p1"}}
            write(id="act", method="chat/run_action", params=action | json.loads(text))


if __name__ == "__main__":
    serve()
