"""A stand-in for `claude -p` that answers with what it was asked."""

import json
import sys

import pytest

CLAUDE = f"""#!{sys.executable} -IS
import json, sys
prompt = sys.stdin.read()
resumed = next((word[9:] for word in sys.argv if word.startswith("--resume=")), "")
with open("turns", "a") as turns:
    print(json.dumps([resumed, prompt]), file=turns)
earlier = [json.loads(line)[0] for line in open("turns")]
session, cost = "s%d" % len(earlier), 0.25
while resumed:  # The cost that claude reports is the whole conversation's.
    resumed, cost = earlier[int(resumed[1:]) - 1], cost + 0.25
said = {{"type": "assistant", "message": {{"content": [{{"type": "text", "text": prompt}}]}}}}
result = {{"type": "result", "subtype": "success", "is_error": False, "result": prompt}}
if prompt.startswith("{{"):
    result["structured_output"] = json.loads(prompt)
print(json.dumps(said))
print(json.dumps(result | {{"session_id": session, "total_cost_usd": cost}}))
"""


@pytest.fixture
def turns(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    program = shop.write("claude", CLAUDE)
    program.chmod(0o755)
    settings = {
        "agents": {"confine": False},
        "assistants": {"claude": {"claudeBinaryPath": str(program)}},
    }
    shop.home.settings.write_text(json.dumps(settings))
    return lambda: [json.loads(line) for line in (shop.project / "turns").read_text().splitlines()]
