"""Old work never runs last unless a person means it to, and never hides a newer failure."""

import pytest

from tests.support.console import Console
from tests.support.site import until
from tests.support.triggers import LOG, Sender, define, define_hook, ran, status

UNLESS_BAD = f'[ -e mended -o "${{INPUTS_N#bad}}" = "$INPUTS_N" ] && {LOG}'
ONE_RETRY = ("--retries", "1", "--retry-delay", "1h")


def deploying(site, *options, auth="github", event="push", run=UNLESS_BAD):
    """Gives a function that delivers a version, waits for its run's status, and gives its id."""
    define_hook(site, "deploy", "--map", "n=/n", *options, auth=auth, run=run)
    sender = Sender(site.serve(host=None), auth)

    def deliver(n, ending=None, ref="main"):
        sent = sender.post("deploy", {"n": n, "ref": ref}, headers={"x-github-event": event})
        if ending:
            site.wait_for(sent.json()["job"], ending)
        return sent.json()["job"]

    return deliver


def open_failures(site):
    return [request_id for (request_id,) in site.sql("SELECT request_id FROM failures")]


@pytest.mark.parametrize("event", ["push", "release"])
def test_no_delivery_passes_an_older_one_that_waits_for_its_retry(site, event):
    deliver = deploying(site, *ONE_RETRY, event=event)
    deliver("bad", "paused")
    deliver("new")
    until(lambda: site.sql("SELECT 1 FROM line WHERE aside = 'behind'"))
    site.write("mended", "")
    site.archon("trigger", "retry", "deploy")
    assert ran(site, 2) == ["bad", "new"]


def test_deliveries_that_run_side_by_side_pass_a_retry_and_leave_it_be(site):
    deliver = deploying(site, *ONE_RETRY, "--capacity", "2", event="order")
    waiting = deliver("bad", "paused")
    deliver("new", "completed")
    site.write("mended", "")
    site.archon("workflow", "resume", waiting)
    assert ran(site, 2) == ["new", "bad"]


def test_a_polled_value_waits_behind_the_retry_of_the_one_before(site):
    site.write("value", '"first"')
    keys = ("--every", "1s", "--command", "cat value", "--map", "n=")
    define(site, "deploy", *keys, *ONE_RETRY, run=UNLESS_BAD)
    site.serve(host=None)
    until(lambda: status(site, "deploy")["lastLookAt"])
    site.write("value", '"bad"')
    site.wait_for_runs(1, "paused")
    site.write("value", '"new"')
    until(lambda: site.sql("SELECT 1 FROM line WHERE aside = 'behind'"))
    site.write("mended", "")
    site.archon("trigger", "retry", "deploy")
    assert ran(site, 2) == ["bad", "new"]


@pytest.mark.parametrize("event", ["push", "release"])
def test_a_delivery_that_a_later_one_has_passed_is_resumed_only_on_purpose(any_site, event):
    site, deliver = any_site, deploying(any_site, event=event)
    old = deliver("bad", "failed")
    deliver("new", "completed")
    site.write("mended", "")
    assert "--overtaken" in site.archon("workflow", "resume", old, check=False).stderr
    assert ran(site) == ["new"]
    site.archon("workflow", "resume", old, "--overtaken")
    assert ran(site, 2) == ["new", "bad"]


@pytest.mark.parametrize("auth", ["github", "hmac-sha256"])
def test_a_push_does_not_pass_one_of_another_branch(site, auth):
    deliver = deploying(site, auth=auth)
    other = deliver("bad", "failed", ref="dev")
    deliver("new", "completed")
    site.write("mended", "")
    site.archon("workflow", "resume", other)
    assert ran(site, 2) == ["new", "bad"]


def test_a_replay_that_failed_is_as_old_as_its_delivery(site):
    deliver = deploying(site, event="release")
    old, new = deliver("bad1", "failed"), deliver("bad2", "failed")
    site.archon("trigger", "replay", old)
    site.wait_for_runs(3, "failed")
    site.write("mended", "")
    site.archon("workflow", "resume", new)
    retried = site.json("trigger", "retry", "deploy")
    assert (retried["retries"], retried["left"]) == ([], open_failures(site))


