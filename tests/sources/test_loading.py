import pytest

from archond.config.secrets import withheld_names
from archond.errors import ConfigError, Unauthenticated
from archond.sources.github import GitHub
from archond.sources.interface import Delivery
from archond.sources.loading import load_sources
from archond.sources.standard_webhooks import StandardWebhooks
from tests.support.sources import (
    binding,
    github_source,
    load,
    standard_delivery,
    standard_source,
    write_sources,
)

PLUGIN = """
from archond.model.signal import Signal

class Echo:
    def __init__(self, context):
        self.source, self.word = context.source_id, context.settings(dict)["word"]

    def receive(self, delivery):
        return Signal(self.source, None, delivery.digest(), "unsupported", self.word)

create_source = Echo
"""


@pytest.mark.parametrize(
    ("source", "module", "kind"),
    [
        (github_source(), "/opt/archon/plugins/github/source-plugin.mjs", GitHub),
        (github_source(), "/opt/github-source-plugin.mjs", GitHub),
        (standard_source(), "/github/standard-webhooks/source-plugin.mjs", StandardWebhooks),
    ],
)
def test_the_path_of_archons_bundle_names_our_source(bare_home, source, module, kind):
    assert isinstance(load(bare_home, source | {"module": module}), kind)


@pytest.mark.parametrize("module", ["/opt/github/mine.mjs", "relative.py", "unknown"])
def test_another_module_is_refused_by_name(bare_home, module):
    with pytest.raises(ConfigError, match=f"can't load the module '{module}'"):
        load(bare_home, github_source() | {"module": module})


def test_a_source_can_be_a_file_or_an_entry_point(bare_home, tmp_path, monkeypatch):
    (tmp_path / "echo_source.py").write_text(PLUGIN)
    (info := tmp_path / "echo-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: echo\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[archond.sources]\necho = echo_source\n")
    monkeypatch.syspath_prepend(tmp_path)
    for module in ("echo", str(tmp_path / "echo_source.py")):
        entry = {"sourceInstanceId": "e", "module": module, "config": {"word": "hello"}}
        assert load(bare_home, entry).receive(Delivery({}, b"")).reason == "hello"
    with pytest.raises(ConfigError, match=r"failed to load: KeyError\('word'\)"):
        load(bare_home, entry | {"config": {}})


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([standard_source(), standard_source()], "defined twice"),
        ([standard_source(binding(), binding())], "'only' is used twice"),
        ([standard_source(binding(inputMapping={"id": "order.id"}))], "not a JSON Pointer"),
        ([standard_source() | {"sourceInstanceId": "trigger:a/b"}], "sourceInstanceId"),
    ],
)
def test_a_wrong_file_is_refused(bare_home, sources, message):
    with pytest.raises(ConfigError, match=message):
        load_sources(bare_home, write_sources(bare_home.path, *sources))


def test_a_secret_is_needed_at_the_start_and_read_at_each_delivery(bare_home):
    source = load(bare_home, standard_source())
    assert source.receive(standard_delivery("{}")).outcome == "unmatched"
    bare_home.dotenv.write_text("")
    with pytest.raises(Unauthenticated):
        source.receive(standard_delivery("{}"))
    with pytest.raises(ConfigError, match="ORDERS_SECRET is not set"):
        load_sources(bare_home, bare_home.path / "sources.json")


def test_a_missing_target_rejects_only_its_binding(bare_home):
    bindings = [binding(name, inputMapping={"id": f"/{name}"}) for name in ("here", "gone")]
    source = load(bare_home, standard_source(*bindings))
    signal = source.receive(standard_delivery('\ufeff{"here": 1.50}'))
    assert bytes(signal.matches[0].event_inputs["id"]) == b"1.50"
    assert signal.misses[0].reason == "The input 'id' maps '/gone', which is missing from the event"
    assert source.receive(standard_delivery("{")).outcome == "malformed"


def test_secrets_are_withheld_even_when_the_file_is_broken(bare_home, monkeypatch):
    path = write_sources(bare_home.path, standard_source())
    path.write_text(path.read_text()[:-1])
    monkeypatch.setenv("ARCHON_WEBHOOK_SOURCES", str(path))
    assert "ORDERS_SECRET" in withheld_names(bare_home)


@pytest.mark.parametrize("secret", ["hunter2", "whsec_hunter2!", f"whpk_{'A' * 43}="])
def test_an_unusable_secret_is_refused_by_its_variable(bare_home, secret):
    load(bare_home, standard_source())
    bare_home.dotenv.write_text(f"ORDERS_SECRET={secret}\n")
    with pytest.raises(ConfigError, match="ORDERS_SECRET is not a Standard") as raised:
        load_sources(bare_home, bare_home.path / "sources.json")
    assert secret not in str(raised.value)


def test_the_standard_source_takes_no_svix_headers(bare_home):
    sent = standard_delivery("{}")
    headers = {name.replace("webhook-", "svix-"): value for name, value in sent.headers.items()}
    with pytest.raises(Unauthenticated):
        load(bare_home, standard_source()).receive(Delivery(headers, sent.body))
