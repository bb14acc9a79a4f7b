"""A binding's key is declared once, and adding one disturbs nothing that is stored."""

import json
import shutil
import tomllib
from pathlib import Path

import msgspec

import archond
from archond.model.binding import Binding, Controls
from archond.model.values import digest
from tests.support.console import Console

# The trailing `_` is how a key that is one of Python's words is declared.
NEW_KEY = '\n    warm_up_: Annotated[int, flag("N", "A key that only this test knows.")] = 0'

STORED = (
    '{"bindingId":"job","hostId":"box","runAsUserId":"me","resource":"box/job","capacity":2,'
    '"overlap":"coalesce","launch":{"cwd":"/srv","workflowName":"job","inputs":{}},"per":"branch",'
    '"definedIn":"box:/home/me/.archon/triggers.toml"}'
)


def test_a_stored_binding_keeps_its_digest():
    binding = msgspec.json.decode(STORED, type=Binding)
    assert binding.controls == Controls()
    assert digest(binding) == digest(msgspec.Raw(STORED))


def test_one_new_field_reaches_every_way_in_and_the_run(site):
    package = site.folder / "patched" / "archond"
    shutil.copytree(Path(archond.__file__).parent, package)
    module = package / "model" / "binding.py"
    before, first, after = module.read_text().partition("\n    detach: ")
    module.write_text(before + NEW_KEY + first + after)
    site.env["PYTHONPATH"] = str(package.parent)

    assert "A key that only this test knows." in site.archon("trigger", "set", "--help").stdout
    site.archon("trigger", "set", "job", "--run", "true", "--every", "1d", "--warm-up", 1)
    assert tomllib.loads((site.home / "triggers.toml").read_text())["bindings"][0]["warm_up"] == 1

    admin = Console(site).admin
    schemas = admin.get("/api/openapi.json").json()
    keys = schemas["components"]["schemas"]["SetTrigger"]["properties"]["binding"]["properties"]
    assert "A key that only this test knows." in json.dumps(keys["warm_up"])
    changes = {"settings": {"enabled": True}, "binding": {"warm_up": 2}}
    assert admin.put("/api/triggers/job", json=changes).is_success
    assert site.json("trigger", "fire", "job")["bindings"][0]["intent"]["warmUp"] == 2

    site.workflow("quick", "nodes: [{id: only, bash: 'true'}]")
    site.fire("quick", warmUp=3)
    site.wait_for_runs(2)
    stored = site.sql("SELECT controls FROM runs ORDER BY seq")
    assert [json.loads(controls) for (controls,) in stored] == [{"warmUp": 2}, {"warmUp": 3}]
