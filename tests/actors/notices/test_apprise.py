"""Routes through Apprise: to a real mail server and a real ntfy, and what other services get."""

import json
import re
import ssl
from urllib.parse import parse_qsl

import apprise
import pytest
import requests
import trustme
from apprise.manager_plugins import NotificationManager

from actors.notices.chat import apprise_markup
from actors.notices.chat.apprise import without_parts_of
from actors.notices.chat.plugin import PlainNotice
from tests.support.mail import PASSWORD, mail_server
from tests.support.notices import configure, pause, wait_for_route
from tests.support.ntfy import ntfy_server

LINK = "https://lab.example/runs/1"
HOSTILE = "@everyone @room <@1> <!here> <b>x</b> *b* [a](https://evil.example) ![](x) ```\n# {{h}}"


def test_mail_and_ntfy_hear_of_a_failure_its_recovery_and_what_a_job_printed(site):
    with mail_server() as mailbox, ntfy_server(site.folder) as ntfy:
        urls = {
            "MAIL": f"{mailbox.url},you@example.com",
            "PHONE": ntfy.url.replace("http", "ntfy") + "/dummy-topic",
            "WRONG": "nowhere://dummy-token",
            "TWO": "json://127.0.0.1/a json://127.0.0.1/b",
        }
        routes = [f"apprise:{name}" for name in (*urls, "UNSET")]
        configure(site, *routes, variables={name: f"'{url}'" for name, url in urls.items()})
        job = 'test -e ok || { echo "NAS <b>is</b> gone"; exit 3; }; seq 2000; echo "mail=$MAIL."'
        never = ["--cron", "0 0 29 2 *", "--enable"]
        site.archon("trigger", "set", "backup", *never, "--notify", "output", "--run", job)
        daemon = site.serve()
        for name, reason in (("WRONG", "no URL"), ("TWO", "several"), ("UNSET", "not set")):
            assert (
                reason in wait_for_route(site, f"apprise:{name}", state="misconfigured")["detail"]
            )

        site.archon("trigger", "fire", "backup")
        failure = mailbox.wait_for("backup failed")
        assert failure["From"] == "lab@example.com"
        assert failure.get_content_type() == "text/plain"
        assert "NAS <b>is</b> gone" in failure.get_content()

        site.write("ok", "")
        site.archon("trigger", "fire", "backup")
        mailbox.wait_for("backup works again")
        *printed, link = mailbox.wait_for("backup completed").get_content().splitlines()
        assert printed == [*map(str, range(1, 2001)), "mail=."]
        assert link.endswith(f"/runs/{site.wait_for_runs(1)[0]}")

        pushed = {each["title"]: each["message"] for each in ntfy.wait_for("dummy-topic", 3)}
        assert pushed.keys() == {"backup failed", "backup works again", "backup completed"}
        assert "2000\nmail=." in pushed["backup completed"][:600]

        mailbox.password = "changed"
        run_id = pause(site, "Ship it?\r\nBcc: other@example.com")
        assert "535" in wait_for_route(site, "apprise:MAIL", state="failing")["detail"]
        mailbox.password = PASSWORD
        assert mailbox.wait_for("needs your approval")["Bcc"] is None
        wait_for_route(site, "apprise:MAIL", state="active", waiting=0)

        mailbox.unknown = {"you@example.com"}
        site.archon("workflow", "approve", run_id)
        partly = wait_for_route(site, "apprise:MAIL", state="failing", waiting=0)
        assert "did not reach all" in partly["detail"]
        assert [m["To"] for m in mailbox.mails if "deploy completed" in m["Subject"]] == [
            "me@example.com"
        ]

    told = daemon.log_path.read_text() + str(site.sql("SELECT * FROM routes, route_homes"))
    assert "dummy-" not in told


def test_mail_goes_by_starttls_only_to_a_server_that_is_trusted(site):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(site.folder / "ca.pem")
    site.env["SSL_CERT_FILE"] = str(site.folder / "ca.pem")
    stranger = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(stranger)
    with mail_server(tls) as mailbox, mail_server(stranger) as untrusted, mail_server() as plain:
        urls = {"GOOD": mailbox.url, "UNTRUSTED": untrusted.url, "PLAIN": plain.url}
        urls["WRONG"] = mailbox.url.replace(PASSWORD, "dummy-wrong")
        variables = {name: f"'{url.replace('mailto', 'mailtos')}'" for name, url in urls.items()}
        configure(site, *(f"apprise:{name}" for name in urls), "email:me", variables=variables)
        done = site.archon("notice", "test", check=False)
    said = dict(line.split(": ", 1) for line in done.stdout.splitlines())
    assert [len(each.mails) for each in (mailbox, untrusted, plain)] == [1, 0, 0]
    assert said["apprise:GOOD"] == "sent"
    assert "SSL_CERT_FILE" in said["apprise:UNTRUSTED"]
    assert "STARTTLS" in said["apprise:PLAIN"]
    assert "the server answered 535 5.7.8" in said["apprise:WRONG"]
    assert "`apprise`" in said["email:me"]
    assert "dummy-" not in done.stdout + done.stderr


