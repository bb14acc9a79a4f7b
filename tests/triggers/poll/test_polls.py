import json

import pytest

from archond.errors import Invalid
from archond.model.binding import Binding, Launch
from archond.system.marks import RUN_MARKER
from archond.triggers.poll import Poll
from archond.triggers.poll.results import MAX_ITEMS, Result, ResultReader
from archond.triggers.poll.settings import MAX_RESULT_BYTES
from tests.support.lists import serving
from tests.support.site import until
from tests.support.triggers import define, ran, receipts, status, until_status


@pytest.fixture
def shop():
    def answer(_, headers):
        allowed = headers["Authorization"] == "Bearer sesame"
        return 200 if allowed else 403, {}, json.dumps({"orders": server.orders}).encode()

    with serving(answer) as server:
        yield server


def test_each_new_item_fires_once_ever(any_site, shop):
    site = any_site
    shop.orders = [{"id": 1, "state": "paid"}, {"id": 2, "state": "open"}]
    key = site.write("key", "wrong\n")
    daemon = site.serve()
    options = ["--url", f"http://127.0.0.1:{shop.server_port}/?key=hidden", "--every", "1s"]
    options += ["--items", "/orders", "--id", "/id", "--match", "/state=paid", "--map", "n=/id"]
    view = define(site, "orders", *options, "--credential-file", key)
    assert until_status(site, "orders", "failing")["lastError"] == "The server answered 403"
    assert "hidden" not in json.dumps(view) + daemon.log_path.read_text()
    key.write_text("sesame\n")
    assert until(lambda: receipts(site)) == [("unmatched", "baseline")]

    shop.orders = [{"id": 2, "state": "paid"}, {"id": 2**70, "state": "paid"}]
    assert ran(site, 2) == ["2", str(2**70)]
    site.wait_for_runs(2)
    daemon.kill()
    shop.orders = [{"id": n, "state": "paid", "edited": True} for n in (1, 2, 3)]
    site.serve()
    assert ran(site, 3)[2:] == ["3"]
    assert (len(receipts(site)), status(site, "orders")["duplicates"]) == (4, 0)


def test_a_poll_that_hangs_floods_or_babbles_fails_alone(site, shop):
    shop.orders = ["x" * MAX_RESULT_BYTES]
    url, key = f"http://127.0.0.1:{shop.server_port}/", site.write("key", "sesame")
    site.serve()
    troubles = {
        "hangs": ("sleep 600", "timed out"),
        "floods": ("yes", "larger than 4 MiB"),
        "babbles": ("echo '<html>'", "not JSON"),
        "fails": ("echo no luck >&2; exit 3", "exited with code 3: no luck"),
    }
    for name, (command, _) in troubles.items():
        timeout = ["--setting", "timeout=200ms"] if name == "hangs" else []
        define(site, name, "--command", command, "--every", "1h", "--id", "/id", *timeout)
    define(site, "large", "--url", url, "--every", "1h", "--credential-file", key)
    assert "larger than 4 MiB" in until_status(site, "large", "failing")["lastError"]
    define(site, "fine", "--every", "1s", "--type", "poll")
    ran(site, 1)
    for name, (_, message) in troubles.items():
        assert message in until_status(site, name, "failing")["lastError"]
    assert status(site, "fine")["status"] == "active"
    assert not [
        each
        for each in site.processes()
        if each.info["environ"].get(RUN_MARKER, "").startswith("poll:")
    ]


def read(result, **keys):
    binding = Binding(
        binding_id="b",
        host_id="h",
        run_as_user_id="u",
        resource="r",
        overlap="queue",
        launch=Launch("/", "w", {}),
    )
    poller = ResultReader(
        "s", Poll(name="p", binding="b", every="1s", command="c", **keys), binding
    )
    return (poller.read_items if "items" in keys else poller.read_whole)(
        Result(json.dumps(result).encode())
    )


def test_without_items_an_id_picks_what_is_compared():
    seen = [read({"tag": tag, "now": now}, id="/tag")[0] for tag, now in ("a1", "a2", "b2")]
    assert seen[0] == seen[1] != seen[2]


def test_an_item_without_an_id_is_reported_and_holds_up_no_other():
    items = [{"id": "a", "v": 1}, {"id": None, "v": 1}, {"id": "a", "v": 2}, {"id": "a", "v": 2}]
    look = read(items, items="", id=["/id", "/v"])
    assert [item.delivery_id for item in look.items] == ['["a",1]', '["a",2]']
    assert look.problem == "The id of item 1 is missing: nothing is at '/id'"


@pytest.mark.parametrize(
    ("result", "message"), [({}, "no array at ''"), ([0] * (MAX_ITEMS + 1), "more than 10000")]
)
def test_a_result_of_another_shape_is_garbage(result, message):
    with pytest.raises(Invalid, match=message):
        read(result, items="", id="/id")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"headers": {"authorization": "Bearer x"}}, "name it with `credential`"),
        ({"headers": {"X-A": "one\r\nX-B: two"}}, "one line of ASCII"),
        ({"headers": {"X A": "b"}}, "name of a header"),
        ({"next": "/next"}, "needs `url` and `items`"),
        ({"next_parameter": "page"}, "needs `url` and `items`"),
        ({"format": "feed", "items": "", "id": ""}, "points into JSON"),
        ({"format": "feed", "inputs": {"n": "/guid"}}, "only /id, /title"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        Poll(name="p", binding="b", every="1s", url="https://shop.example", **keys)