@pytest.mark.parametrize("again", [("workflow", "resume"), ("trigger", "replay")])
def test_an_older_push_neither_closes_nor_replaces_the_failure_of_a_newer(any_site, again):
    site, deliver = any_site, deploying(any_site, run=f"{LOG}; [ -e mended ]")
    old, new = deliver("old", "failed"), deliver("new", "failed")
    for count in (3, 4):
        site.archon(*again, old, check=False)
        ran(site, count)
        until(lambda: not site.sql("SELECT 1 FROM runs WHERE slot IS NOT NULL"))
        assert (open_failures(site), status(site, "deploy")["status"]) == ([new], "failing")
        site.write("mended", "")
    site.archon("trigger", "retry", "deploy")
    site.wait_for(new, "completed")
    assert status(site, "deploy")["status"] == "active"


def test_a_push_is_left_while_a_later_one_is_under_way(site):
    deliver = deploying(site)
    old = deliver("bad", "failed")
    site.archon("pause")
    deliver("new")
    assert site.json("trigger", "retry", "deploy")["left"] == [old]


def test_failures_go_again_in_the_order_of_their_deliveries(any_site):
    site, deliver = any_site, deploying(any_site, event="release", run="false")
    deliver("bad1", "failed")
    site.archon("trigger", "set", "deploy", "--run", UNLESS_BAD)
    second, _ = deliver("bad2", "failed"), deliver("bad3", "failed")
    site.archon("workflow", "resume", second, check=False)
    until(lambda: site.sql("SELECT 1 FROM runs WHERE execution = 2 AND status = 'failed'"))
    site.write("mended", "")
    actions = [each["action"] for each in site.json("trigger", "retry", "deploy")["retries"]]
    assert actions == ["asked_again", "resumed", "resumed"]
    assert ran(site, 3) == ["bad1", "bad2", "bad3"]


def test_work_that_was_asked_anew_passes_what_came_before_it_and_no_more(site):
    deliver = deploying(site, event="release", run="false")
    first, second, third = (deliver(n, "failed") for n in "123")
    site.archon("trigger", "set", "deploy", "--run", LOG)
    site.archon("trigger", "retry", "deploy", second)
    site.wait_for_runs(1)
    assert site.json("trigger", "retry", "deploy")["left"] == [first]
    assert ran(site, 2) == ["2", "3"]
    assert third not in open_failures(site)


def test_a_retry_that_was_passed_while_it_waited_fails_for_good(any_site):
    site, deliver = any_site, deploying(any_site, event="release", run="false")
    deliver("bad", "failed")
    deliver("new", "failed")
    site.archon("trigger", "set", "deploy", "--run", UNLESS_BAD, *ONE_RETRY)
    old, new = (each["requestId"] for each in site.json("trigger", "retry", "deploy")["retries"])
    site.wait_for(new, "completed")
    site.write("mended", "")
    assert site.json("trigger", "retry", "deploy")["left"] == [old]
    assert (ran(site), open_failures(site)) == (["new"], [old])


def test_a_push_whose_retry_falls_due_after_a_newer_one_ran_fails_for_good(site):
    fails_after_new = "until [ -e ran ]; do sleep 0.05; done; false"
    job = f'if [ "$INPUTS_N" = old ] && mkdir tried; then {fails_after_new}; else {LOG}; fi'
    deliver = deploying(site, "--capacity", "2", "--retries", "1", "--retry-delay", "1s", run=job)
    old = deliver("old")
    deliver("new", "completed")
    until(lambda: site.status_of(old) in ("failed", "completed"))
    assert ran(site) == ["new"]


def test_work_that_is_asked_anew_and_passed_at_its_rate_stays_a_failure(site):
    deliver = deploying(site, "--rate", "2/1h", event="release", run="false")
    deliver("bad1", "failed")
    site.archon("trigger", "set", "deploy", "--run", UNLESS_BAD)
    second = deliver("bad2", "failed")
    site.write("mended", "")
    anew = site.json("trigger", "retry", "deploy")["retries"][0]["requestId"]
    site.wait_for(second, "completed")
    site.archon("trigger", "set", "deploy", "--rate", "9/1h")
    until(lambda: site.sql("SELECT 1 FROM requests WHERE status = 'withdrawn'"))
    assert (ran(site), open_failures(site)) == (["bad2"], [anew])


def test_a_mended_command_reaches_the_deliveries_that_wait_behind_a_retry(any_site):
    site, deliver = any_site, deploying(any_site, *ONE_RETRY, event="order", run="false")
    deliver("1", "paused")
    deliver("2")
    deliver("x" * 20_000)
    until(lambda: len(site.sql("SELECT 1 FROM line WHERE kind = 'request'")) == 2)
    site.archon("trigger", "set", "deploy", "--run", 'echo "${INPUTS_N:0:1}" >> ran')
    assert site.json("trigger", "retry", "deploy")["left"] == []
    assert ran(site, 3) == ["1", "2", "x"]


