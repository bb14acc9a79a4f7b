import os
import pty
import re
import subprocess

import httpx
import pytest
import segno

from actors.listeners.console.app import create_app
from actors.listeners.console.rest import TABLE
from actors.listeners.console.sessions import device_name
from tests.support.console import GATE, RUNS, Console, events_of
from tests.support.site import ARCHON, until

PUBLIC = {
    "GET /health",
    "GET /api/health",
    "GET /sign-in",
    "POST /sign-in",
    "POST /sign-out",
    "GET /static/console.css",
    "GET /service-worker.js",
    "GET /manifest.json",
}


def every_route():
    for rule in create_app(None).url_map.iter_rules():
        path = re.sub(r"<.*?>", "x", rule.rule.replace("<path:name>", "console.css"))
        yield from ((method, path) for method in rule.methods - {"HEAD"})


def test_nothing_else_is_public(console):
    routes = list(every_route())
    form = {"link": console.link()}
    answered = {
        f"{method} {path}"
        for method, path in routes
        if console.client().request(method, path, data=form).status_code != 401
    }
    assert len(routes) > 50
    assert answered == PUBLIC
    assert console.stranger.get("/api/health").json() == {"status": "ok"}


def test_other_sites_can_neither_act_nor_read(console):
    person = console.signed_in()
    foreign = [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ]
    for method, path in every_route():
        for headers in foreign if method != "GET" else ():
            refusal = person.request(method, path, headers=headers)
            assert refusal.json() == {"error": "Another site's page may not act here"}
    assert person.post(f"{RUNS}/x/cancel", headers={"Origin": console.url}).status_code == 404

    headers = person.get(RUNS, headers={"Origin": "http://127.0.0.1:1"}).headers
    assert "access-control-allow-origin" not in headers
    assert headers["cross-origin-resource-policy"] == "same-origin"
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]


@pytest.mark.parametrize("host", ["rebound.example", "127.0.0.1.example:3090", "[", "a b"])
def test_a_foreign_host_name_gets_in_only_with_a_token(console, host):
    assert console.signed_in().get(RUNS, headers={"Host": host}).status_code == 403
    assert console.admin.get(RUNS, headers={"Host": host}).status_code == 200
    assert console.stranger.get("/health", headers={"Host": host}).status_code == 200


def test_a_read_only_token_changes_nothing_and_a_member_no_trigger(console):
    reader, (_, member) = console.with_token("r", "--read-only"), console.member("grace")
    for route in (route for group in TABLE.values() for route in group):
        path = re.sub(r"{.*?}", "x", route.path)
        if route.method != "GET":
            assert reader.request(route.method, path).json()["error"] == "This token is read-only"
        if route.method != "GET" and re.search("triggers|reload|receipts|requests|/run$", path):
            assert member.request(route.method, path).status_code == 403
    assert reader.get(RUNS).status_code == member.get("/api/triggers").status_code == 200
    assert console.signed_in("--read-only").post("/api/reload").status_code == 403


def test_only_the_starter_or_an_admin_acts_on_a_run(console):
    (starter_id, starter), (other_id, other) = console.member("sam"), console.member("oli")
    console.site.workflow("gate", GATE)
    run_id = console.site.fire("gate", runAsUserId=starter_id)["requestId"]
    occurrence = console.wait_for(run_id, "paused")["attention"]["occurrence"]
    body = {"decision": "approve", "occurrence": occurrence, "event": "e"}
    for route in TABLE["Runs"]:
        if route.method != "GET" and "{id}" in route.path:
            path = route.path.format(id=run_id)
            assert other.request(route.method, path, json=body).status_code == 403, path
    form = {"occurrence": occurrence, "choose": "approve"}
    assert other.post(f"/runs/{run_id}/answer", data=form).status_code == 403
    assert "Approve" not in other.get(f"/runs/{run_id}").text
    assert starter.post(f"{RUNS}/{run_id}/approve").status_code == 200
    console.wait_for(run_id, "completed")

    console.site.archon("user", "role", other_id, "admin")
    assert other.delete(f"{RUNS}/{run_id}").status_code == 200