def test_a_url_in_the_settings_is_refused_and_not_quoted(site):
    configure(site, "apprise:json://dummy-token@127.0.0.1")
    said = site.fails("notice", "test")
    assert "the variable that holds" in said and "dummy-token" not in said


@pytest.fixture
def sent(monkeypatch):
    """All the text that Apprise would send to a service. No request leaves the process."""

    def answer(adapter, request, **_):
        bodies.append(request.body if isinstance(request.body, str) else request.body.decode())
        response = requests.Response()
        response.status_code, response._content, response.request = 200, b'{"ok": true}', request
        return response

    def texts(value):
        if isinstance(value, str):
            return [value]
        members = value.values() if isinstance(value, dict) else value
        return [t for each in members if isinstance(each, str | dict | list) for t in texts(each)]

    def send(url, title, text):
        bodies.clear()
        service = apprise.Apprise.instantiate(url)
        title, body, form = apprise_markup.as_text(
            service, PlainNotice(title, text, LINK, "question")
        )
        apprise.Apprise(service).notify(body, title, body_format=form)
        (body,) = bodies
        return texts(json.loads(body) if body.startswith("{") else dict(parse_qsl(body)))

    bodies = []
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", answer)
    return send


TOKEN = "a" * 32
AS_CODE = [
    f"discord://1234567890/{TOKEN}",
    f"mmost://127.0.0.1/{TOKEN}",
    f"zulip://bot@org/{TOKEN}/lab",
    "rocket://web/token@127.0.0.1",
    "gchat://space/key/token",
    "nctalk://user:password@127.0.0.1/room",
]
ESCAPED = [
    "tgram://123456789:abcdefg_hijklmnop/12345",
    f"slack://T1JJ3T3L2/A1BRTD4JD/{TOKEN}",
    "matrix://user:token@127.0.0.1?mode=matrix",
    f"wxteams://{'a' * 80}",
    f"lark://{TOKEN}",
]


def test_no_chat_gets_a_mention_a_tag_or_a_hidden_link(sent):
    for url in AS_CODE + ESCAPED:
        text = "\n".join(sent(url, HOSTILE, HOSTILE)).replace("\\", "")
        assert "evil.example" in text and LINK in text, url
        assert not re.search(r"@(everyone|room|1)|<[@!]|<b>x|\]\(|\{\{h", text), url


def test_markdown_chats_get_a_long_text_as_one_block_of_code_with_its_end_and_its_link(sent):
    for url in AS_CODE:
        message = max(sent(url, "`deploy` *asks*", HOSTILE * 35 + "the end"), key=len)
        heading, _, link = message.split("```")
        assert heading.endswith("`'deploy' *asks*`\n") and link == f"\n{LINK}", url
        assert "the end" in message
        assert len(message) <= apprise.Apprise.instantiate(url).body_maxlen


def test_a_service_that_shows_plain_text_gets_it_unchanged(sent):
    for url in (f"gotify://127.0.0.1/{TOKEN}", f"pover://{TOKEN}@{TOKEN}", "json://127.0.0.1"):
        assert {"a <b> @c", f"{HOSTILE}\n{LINK}"} <= {*sent(url, "a <b> @c", HOSTILE)}
    for url in (f"gotify://127.0.0.1/{TOKEN}", "ntfy://127.0.0.1/lab"):
        assert "[a](" not in "".join(sent(f"{url}?format=markdown", "t", HOSTILE))


def test_a_subject_stays_one_header_and_is_not_decoded():
    with mail_server() as mailbox:
        service = apprise.Apprise.instantiate(mailbox.url + "&format=html")
        subject = "=?utf-8?q?paid?= é\r\nBcc: other@example.com"
        title, body, form = apprise_markup.as_text(
            service, PlainNotice(subject, HOSTILE, "", "news")
        )
        assert apprise.Apprise(service).notify(body, title, body_format=form)
    (mail,) = mailbox.mails
    assert mail["Subject"].replace("\u200b", "") == subject.replace("\r\n", " ")
    assert mail["Bcc"] is None
    assert "<b>" not in mail.get_body("html").get_content()


def test_each_service_that_is_named_is_one_of_apprise():
    known = {each.__name__.removeprefix("Notify") for each in NotificationManager().plugins()}
    assert (apprise_markup.AS_IT_IS | apprise_markup.CODE_BLOCKS) - known == set()


def test_no_part_of_a_url_is_left_in_a_reason():
    url = "service://ops:p%40ssword-1@bot12345678/topic-1?key=other-key"
    said = "It stops: OPS p@ssword-1 p%40ssword-1 /xbot12345678/topic-1 'other-key' refused"
    assert without_parts_of(url, said) == "It stops: … p@… … /x…/… '…' refused"
