"""The commands that an operator uses from day to day."""

import tomllib
from itertools import pairwise

from archond import clock
from tests.support.triggers import define

DAILY = ("--every", "1d")


def tables(site, section):
    return tomllib.loads((site.home / "triggers.toml").read_text())[section]


def test_timeout_is_the_runs_and_unset_removes_the_one_that_is_set(site):
    def timeouts(*options):
        site.archon("trigger", "set", "p", *options)
        return [tables(site, section)[0].get("timeout") for section in ("triggers", "bindings")]

    assert timeouts("--run", "true", "--command", "true", *DAILY, "--timeout", "2h") == [None, "2h"]
    assert timeouts("--unset", "timeout", "--setting", "timeout=5s") == ["5s", None]
    assert timeouts("--timeout", "1h") == ["5s", "1h"]
    assert "--binding-setting timeout=null" in site.fails("trigger", "set", "p", "--unset=timeout")
    assert timeouts("--binding-setting", "timeout=null") == ["5s", None]
    assert timeouts("--unset", "timeout") == [None, None]


def test_worktree_and_in_place(site):
    site.archon("trigger", "set", "job", "--run", "true", *DAILY, "--worktree")
    assert "needs a git repository" in site.fails("trigger", "enable", "job")
    site.archon("trigger", "set", "job", "--in-place", "--enable")
    assert tables(site, "bindings")[0]["isolation"] == {"kind": "in-place"}


def test_several_triggers_are_switched_all_or_not_at_all(site):
    def enabled():
        return [each["name"] for each in tables(site, "triggers") if each["enabled"]]

    define(site, "a", *DAILY)
    define(site, "b", *DAILY)
    site.archon("trigger", "set", "broken", "--workflow", "absent", *DAILY)

    assert "no trigger 'c'" in site.fails("trigger", "disable", "a", "c")
    assert enabled() == ["a", "b"]
    site.archon("trigger", "disable", "a", "b")
    assert "'broken' can't be enabled" in site.fails("trigger", "enable", "a", "broken")
    assert enabled() == []
    found = site.json("trigger", "enable", "b", "a", "b")["triggers"]
    assert [(each["name"], each["enabled"]) for each in found] == [("b", True), ("a", True)]


def test_next_gives_the_times_of_enabled_triggers_in_order(site):
    define(site, "often", "--cron", "*/10 * * * *", "--timezone", "UTC")
    define(site, "hourly", "--every", "50m")
    define(site, "weekly", "--every", "1w")
    site.archon("trigger", "set", "off", "--run", "true", "--every", "1m")

    found = site.json("trigger", "next")
    assert [each["name"] for each in found["due"]] == ["often", "hourly", "weekly"]
    due = site.json("trigger", "next", "--within", "24h")["due"]
    assert [each["at"] for each in due] == sorted(each["at"] for each in due)
    for name, count, gap in (("often", 144, 600), ("hourly", 28, 3000)):
        times = [clock.seconds(each["at"]) for each in due if each["name"] == name]
        assert len(times) == count and {round(b - a, 2) for a, b in pairwise(times)} == {gap}
    assert site.json("trigger", "next", "--within", "3650d")["more"]
    assert "is not a duration" in site.fails("trigger", "next", "--within", "soon")


def test_a_user_and_a_token_are_named_by_whatever_is_shown_of_them(site):
    user_id = site.json("user", "add", "Ada")["id"]
    site.archon("user", "link", user_id[:8], "slack:U1")
    for name in ("Ada", "slack:U1"):
        assert site.json("user", "role", name, "admin")["id"] == user_id
    site.archon("token", "create", "ci", "--user", user_id[:8])
    shown = site.archon("token", "list").stdout.splitlines()[1].split()
    assert user_id in shown
    site.archon("token", "revoke", shown[0])