def test_operations_by_name_are_for_the_control_socket(console):
    assert console.admin.post("/api/operations/access.list").status_code == 404
    transport = httpx.HTTPTransport(uds=console.daemon.address("control"))
    with httpx.Client(transport=transport) as local:
        assert local.get("http://localhost/api/me").json()["name"] == "operator"


def test_a_link_works_once_and_only_as_a_link(console):
    link, person = console.link(), console.client()
    as_token = {"Authorization": f"Bearer {link.partition('#')[2]}"}
    assert person.get(RUNS, headers=as_token).status_code == 401
    welcome = person.post("/sign-in", data={"link": f" {link}\n", "back": "//elsewhere.example"})
    assert welcome.headers["location"] == "/"
    assert re.search("HttpOnly.*SameSite=Lax", welcome.headers["set-cookie"])
    assert person.get("/api/me").json()["name"] == "tester"
    assert console.stranger.post("/sign-in", data={"link": link}).status_code == 401

    kept = dict(person.cookies)
    person.post("/sign-out")
    person.cookies.update(kept)
    assert person.get("/api/me").status_code == 401


def test_signing_in_or_out_ends_every_session_that_the_browser_brings(console):
    def secret_of(person):
        (cookie,) = person.cookies.jar
        return cookie.name, cookie.value

    def is_good(secret):
        return console.stranger.get("/api/me", auth=("any", secret)).status_code == 200

    (name, first), (_, second) = (
        secret_of(person := console.signed_in()),
        secret_of(console.signed_in()),
    )
    person.post("/sign-in", data={"link": console.link()})
    _, third = secret_of(person)
    assert [is_good(each) for each in (first, second, third)] == [False, True, True]

    both = console.client(Cookie=f"{name}={first}; {name}={second}; {name}={third}")
    assert both.get("/api/me").status_code == 200
    foreign = {"Sec-Fetch-Site": "same-site"}
    assert (
        console.stranger.post("/api/reload", auth=("x", third), headers=foreign).status_code == 403
    )
    assert both.post("/sign-out").status_code == 303
    assert not is_good(second) and not is_good(third)


def test_a_subscription_moves_to_the_next_session_and_ends_with_that(console, push):
    person, subscribed = console.signed_in(), "SELECT id FROM routes"
    key = person.get("/api/web-push/key").json()["publicKey"]
    person.post("/api/web-push/subscriptions", json=push.subscribe("desk", key))
    person.post("/sign-in", data={"link": console.link()})
    current = person.get("/api/devices").json()[0]
    assert console.site.sql(subscribed) == [(current["push"]["id"],)]
    console.site.archon("token", "revoke", current["id"])
    assert console.site.sql(subscribed) == []


def test_a_member_sees_and_revokes_only_their_own_devices(console):
    user_id, member = console.member("mel")
    theirs, ours = console.signed_in("--user", user_id), console.signed_in()
    (own,) = member.get("/api/devices").json()
    current = ours.get("/api/devices").json()[0]
    assert (own["user"], current["isCurrent"]) == ("mel", True)
    assert member.delete(f"/api/devices/{current['id']}").status_code == 404
    assert own["id"] in console.site.archon("device", "list").stdout
    assert member.delete(f"/api/devices/{own['id']}").status_code == 200
    assert theirs.get("/api/me").status_code == 401


@pytest.mark.parametrize(
    ("signs", "name"),
    [
        ("(X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0", "Firefox on Linux"),
        (
            "(Linux; Android 10; K) AppleWebKit/537.36 Chrome/140.0 Safari/537.36",
            "Chrome on Android",
        ),
        (
            "(Windows NT 10.0) AppleWebKit/537.36 Chrome/140.0 Safari/537.36 Edg/140",
            "Edge on Windows",
        ),
        ("(iPhone; CPU iPhone OS 18_0 like Mac OS X) AppleWebKit/605.1.15", "Safari on iPhone"),
    ],
)
def test_a_device_is_named_as_a_person_would(signs, name):
    assert device_name(f"Mozilla/5.0 {signs}") == name


