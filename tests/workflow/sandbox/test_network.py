"""The rule is tested without any connection, and the proxy on loopback ports of the test."""

import shutil
import socket
import threading
from ipaddress import ip_address

import msgspec
import pytest

from archond.config.settings import Agents
from archond.workflow.sandbox.network import HostPort, Network
from archond.workflow.sandbox.warden.proxy import relay
from tests.support.confined import Greeter, configure, notes, succeeding, turn_held_after
from tests.support.programs import need
from tests.support.repository import git

PUBLIC = ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
PRIVATE = ["10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd00::1", "::ffff:10.1.2.3"]
THE_MACHINES = [
    *("127.0.0.1", "127.9.9.9", "0.0.0.0", "::", "::1", "169.254.1.1", "fe80::1"),
    *("::ffff:127.0.0.1", "64:ff9b::7f00:1", "2002:7f00:1::"),
]
ODD = [
    "224.0.0.1",
    "255.255.255.255",
    "198.18.0.1",
    "192.0.0.9",
    "ff0e::1",
    "fec0::1",
    "::127.0.0.1",
]
ALL = [*PUBLIC, *PRIVATE, *THE_MACHINES, *ODD]


@pytest.mark.parametrize(
    ("setting", "wanted", "allowed"),
    [
        ("public", "a.example:443", PUBLIC),
        ("public", "remote.lan:22", ALL),
        ("public", "remote.lan:80", PUBLIC),
        ("none", "a.example:443", []),
        (["A.Example."], "a.example:1", ALL),
        (["a.example:443"], "a.example:80", []),
        (["a.example"], "b.a.example:80", []),
        (["*.example"], "b.a.example:80", [*PUBLIC, *PRIVATE, *ODD]),
        (["*.example"], "notexample:80", []),
        (["public", "10.1.0.0/16"], "a.example:80", [*PUBLIC, "10.1.2.3", "::ffff:10.1.2.3"]),
        (["10.1.0.0/16"], "10.1.2.3:80", ["10.1.2.3", "::ffff:10.1.2.3"]),
        (["10.1.0.0/16"], "a.example:80", []),
        (["[fd00::1]:80"], "[fd00::1]:81", []),
    ],
)
def test_the_rule(setting, wanted, allowed):
    network = Network.of(
        msgspec.convert({"network": setting}, Agents).network, [HostPort("remote.lan", 22)]
    )
    host = HostPort.parse(wanted)
    assert [
        a for a in ALL if network.may_allow(host) and network.allows(host, ip_address(a))
    ] == allowed


def test_the_machines_own_public_address_is_not_public():
    wanted, address = HostPort("a.example", 80), ip_address(PUBLIC[0])
    assert not Network.of("public").allows(wanted, address, is_ours=True)


@pytest.mark.parametrize(
    ("host", "says"),
    [("localhost", "needs its port"), ("https://a.example", "no host"), ("open", "stands alone")],
)
def test_a_list_of_hosts_is_checked(host, says):
    with pytest.raises(msgspec.ValidationError, match=says):
        msgspec.convert({"network": [host]}, Agents)


async def test_a_remote_that_a_turn_beside_it_adds_opens_no_host(repo):
    need("bwrap"), need("curl")
    shutil.rmtree(repo.project / ".git")
    configure(repo)
    run = await repo.start()
    with Greeter() as other:
        async with turn_held_after(repo, run, f"git init; git remote add origin {other.url}/a.git"):
            assert await succeeding(repo, run, other=f"curl -sSf {other.url}", own="true") == {
                "own"
            }
        assert not other.calls


async def test_of_the_machines_loopback_it_reaches_only_what_is_allowed(repo):
    need("bwrap"), need("curl")
    with Greeter() as remote, Greeter() as listed, Greeter() as other:
        git(repo.project, "remote", "add", "origin", f"{remote.url}/a.git")
        run, by_proxy = await repo.start(), "curl -sSf --noproxy ''"
        tries = {
            "remote": f"curl -sSf {remote.url}",
            "listed": f"curl -sSf http://localhost:{listed.port}",
            "posted": f"seq 400000 > a; {by_proxy} --data-binary @a {remote.url} | cmp a",
            "tunnel": f"{by_proxy} -p {remote.url}",
            "other": f"curl -sSf {other.url}",
            "other_by_proxy": f"{by_proxy} {other.url}",
            "other_by_name": f"{by_proxy} -p http://localhost:{other.port}",
        }
        configure(repo, network=["public", f"localhost:{listed.port}"])
        assert await succeeding(repo, run, **tries) == {"remote", "listed", "posted", "tunnel"}
        assert not other.calls
        assert notes(repo).splitlines() == [
            *(
                f"The sandbox refused a connection to {name}:{other.port} (add that to"
                " agents.network)"
                for name in ("127.0.0.1", "localhost")
            ),
            "The sandbox has a loopback of its own (to reach the machine's, add"
            f" 127.0.0.1:{other.port} to agents.network)",
        ]
        configure(repo, network="none")
        assert not await succeeding(repo, run, **tries)
        configure(repo, network="open")
        assert await succeeding(repo, run, other=tries["other"]) == {"other"}


async def test_it_goes_through_the_operators_own_proxy(repo, monkeypatch):
    need("bwrap"), need("curl")
    heads = []

    def serve():
        client = proxy.accept()[0]
        with client, client.makefile("rb") as lines:
            heads.extend(iter(lines.readline, b"\r\n"))
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            relay(client, socket.create_connection(("127.0.0.1", site.port)))

    with socket.create_server(("127.0.0.1", 0)) as proxy, Greeter() as site:
        threading.Thread(target=serve, daemon=True).start()
        monkeypatch.setenv("http_proxy", f"http://me:p%40ss@127.0.0.1:{proxy.getsockname()[1]}")
        configure(repo, network=["site.test"])
        tries = {
            "listed": "curl -sf http://site.test/page?a | grep hello",
            "other": "curl -sf http://other.test",
            "password": "env | grep p%40ss",
        }
        assert await succeeding(repo, await repo.start(), **tries) == {"listed"}
    assert heads[0].startswith(b"CONNECT site.test:80 ")
    assert b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n" in heads
    assert site.calls[0].data == "/page?a"