def test_what_is_asked_anew_on_purpose_follows_a_later_run_that_was_at_work(site):
    deliver = deploying(site, event="order", run="false")
    deliver("old", "failed")
    site.archon("trigger", "set", "deploy", "--run", f"until [ -e go ]; do sleep 0.05; done; {LOG}")
    deliver("new")
    site.wait_for_runs(1, "running")
    site.archon("trigger", "retry", "deploy", "--overtaken")
    site.write("go", "")
    assert ran(site, 2) == ["new", "old"]


def test_work_that_was_done_anew_is_not_resumed_as_well(site):
    first = deploying(site, event="order", run="false")("1", "failed")
    site.archon("trigger", "set", "deploy", "--run", LOG)
    site.archon("trigger", "retry", "deploy")
    site.wait_for_runs(1)
    assert "--overtaken" in site.archon("workflow", "resume", first, check=False).stderr


def test_deliveries_that_queue_are_each_work_of_their_own(any_site):
    site, deliver = any_site, deploying(any_site, "--overlap", "queue", event="order")
    failed = [deliver("bad", "failed") for _ in range(3)]
    site.write("mended", "")
    deliver("bad", "completed")
    assert sorted(open_failures(site)) == sorted(failed)
    site.archon("trigger", "replay", failed[0])
    site.wait_for_runs(2)
    site.archon("trigger", "set", "deploy", "--run", LOG)
    site.archon("trigger", "retry", "deploy", "--overtaken")
    site.wait_for_runs(4)
    assert (ran(site), open_failures(site)) == (["bad"] * 4, [])


def test_disabling_withdraws_what_was_asked_anew(site):
    deploying(site, run="false")("old", "failed")
    site.archon("pause")
    site.archon("trigger", "set", "deploy", "--run", LOG)
    site.archon("trigger", "retry", "deploy")
    site.archon("trigger", "disable", "deploy", "--withdraw")
    assert site.sql("SELECT id FROM line") == []


def test_a_push_that_is_asked_for_anew_never_follows_the_newer_push(site):
    define_hook(site, "deploy", "--map", "n=/n", run="false")
    sender, push = Sender(site.serve(host=None)), {"x-github-event": "push"}
    old = sender.post("deploy", {"n": "old", "ref": "main"}, headers=push).json()["job"]
    site.wait_for_runs(1, "failed")
    site.archon("pause")
    site.archon("trigger", "set", "deploy", "--run", LOG)
    sender.post("deploy", {"n": "new", "ref": "main"}, headers=push)
    assert site.json("trigger", "retry", "deploy", old)["retries"][0]["action"] == "asked_again"
    sender.post("deploy", {"n": "other", "ref": "dev"}, headers=push)
    site.archon("unpause")
    assert ran(site, 3) == ["old", "new", "other"]


def test_a_delivery_that_a_later_one_has_passed_is_retried_only_on_purpose(any_site):
    site, job = any_site, f'[ -e mended -o "$INPUTS_N" = good ] && {LOG}'
    define_hook(site, "hook", "--map", "n=/n", "--per", "lane", "--map", "lane=/lane", run=job)
    console = Console(site)
    sender = Sender(console.daemon)

    def deliver(n, ending, lane="a"):
        run_id = sender.post("hook", {"n": n, "lane": lane}).json()["job"]
        site.wait_for(run_id, ending)
        return run_id

    def retry(*words):
        done = site.json("trigger", "retry", "hook", *words)
        retried = [each["requestId"] for each in done["retries"]]
        for each in retried:
            site.wait_for(each, "completed")
        return retried, done["left"]

    first, second = deliver("1", "failed"), deliver("2", "failed")
    elsewhere = deliver("3", "failed", lane="b")
    deliver("good", "completed")
    newest = deliver("4", "failed")
    site.write("mended", "")
    assert retry() == ([elsewhere, newest], sorted([first, second]))
    assert "Left: 2" in console.admin.post("/triggers/hook/retry", data={"seen": 2}).text
    assert retry(first) == ([first], [])
    assert retry("--overtaken") == ([second], [])


def test_a_delivery_that_returns_to_an_earlier_value_runs_last(any_site):
    site = any_site
    define_hook(site, "lamp", "--map", "n=/n")
    sender = Sender(site.serve(host=None))
    site.archon("pause")
    answers = [sender.post("lamp", {"n": n}).json()["status"] for n in ("on", "off", "on", "on")]
    assert answers == ["queued", "queued", "queued", "coalesced"]
    site.archon("unpause")
    assert ran(site, 3) == ["on", "off", "on"]