def test_tokens_are_hashed_revocable_and_expire(any_site):
    site = any_site
    secret = site.archon("token", "create", "ci").stdout.strip()
    assert "already called 'ci'" in site.fails("token", "create", "ci")
    assert "not a duration" in site.fails("token", "create", "x", "--expires", "soon")
    assert "archon serve" in site.fails("open")
    console = Console(site)
    script = console.client(Authorization=f"bearer {secret}")
    brief = console.with_token("brief", "--expires", "1s")

    with script.stream("GET", "/api/stream/__dashboard__") as response:
        events = events_of(response)
        assert next(events) == {"type": "refresh"}
        listed = {each["name"]: each for each in site.json("token", "list")}
        assert listed["ci"]["lastUsedAt"]
        kept = f"{site.sql('SELECT * FROM credentials')} {listed} {console.daemon.events()}"
        assert secret[-20:] not in kept
        site.archon("token", "revoke", "ci")
        assert all(event == {"type": "refresh"} for event in events)  # And it ends.
    assert script.get(RUNS).status_code == 401
    until(lambda: brief.get(RUNS).status_code == 401)


def test_a_proxy_is_believed_only_when_configured_and_listed(site):
    console = Console(site)
    proxy = console.client(X_Archon_User="ada")

    def trust(network):
        settings = f"console: {{proxyHeader: X-Archon-User, trustedProxies: ['{network}']}}"
        site.write(site.home / "config.yaml", settings)

    assert proxy.get("/api/me").status_code == 401
    trust("127.0.0.2")
    claims = {"X-Forwarded-For": "127.0.0.2", "Remote-Addr": "127.0.0.2"}
    assert proxy.get("/api/me", headers=claims).status_code == 401
    trust("127.0.0.0/8")
    assert proxy.get("/api/me").json().items() >= {"name": "ada", "role": "member"}.items()
    assert console.stranger.get("/api/me").status_code == 401
    for names in ([b"ada", b"root"], [b"\xff"], [b"a" * 600]):
        sent = [(b"X-Archon-User", name) for name in names]
        assert console.stranger.get("/api/me", headers=sent).status_code == 400

    site.archon("user", "link", site.user_id, "web:ada", "--move")
    assert proxy.get("/api/me").json()["role"] == "admin"
    assert proxy.post("/api/reload", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


def test_serve_refuses_a_remote_or_wrong_address(site):
    assert "allowRemote" in site.fails("serve", env={"HOST": "0.0.0.0"})
    assert "PORT is 'http'" in site.fails("serve", env={"PORT": "http"})


def test_a_terminal_gets_the_public_link_as_a_qr_code(site):
    site.write(site.home / "config.yaml", "publicUrl: https://lab.example/archond/")
    console = Console(site)
    ours, theirs = pty.openpty()
    subprocess.run([ARCHON, "open"], env=site.env, stdout=theirs, check=True)
    shown = b""
    while not re.search(rb"https://\S+\r\n", shown):
        shown += os.read(ours, 65536)
    *code, url = re.sub(r"\x1b\[[\d;]*m", "", shown.decode()).splitlines()
    assert url.startswith("https://lab.example/archond/sign-in#")
    light = [[cell in half for cell in line] for line in code for half in ("█▀", "█▄")]
    wanted = [
        [not dark for dark in row] for row in segno.make(url, error="l").matrix_iter(border=2)
    ]
    assert light[: len(wanted)] == wanted

    assert console.link("--local").startswith(f"{console.url}/archond/sign-in#")
    origin = {"Origin": "https://lab.example", "Host": "lab.example"}
    cookie = console.stranger.post("/sign-in", data={"link": url}, headers=origin).headers
    assert re.search("Secure.*Path=/archond;", cookie["set-cookie"])
